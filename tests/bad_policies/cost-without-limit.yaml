upstream: http://127.0.0.1:3000
limits:
  api: 100/min
  search: 1/s
always: [api]
routes:
  - {match: /a, cost: 5}
  - {match: /b, cost: {search: 1}}
