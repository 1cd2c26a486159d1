# Goes in /etc/tollgate. Its variables come from /etc/tollgate/environment.
listen: ":80"
upstream: http://127.0.0.1:3000
# Without `store`, quotas and bans are saved in /var/lib/tollgate. To share them among gateways:
# store: ${REDIS_URL}

admin:
  listen: 127.0.0.1:9090
  token: ${ADMIN_TOKEN}

limits:
  flood: {rate: 50/s, burst: 100}
  api: 1000/min
always: [flood, api]
