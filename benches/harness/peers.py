"""The gateways that tollgate is measured beside, each set up to be as cheap as it can be."""

from .load import Workload
from .measure import Contender
from .stage import NGINX, Stage, nginx
from .system import Program

HAPROXY = Program.find("haproxy", "-v")
TRAEFIK = Program.find("traefik", "version")

PASS = """proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";
    proxy_set_header X-Forwarded-For $remote_addr;"""

COUNT = """local n=redis.call('INCR',KEYS[1])
if n==1 then redis.call('EXPIRE',KEYS[1],ARGV[1]) end return n"""


def pool(stage: Stage) -> str:
    return f"""upstream api {{ server 127.0.0.1:{stage.upstream_port};
        keepalive 512; keepalive_requests 100000000; }}"""


def listen(stage: Stage, workload: Workload) -> str:
    if not workload.tls:
        return f"listen 127.0.0.1:{stage.gateway_port};"
    return f"""listen 127.0.0.1:{stage.gateway_port} ssl http2; ssl_protocols TLSv1.3;
        ssl_certificate {stage.certificate.cert}; ssl_certificate_key {stage.certificate.key};"""


def nginx_local(stage: Stage, workload: Workload, tuning: str = "") -> list[str]:
    http = f"""{pool(stage)} limit_req_status 429;
    limit_req_zone $http_x_api_key zone=z:32m rate={workload.rate}r/s;
    server {{ {listen(stage, workload)} {tuning}
        location / {{ limit_req zone=z burst={workload.burst} nodelay; {PASS} }} }}"""
    return nginx(stage.folder, "local", http)


def nginx_lua_redis(stage: Stage, workload: Workload) -> list[str]:
    """The leanest form of what Lua gateways do: one EVALSHA a request on a pooled connection."""
    sha, burst = stage.redis.call("script", "load", COUNT), workload.burst
    modules = "".join(
        f"load_module /usr/lib/nginx/modules/{module}.so;"
        for module in ("ndk_http_module", "ngx_http_lua_module")
    )
    http = f"""{pool(stage)} lua_package_path "/usr/share/lua/5.1/?.lua;;";
    server {{ listen 127.0.0.1:{stage.gateway_port}; location / {{ access_by_lua_block {{
      local redis = require("nginx.redis"):new()
      assert(redis:connect("127.0.0.1", {stage.redis.port}))
      local n = assert(redis:evalsha("{sha}", 1, ngx.var.http_x_api_key, {workload.window}))
      redis:set_keepalive(60000, 512)
      ngx.header["X-RateLimit-Limit"] = {burst}
      ngx.header["X-RateLimit-Remaining"] = math.max(0, {burst} - n)
      if n > {burst} then return ngx.exit(429) end
    }} {PASS} }} }}"""
    return nginx(stage.folder, "lua", http, modules)


def haproxy_local(stage: Stage, workload: Workload) -> list[str]:
    config = f"""global
  nbthread 1
  maxconn 4000
defaults
  mode http
  timeout client 30s
  timeout server 30s
  timeout connect 5s
  option forwardfor
  http-reuse always
listen api
  bind 127.0.0.1:{stage.gateway_port}
  stick-table type string len 32 size 100k expire 60s store http_req_rate({workload.window}s)
  http-request track-sc0 req.hdr(x-api-key)
  http-request return status 429 if {{ sc_http_req_rate(0) gt {workload.burst} }}
  server api 127.0.0.1:{stage.upstream_port}
"""
    return HAPROXY.command("-db", "-f", stage.folder.write("haproxy.cfg", config))


def traefik_redis(stage: Stage, workload: Workload) -> list[str]:
    routes = f"""http:
  routers: {{api: {{rule: "PathPrefix(`/`)", service: api, middlewares: [limit]}}}}
  services:
    api: {{loadBalancer: {{servers: [{{url: "http://127.0.0.1:{stage.upstream_port}"}}]}}}}
  middlewares:
    limit:
      rateLimit:
        average: {workload.rate}
        burst: {workload.burst}
        sourceCriterion: {{requestHeaderName: x-api-key}}
        redis: {{endpoints: ["127.0.0.1:{stage.redis.port}"], poolSize: 128}}
"""
    return TRAEFIK.command(
        f"--entrypoints.web.address=127.0.0.1:{stage.gateway_port}",
        f"--providers.file.filename={stage.folder.write('routes.yml', routes)}",
        "--global.checknewversion=false",
        "--global.sendanonymoususage=false",
        "--experimental.fastproxy=true",
    )


NGINX_LOCAL = Contender("nginx-local", nginx_local, baseline=True, program=NGINX)
HAPROXY_LOCAL = Contender("haproxy-local", haproxy_local, baseline=True, program=HAPROXY)
NGINX_LUA_REDIS = Contender(
    "nginx-lua-redis", nginx_lua_redis, uses_redis=True, baseline=True, program=NGINX
)
TRAEFIK_REDIS = Contender(
    "traefik-redis", traefik_redis, uses_redis=True, baseline=True, program=TRAEFIK
)
