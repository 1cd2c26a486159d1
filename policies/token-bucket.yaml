# Each client address has a bucket of ten tokens that refills by one a second.
# A client may send ten requests at once, and after that one a second.
upstream: http://127.0.0.1:3000

limits:
  api:
    rate: 1/s
    burst: 10 # giving a burst chooses the token bucket

always: [api]
