upstream: localhost:3000
limits:
  api: 100
  login: {rate: 3/min, brust: 5}
always: [api]
routes:
  - match: POST /login
    limits: [logni]
