"""What Redis costs: CPU in each topology, the work of each shard, and bytes for each client."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from http.client import HTTPConnection

from harness import BenchError, deployments, report, tollgate
from harness.bench import Bench, chosen
from harness.deployments import Deployment
from harness.stage import REDIS_SERVER, Stage, stage
from harness.system import DRIVING_CORE
from harness.trials import Trial

from .core import SPREAD

# Like for like: only the last has a replica, which runs on the other core and is not counted.
TOPOLOGIES: dict[str, Callable[[ExitStack], Deployment]] = {
    "single": deployments.single,
    "sentinel": lambda stack: deployments.with_sentinel(stack, deployments.single(stack)),
    "cluster": deployments.cluster,
    "cluster, shards: 3": lambda stack: deployments.cluster(stack, 3),
    "single with a replica": lambda stack: deployments.replicated(stack, DRIVING_CORE),
}

CLIENTS = 100
# What a client has used, and of which limit.
USAGES: list[tuple[int, tollgate.Policy]] = [
    (1, {"rate": "100/h", "algorithm": "token_bucket"}),
    (100, {"rate": "100/h", "algorithm": "token_bucket"}),
    (100, {"rate": "100/h", "algorithm": "fixed_window"}),
    (1, {"rate": "100/h", "algorithm": "sliding_window"}),
    (100, {"rate": "100/h", "algorithm": "sliding_window"}),
    (1, {"rate": "1000/h", "algorithm": "sliding_log"}),
    (200, {"rate": "1000/h", "algorithm": "sliding_log"}),
]


def microseconds(scene: Stage, redis: Deployment, seconds: int) -> list[float]:
    """For each request: in the gateway, in a Sentinel, and in each master."""
    policy = tollgate.sliding_window(scene, SPREAD) | {"store": redis.store}
    with tollgate.running(scene, SPREAD, policy) as gateway:
        others = [node.redis.server for node in [redis.sentinel, *redis.masters] if node]
        SPREAD.send(scene, 1)
        before = [each.cpu_seconds() for each in [gateway, *others]]
        tally = SPREAD.send(scene, seconds)
        after = [each.cpu_seconds() for each in [gateway, *others]]
        if tally.refused or tollgate.REDIS_LOST in gateway.log.read_text():
            raise BenchError(f"requests failed, or Redis was lost\n{gateway.log.read_text()}")
    return [(end - start) / tally.requests * 1e6 for start, end in zip(before, after, strict=True)]


def topologies(bench: Bench, scene: Stage) -> None:
    with ExitStack() as stack:
        deployed = {name: deploy(stack) for name, deploy in TOPOLOGIES.items()}
        rounds = [
            {name: microseconds(scene, redis, bench.seconds) for name, redis in deployed.items()}
            for _ in range(bench.rounds)
        ]
    rows = []
    for name, redis in deployed.items():
        added = statistics.median(sum(each[name]) / sum(each["single"]) - 1 for each in rounds)
        own, *stores = map(statistics.median, zip(*(each[name] for each in rounds), strict=True))
        shares = " / ".join(f"{one / sum(stores):.0%}" for one in stores[-len(redis.masters) :])
        rows.append(
            [name, f"{own + sum(stores):.1f}", f"{sum(stores):.1f}", f"{added:+.1%}", shares]
        )
    report.table(["store", "µs CPU/request", "in Redis", "against single", "by master"], rows)


def bytes_each(scene: Stage, uses: int, limit: tollgate.Policy) -> str:
    scene.redis.call("flushall")
    policy = tollgate.by_api_key(**limit) | {"store": f"redis://127.0.0.1:{scene.redis.port}"}
    with tollgate.running(scene, replace(SPREAD, clients=CLIENTS), policy):
        connection = HTTPConnection("127.0.0.1", scene.gateway_port)
        for client in [*range(CLIENTS)] * uses:
            connection.request("GET", "/", headers={"X-Api-Key": f"key-{client}"})
            connection.getresponse().read()
        connection.close()
    sizes = """local sizes = {} for _, key in ipairs(redis.call('KEYS', '*:api:*')) do
        sizes[#sizes + 1] = redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 0) end return sizes"""
    return f"{statistics.median(map(int, scene.redis.call('eval', sizes, '0').split())):,.0f}"


def memory(_: Bench, scene: Stage) -> None:
    rows = [
        [f"{limit['algorithm']}, {limit['rate']}", str(uses), bytes_each(scene, uses, limit)]
        for uses, limit in USAGES
    ]
    report.table(["limit", "requests made", "bytes"], rows)


TRIALS = [
    Trial("topologies", "`spread` with `sliding_window`", topologies),
    Trial("memory", "Redis's `MEMORY USAGE` of one client's key", memory),
]


def run(bench: Bench) -> None:
    bench.programs |= {REDIS_SERVER, bench.tollgate}
    bench.compared = True
    with stage(bench.tollgate) as scene:
        for trial in chosen(TRIALS, bench.workloads):
            report.paragraph(f"### {trial.name}: {trial.about}")
            trial.run(bench, scene)
