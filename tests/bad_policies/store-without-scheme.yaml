upstream: http://127.0.0.1:3000
store: me:hunter2@cache:6379
