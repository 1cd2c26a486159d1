upstream:
  servers: [http://a, "http://a:80/", unix:api.sock]
  health: healthz
  protocol: http3
  host: http://api
upstreams:
  plain: {servers: http://b, tls: {}}
  secure: {servers: https://c, tls: {ca: proxies.txt, cert: proxies.txt}}
routes:
  - {match: /api/*, strip_prefix: /ap}
  - {match: /v1/*, strip_prefix: /v1/*}
