upstream: http://api
jwt:
  jwks: https://me:hunter2@auth.example.com/keys
  audiance: api
  from: body.token
