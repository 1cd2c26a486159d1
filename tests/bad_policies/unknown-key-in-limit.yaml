upstream: http://127.0.0.1:3000
limits:
  api: {rat: 100/min}
  search: {rate:10/s}
always: [api, search]
