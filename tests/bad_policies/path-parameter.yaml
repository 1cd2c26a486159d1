upstream: http://127.0.0.1:3000
limits:
  api: {rate: 1/s, by: path.user}
routes:
  - match: /users/{id}
    limits: [api]
