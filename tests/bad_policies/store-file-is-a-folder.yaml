upstream: http://127.0.0.1:3000
store:
  file: /var/lib/tollgate/
