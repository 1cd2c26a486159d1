"""What each feature of the policy language adds to the workload `spread`, on Redis.

A row that ends in `-unread` sends that feature's requests through the plain policy. It shows how
much of the cost is only that of longer requests.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from ipaddress import IPv4Address

from harness import report, tables, tollgate
from harness.bench import Bench, Sizes, chosen
from harness.load import Call, Traffic, Workload, api_key
from harness.measure import Contender
from harness.stage import Stage, stage
from harness.tokens import Issuer
from harness.tollgate import Policy

from .core import SPREAD

Rules = Callable[[Stage, Workload], Policy]


def feature(name: str, rules: Rules, traffic: Traffic | None = None) -> Contender:
    return replace(tollgate.contender(name, rules, redis=True), traffic=traffic)


def bucket(**keys: object) -> Rules:
    """The baseline's limit, with further keys."""
    return lambda _, load: tollgate.by_api_key(rate=f"{load.rate}/s", burst=load.burst, **keys)


def metered(_: int) -> Call:
    return Call(target="/metered")


def posted(client: int) -> Call:
    body = json.dumps({"user": api_key(client), "note": "x" * 100})
    return Call("POST", body=body, headers={"Content-Type": "application/json"})


def contenders(sizes: Sizes) -> list[Contender]:
    issuer = Issuer()

    def signed(client: int) -> Call:
        return Call(headers=issuer.authorization(client))

    def jwt(scene: Stage, load: Workload) -> Policy:
        return bucket(by="jwt.sub", missing="reject")(scene, load) | {"jwt": issuer.settings(scene)}

    def table(scene: Stage, load: Workload) -> Policy:
        return tables.policy(tables.write(scene, "accounts.csv", sizes), load)

    def address(network: int, host: int) -> IPv4Address:
        return IPv4Address("11.0.0.0") + network * 512 + host

    def forwarded(client: int) -> Call:
        """From the gap behind a listed network, so that the search goes all the way down."""
        network = client * sizes.networks // (sizes.clients + 1)
        return Call(headers={"X-Forwarded-For": str(address(network, 300))})

    def cidrs(scene: Stage, load: Workload) -> Policy:
        listed = "".join(f"{address(network, 0)}/24\n" for network in range(sizes.networks))
        deny = {"ip": {"file": scene.folder.write("blocked.txt", listed)}}
        return bucket()(scene, load) | {"trusted_proxies": "127.0.0.1", "deny": deny}

    return [
        tollgate.contender("plain", bucket(), redis=True, baseline=True),
        feature("jwt", jwt, signed),
        feature("jwt-unread", bucket(), signed),
        feature("table", table),
        feature("cidrs", cidrs, forwarded),
        # Every answer is a 200, so every unit is handed back.
        feature("count", bucket(count=401)),
        # Every answer costs 2, so every reserve is corrected.
        feature("settle-header", bucket(cost=1, settle="header.X-Units"), metered),
        feature("settle-json", bucket(cost=1, settle="json.usage.total_tokens"), metered),
        feature("concurrent", lambda _, load: tollgate.by_api_key(concurrent=load.connections)),
        feature("body", bucket(by="body.user", missing="reject", headers=True), posted),
        feature("body-unread", bucket(), posted),
        feature("wait", bucket(wait="2s")),
        feature("ban", bucket(ban="15m")),
    ]


def run(bench: Bench) -> None:
    spread = replace(SPREAD, clients=bench.sizes.clients)
    reload = replace(spread, name="table", about="loading a table, and reloading it under load")
    wanted = chosen([spread, reload], bench.workloads)
    if spread in wanted:
        bench.workloads = []
        bench.compare([spread], contenders(bench.sizes), report.added)
    if reload in wanted:
        bench.programs.add(bench.tollgate)
        report.paragraph(f"### {reload.name}: {reload.about}")
        with stage(bench.tollgate) as scene:
            tables.run(bench, scene, reload)
