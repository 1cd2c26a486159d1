upstream: http://127.0.0.1:3000
limits:
  a: {rate: 1/s, burst: 0}
  b: {rate: 1/s, burst: 5, algorithm: fixed_window}
  c: {rate: 0/s, burst: 5}
always: [a, b, c]
