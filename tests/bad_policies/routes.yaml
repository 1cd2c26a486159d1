upstream: http://127.0.0.1:3000
routes:
  - match: login
  - match: PSOT /login
  - match: /users/:id
  - name: nameless
  - GET /health
  - {match: /slow, timeout: 30}
