# A public API whose customers send a key. Gateways that share the Redis share every budget.
listen: ":8080" # every interface
upstream: http://127.0.0.1:3000
store: ${REDIS_URL:-redis://127.0.0.1:6379}

# Behind a load balancer, list its addresses, or all clients will count as that one.
# trusted_proxies: [10.0.0.0/8]

identities:
  # A key has one budget, whichever of the two carried it.
  key: header.X-Api-Key or query.api_key

limits:
  # Anyone can invent a key, and only the API can tell. This holds by address whatever they send.
  flood: {rate: 50/s, burst: 100}
  api:
    by: key
    rate: 600/min
    missing: reject # 401 without a key
  daily:
    by: key
    rate: 100k/day
    algorithm: fixed_window

always: [flood]

# The first route that matches wins.
routes:
  - match: GET /health
  - match: POST /v1/exports
    limits: [api, daily]
    cost: 20 # an export counts as 20 requests
  - match: /*
    limits: [api, daily]
