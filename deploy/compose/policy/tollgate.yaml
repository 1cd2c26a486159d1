# Both gateways read this file, and reload it when you save it.
listen: ":8080"
upstream: http://api:80
store: {url: "redis://redis:6379", gateways: 2}

admin:
  listen: ":9090"
  token: ${ADMIN_TOKEN}
access_log: stdout

server:
  drain: 20s

limits:
  api: 10/min
always: [api]
