upstream: http://127.0.0.1:3000
limits:
  api: {rate: 100/min, burst: 10}
  heavy: {rate: 3/min, cost: 4}
routes:
  - match: /export
    limits: [api, heavy]
    cost: {api: 11}
