# One checkout at a time for each session, across all gateways. The second click of a
# double click waits for the first to finish, so the API finds the order already placed.
upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-redis://127.0.0.1:6379}

limits:
  flood: {rate: 50/s, burst: 100}
  checkout:
    by: cookie.session # without the cookie, by address
    concurrent: 1 # a lock, held until the response has ended
    wait: 10s # without this, the second request is refused at once
    refusal:
      status: 409
      content_type: application/json
      body: '{"error": "An earlier submission is still being processed."}'

always: [flood]

routes:
  - match: POST /checkout
    limits: [checkout]
