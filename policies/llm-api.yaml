# Requests and tokens a minute for each key, in front of an API in OpenAI's format.
upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-redis://127.0.0.1:6379}

identities:
  key: bearer

limits:
  # Anyone can invent a key, and only the API can tell. This holds whatever they send.
  flood: {rate: 50/s, burst: 100}
  requests:
    by: key
    missing: reject
    rate: 60/min
    headers: {suffix: requests}
  tokens:
    by: key
    missing: reject
    rate: 40k/min
    # Reserved before the call...
    cost: body.max_completion_tokens or body.max_tokens or 4096
    # ...and corrected by the answer, or by the last event of a stream that has the figure.
    settle: json.usage.total_tokens
    headers: {suffix: tokens}

always: [flood]

routes:
  - match: [POST /v1/chat/completions, POST /v1/completions]
    limits: [requests, tokens]
    timeout: 5m # an answer that is not streamed takes long to begin
  - match: /*
    limits: [requests]

server:
  max_body_read: 8MiB # the prompt is read to find `max_tokens`
