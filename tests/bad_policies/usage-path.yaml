upstream: http://api
usage_path: GET /rate_limit
