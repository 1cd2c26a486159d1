# The policy of `tollgate demo`, which adds the address of its sample API as `upstream`.
limits:
  api: 5/10s
  search: {by: header.X-Api-Key, rate: 1/s, burst: 3}
  login: 3/min

routes:
  - match: GET /health
  - match: POST /login
    limits: [login]
  - match: GET /search
    limits: [search]
  - match: /*
    limits: [api]
