upstream: http://127.0.0.1:3000
x-rate: &rate 100/min
limits:
  api: {<<: *rate, rate: 1/s}
always: [api]
