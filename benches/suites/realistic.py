"""A policy as an API would have it: tokens, plans, routes and two limits on every request.

nginx gets the same requests and does less with them: it checks no token and keeps one counter.
"""

from dataclasses import replace
from ipaddress import IPv4Address

from harness import peers, tollgate
from harness.bench import Bench
from harness.load import Call, Workload
from harness.stage import Stage
from harness.tokens import Issuer

from .core import SPREAD

RULES: tollgate.Policy = {
    "trusted_proxies": ["127.0.0.1"],
    "identities": {"user": "jwt.sub"},
    "plans": {"internal": {"ip": "192.168.0.0/16"}, "pro": {"jwt.plan": "pro"}},
    # The amounts are so high that nobody is refused.
    "limits": {
        "flood": {"rate": "1000/s", "burst": 2000},
        "api": {
            "by": "user",
            # So that a token which fails makes the run invalid.
            "missing": "reject",
            "rate": "60k/min",
            "plans": {"pro": "360k/min", "internal": "unlimited"},
        },
        "login": {"by": ["ip", "body.email"], "rate": "3/min", "count": [401], "ban": "15m"},
        "export": {"by": "user", "concurrent": 1},
    },
    "always": ["flood"],
    "routes": [
        {"match": "GET /health"},
        {"match": "POST /login", "limits": ["login"]},
        {"match": "POST /exports", "limits": ["api", "export"], "cost": {"api": 5}},
        {"match": "/*", "limits": ["api"]},
    ],
}


def run(bench: Bench) -> None:
    issuer = Issuer()

    def traffic(client: int) -> Call:
        address = {"X-Forwarded-For": str(IPv4Address("11.0.0.0") + client)}
        return Call(headers=issuer.authorization(client) | address)

    def policy(stage: Stage, _: Workload) -> tollgate.Policy:
        return RULES | {"jwt": issuer.settings(stage)}

    about = "signed-in users behind a load balancer, nobody refused"
    users = replace(SPREAD, name="users", about=about, clients=bench.sizes.clients, traffic=traffic)
    ours = [
        tollgate.contender("tollgate-redis", policy, redis=True),
        tollgate.contender("tollgate-memory", policy, redis=False),
    ]
    bench.compare([users], [peers.NGINX_LUA_REDIS, *ours])
