limits:
  api: 100/min
always: [api]
