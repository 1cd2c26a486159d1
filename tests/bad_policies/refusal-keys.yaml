upstream: http://api
refusal:
  status: 204
  headers: {Content-Length: 5, Content-Type: text/html, "X Y": a, X-Note: "a\nb"}
  body: {error: slow down}
limits:
  a: {rate: 1/s, headers: ietf, refusal: {status: 99}}
  b: {rate: 1/s, headers: {suffix: "a b"}}
always: [a, b]
