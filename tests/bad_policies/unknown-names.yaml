upstream: http://127.0.0.1:3000
upstreams:
  search: http://search:9200
identities:
  user: header.X-User
limits:
  api: {rate: 1/s, by: usr}
routes:
  - match: /*
    limits: [api, exports]
    upstream: serach
