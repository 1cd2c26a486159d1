upstream: http://127.0.0.1:3000
limits:
  a: {rate: 1/s, algorithm: token-bucket}
  b: {rate: 1/s, algorithm: leaky}
  c: {rate: 20k/h, algorithm: sliding_log}
always: [a, b, c]
