upstream: http://api
cors:
  origins: ["*", app.example.com, "https://example.com/app", "https://a*.example.com"]
  credentials: true
