"""Reloads under load, with one of two upstream servers stopping half-way."""

import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPResponse

from . import BenchError, report, tollgate
from .bench import Bench
from .load import WRK, Workload
from .stage import Stage, nginx
from .system import DRIVING_CORE, Server, reserved_port, server

LOAD = Workload("reloads", "nobody is refused", clients=1_000, rate=10**6, burst=10**6)
BUDGET = 5
SPENT = ["/unchanged", "/changed"]


def policy(ports: list[int], edition: int) -> tollgate.Policy:
    """The load's burst tells the editions apart. No edition allows more than BUDGET on SPENT."""
    burst = LOAD.burst + edition
    return {
        "upstream": [f"http://127.0.0.1:{port}" for port in ports],
        "limits": {
            "api": {"by": "header.X-Api-Key", "rate": f"{LOAD.rate}/s", "burst": burst},
            "unchanged": {"rate": "1/day", "burst": BUDGET},
            "changed": f"{BUDGET - edition % 2}/day",
        },
        "always": ["api"],
        "routes": [{"match": path, "limits": [path[1:]]} for path in SPENT],
    }


def run(bench: Bench, stage: Stage) -> None:
    bench.programs.add(WRK)
    count = bench.sizes.reloads
    with ExitStack() as stack:
        ports = [stack.enter_context(reserved_port()) for _ in range(2)]
        leaving, _ = (stack.enter_context(upstream(stage, port)) for port in ports)
        gateway = stack.enter_context(tollgate.running(stage, LOAD, policy(ports, 0)))
        for path in SPENT:
            if [ask(stage, path).status for _ in range(BUDGET + 1)] != [200] * BUDGET + [429]:
                raise BenchError(f"{path} did not admit exactly {BUDGET} requests")

        stop = stack.enter_context(LOAD.sending(stage))
        refilled = 0
        for edition in range(1, count + 1):
            time.sleep(bench.seconds / count)
            reload(stage, gateway, ports, edition)
            refilled += sum(ask(stage, path).status != 429 for path in SPENT)
            if edition == (count + 1) // 2:
                gateway.wait_until(
                    "use the server that is to stop",
                    lambda: ask(stage, "/").getheader("X-Server") == str(ports[0]),
                )
                leaving.process.send_signal(signal.SIGQUIT)
                leaving.process.wait(30)
        tally = stop()

    failed = tally.refused + tally.socket_errors
    report.table(
        ["reloads", "requests", "failed", "budgets refilled", "p99 ms"],
        [
            [
                str(count),
                f"{tally.requests:,}",
                str(failed),
                str(refilled),
                f"{tally.p99_us / 1e3:.1f}",
            ]
        ],
    )


def reload(stage: Stage, gateway: Server, ports: list[int], edition: int) -> None:
    tollgate.configure(stage, LOAD, policy(ports, edition))
    gateway.process.send_signal(signal.SIGHUP)
    gateway.wait_until(
        f"apply edition {edition} of its policy",
        lambda: ask(stage, "/").getheader("X-RateLimit-Limit") == str(LOAD.burst + edition),
    )


def ask(stage: Stage, path: str) -> HTTPResponse:
    with closing(LOAD.connect(stage)) as connection:
        connection.request("GET", path, headers={"X-Api-Key": "probe"})
        response = connection.getresponse()
        response.read()
    if response.status not in (200, 429):
        raise BenchError(f"a request for {path} failed with {response.status}")
    return response


@contextmanager
def upstream(stage: Stage, port: int) -> Iterator[Server]:
    name = f"upstream-{port}"
    http = f"server {{ listen 127.0.0.1:{port}; add_header X-Server {port}; return 200 ok; }}"
    # Without its master process, nginx does not stop gracefully.
    command = nginx(stage.folder, name, http, master=True)
    with server(command, port, DRIVING_CORE, stage.folder.log(name)) as running:
        yield running
