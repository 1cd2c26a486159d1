upstream: http://127.0.0.1:3000
limits:
  a: {rate: 1/s, by: headers.X-Key}
  b: {rate: 1/s, by: ip or bearer}
  c: {rate: 1/s, by: []}
  d:
    rate: 1/s
    by: ip, bearer
always: [a, b, c, d]
identities:
  ip: header.X-Real-IP
