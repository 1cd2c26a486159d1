# Five reads and five writes a minute for each user, counted apart.
upstream: http://127.0.0.1:3000

# The proxy that signs users in sets X-User-Id. From any other peer the header is dropped,
# so nobody can spend another's budget or make up a fresh one.
trusted_proxies: [127.0.0.1]
trusted_headers: [X-User-Id]

identities:
  user: header.X-User-Id

# A request without a user is counted by its address.
limits:
  reads: {by: user, rate: 5/min}
  writes: {by: user, rate: 5/min}

routes:
  - match: GET|OPTIONS /* # GET covers HEAD
    limits: [reads]
  - match: /* # every other method
    limits: [writes]
