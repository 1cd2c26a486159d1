upstream: http://127.0.0.1:3000
limits:
  my api: 1/s
always: my api
