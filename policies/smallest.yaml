# One limit on every request: 100 a minute from each client address.
# The gateway listens on 127.0.0.1:8080 and counts in its own memory.
upstream: http://127.0.0.1:3000

limits:
  api: 100/min

always: [api]
