upstream: http://127.0.0.1:3000
limits:
  - api: 100/min
always: [api]
