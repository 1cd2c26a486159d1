upstream: http://127.0.0.1:3000
routes:
  - match: *.example.com/*
