"""One limit by API key in front of a small JSON API, over HTTP/1.1 with keep-alive."""

from harness import peers, tollgate
from harness.bench import Bench
from harness.load import Workload

SPREAD = Workload("spread", "many clients, nobody refused", clients=10_000, rate=1_000, burst=1_000)
HOT = Workload("hot", "one busy client, under its limit", clients=1, rate=10**6, burst=10**6)
FLOOD = Workload("flood", "almost everything refused", clients=100, rate=1, burst=10, refuses=True)

CONTENDERS = [
    peers.NGINX_LOCAL,
    peers.HAPROXY_LOCAL,
    peers.NGINX_LUA_REDIS,
    peers.TRAEFIK_REDIS,
    tollgate.contender("tollgate-memory-bucket", tollgate.token_bucket, redis=False),
    tollgate.contender("tollgate-memory-window", tollgate.sliding_window, redis=False),
    tollgate.contender("tollgate-redis-bucket", tollgate.token_bucket, redis=True),
    tollgate.contender("tollgate-redis-window", tollgate.sliding_window, redis=True),
]


def run(bench: Bench) -> None:
    bench.compare([SPREAD, HOT, FLOOD], CONTENDERS)
