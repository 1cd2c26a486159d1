# Two gateways that share their limits through Redis, before a sample API.
#
#   export ADMIN_TOKEN=$(openssl rand -hex 24)
#   docker compose -f deploy/compose/compose.yaml up --build
#
# The API is on ports 8081 and 8082, the dashboards on 9091 and 9092.
name: tollgate

x-gateway: &gateway
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  environment:
    ADMIN_TOKEN: ${ADMIN_TOKEN:?choose a token for the dashboard and the admin API}
  depends_on:
    redis: {condition: service_healthy}
    api: {condition: service_started}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {nofile: 65536}
  # Longer than the policy's `server.drain`.
  stop_grace_period: 25s
  restart: unless-stopped

# Each gateway has a volume for its state file, which it uses if you take `store` out of the policy.
services:
  gateway-1:
    <<: *gateway
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:9091:9090"]
    volumes: ["./policy:/etc/tollgate:ro", "state-1:/var/lib/tollgate"]

  gateway-2:
    <<: *gateway
    ports: ["127.0.0.1:8082:8080", "127.0.0.1:9092:9090"]
    volumes: ["./policy:/etc/tollgate:ro", "state-2:/var/lib/tollgate"]

  redis:
    image: redis:8-alpine
    # An evicted key would be a refilled budget, or a lifted ban.
    command: [redis-server, --maxmemory, 256mb, --maxmemory-policy, noeviction, --appendonly, "yes"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
    restart: unless-stopped

  # It answers with the request that it got. Put your own service in its place.
  api:
    image: traefik/whoami:v1.11
    restart: unless-stopped

volumes:
  redis:
  state-1:
  state-2:
