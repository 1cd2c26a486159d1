upstream: http://api
jwt: {secret: hunter2, jwks: keys.json}
