upstream: http://127.0.0.1:3000
server:
  header_timeout: 0s
  keepalive: 75s
  max_header_size: 2MiB
  max_body_size: 0B
  max_connections: 0
  drain: 30
