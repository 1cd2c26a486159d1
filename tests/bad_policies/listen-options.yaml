upstream: http://127.0.0.1:3000
listen:
  - {address: 8080, proxy_protocol: true}
  - {address: 8443, tls: {cert: missing.pem}}
  - {address: 8444, tls: []}
  - {address: 8445, tls: {cert: listen.yaml, key: listen.yaml}}
  - {address: 8446, tls: true}
