upstream: http://api
jwt:
  signing_key: hunter2
