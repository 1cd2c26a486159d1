upstream: http://127.0.0.1:3000
limits:
  auth: 100
  b: 100/fortnight
  c: 1,000/h
  d: -5/s
  e:
  f: {burst: 5}
always: [auth, b, c, d, e, f]
