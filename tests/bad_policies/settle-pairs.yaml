upstream: http://127.0.0.1:3000
limits:
  unreserved: {rate: 1k/min, settle: bytes}
  both: {rate: 1k/min, cost: 9, settle: bytes, count: 2xx}
always: [unreserved, both]
