# After three wrong passwords the API is told to show a captcha; after ten the client is banned.
# Only a 401 counts, so people who know their password use up nothing.
upstream: ${UPSTREAM:-http://127.0.0.1:3000}
store: ${REDIS_URL:-redis://127.0.0.1:6379}

limits:
  captcha:
    by: [ip, body.email]
    rate: 3/min
    count: [401]
    on_limit: flag # goes on, with `Tollgate-Flagged: captcha`
  lockout:
    # With the address in it, a stranger cannot lock the account's owner out.
    by: [ip, body.email]
    rate: 10/15m
    count: [401]
    ban: 15m
  # One address that tries a password on many accounts.
  spraying:
    rate: 100/h
    count: [401]
    ban: 1h
    headers: false

routes:
  - match: POST /login
    limits: [captcha, lockout, spraying]
