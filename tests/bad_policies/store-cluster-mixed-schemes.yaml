upstream: http://127.0.0.1:3000
store:
  cluster: ["redis://a", "rediss://b"]
