upstream: http://127.0.0.1:3000
listen: ":8080"
admin:
  listen: 8080
  token: ${TOLLGATE_TEST_UNSET:-}
  bearer: hunter2
