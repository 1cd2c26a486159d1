upstream: http://127.0.0.1:3000
store: redis://me:hunter2@/#hunter2@cache:port
