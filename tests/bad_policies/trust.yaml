upstream: http://127.0.0.1:3000
trusted_proxies:
  - 10.0.0.0/33
  - file: proxies.txt
trusted_headers: X-User, X-Plan
ipv6_prefix: 129
