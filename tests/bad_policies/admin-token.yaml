upstream: http://127.0.0.1:3000
admin:
  token: hunter2-é
