# Tries a tighter limit on real traffic, without refusing anyone for it.
upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-redis://127.0.0.1:6379}

limits:
  api: 100/min # in force
  tighter:
    rate: 20/min
    on_limit: shadow # logs whom it would refuse; remove this line to enforce it

always: [api, tighter]
