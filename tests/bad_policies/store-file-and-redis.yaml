upstream: http://127.0.0.1:3000
store:
  file: state.redb
  url: redis://127.0.0.1:6379
