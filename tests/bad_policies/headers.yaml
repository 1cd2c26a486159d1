upstream: http://127.0.0.1:3000
headers: [x-ratelimit, x-ratelimit-delta]
