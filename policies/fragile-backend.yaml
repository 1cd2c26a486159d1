# A backend that copes with 20 requests a second, but not with 20 at once.
# Bursts are held, and passed on evenly: a leaky bucket.
upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-redis://127.0.0.1:6379}

limits:
  pace:
    by: global # one budget for all clients of all gateways
    rate: 20/s
    burst: 1 # so one request every 50 ms
    wait: 2s # about 40 can queue; the rest are refused at once
    headers: false # no client's own doing
    refusal: {status: 503}
  # So that one client cannot keep the queue full.
  client: 300/min

always: [pace, client]
