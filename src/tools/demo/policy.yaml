# The policy of `tollgate demo`, which adds `admin`, and its sample API as `upstream`.
trusted_proxies: [127.0.0.0/8, "::1"]   # the sample clients give their addresses in X-Forwarded-For
store: memory

identities:
  key: header.X-Api-Key

plans:
  pro: {key: sk_demo_pro_7f3a9c41d2e8}

limits:
  api: {rate: 5/10s, plans: {pro: 50/10s}}
  search: {by: key, rate: 1/s, burst: 3, plans: {pro: {rate: 10/s, burst: 20}}}
  login: 3/min
  flood: {rate: 50/s, burst: 100}

always: [flood]

routes:
  - match: GET /health
  - match: POST /login
    limits: [login]
  - match: GET /search
    limits: [search]
  - match: /*
    limits: [api]
