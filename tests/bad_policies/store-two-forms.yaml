upstream: http://127.0.0.1:3000
store:
  url: redis://cache
  sentinel: redis://a:26379
  shards: 3
