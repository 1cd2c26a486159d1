upstream: http://api
limits:
  a: {rate: 1/s, concurrent: 1}
  b: {concurrent: 1, cost: 2, count: 401, burst: 2}
  c: {concurrent: 1, settle: bytes, cost: 1, algorithm: fixed_window, calendar: UTC}
  d: {rate: 1/s, on_limit: flag, wait: 1s, on_store_error: deny}
  e: {rate: 1/day, calendar: UTC, burst: 5}
  f: {rate: 1/7h, calendar: UTC}
  g: {rate: 1/day, calendar: Paris}
  h: {rate: 9/s, cost: ip}
  i: {rate: 9/s, cost: query.n or 10}
always: [a, b, c, d, e, f, g, h, i]
routes:
  - {match: /a, limits: a, cost: 2}
  - {match: /b, cost: {a: 2}}
