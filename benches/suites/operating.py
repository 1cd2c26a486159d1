"""What watching and steering a gateway add to `spread` on Redis, and what clients leave behind.

`--networks` is the number of overrides here, and `--table-rows` the number of identities at the
first reading of memory. The second is at five times as many.
"""

import json
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from http.client import HTTPConnection, HTTPException

from harness import BenchError, report, tollgate
from harness.bench import Bench, chosen
from harness.load import SCRIPT, WRK, Tally, Workload
from harness.measure import Contender
from harness.stage import Stage, stage
from harness.system import DRIVING_CORE, listens, pinned, reserved_port
from harness.tollgate import Policy

from .core import SPREAD

STRANGERS = SCRIPT.with_name("strangers.lua")
OPERATORS = 16


@dataclass(frozen=True)
class Admin:
    """The admin listener of whichever gateway is running."""

    port: int

    @property
    def policy(self) -> Policy:
        return {"admin": f"127.0.0.1:{self.port}"}

    def connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=30))

    def get(self, path: str) -> str:
        with self.connect() as connection:
            connection.request("GET", path)
            return answer(connection)

    def ban(self, clients: range) -> None:
        with self.connect() as connection:
            for client in clients:
                body = json.dumps({"client": {"header.X-Api-Key": f"banned-{client}"}})
                headers = {"Content-Type": "application/json"}
                connection.request("POST", "/api/client/ban", body, headers)
                answer(connection)

    def fill(self, overrides: int) -> None:
        """Bans clients that send nothing, so that every request is looked up and passes."""
        with ThreadPoolExecutor(OPERATORS) as pool:
            list(pool.map(self.ban, (range(at, overrides, OPERATORS) for at in range(OPERATORS))))
        if (total := json.loads(self.get("/api/overrides"))["total"]) != overrides:
            raise BenchError(f"the gateway has {total} overrides of {overrides}")

    @contextmanager
    def scraped(self) -> Iterator[None]:
        """Once a second, whenever a gateway is there."""
        done = threading.Event()

        def scrape() -> None:
            while not done.wait(1):
                with suppress(OSError, HTTPException):
                    self.get("/metrics")

        scraper = threading.Thread(target=scrape)
        scraper.start()
        try:
            yield
        finally:
            done.set()
            scraper.join()


def answer(connection: HTTPConnection) -> str:
    response = connection.getresponse()
    text = response.read().decode()
    if response.status != 200:
        raise BenchError(f"the admin listener answered {response.status}: {text}")
    return text


@dataclass(frozen=True)
class Steered(Workload):
    """Before a gateway that listens as `operator` is warmed up, it is given its overrides."""

    operator: Admin = Admin(0)
    overrides: int = 0

    def send(self, stage: Stage, seconds: int, *, inspect: bool = False) -> Tally:
        if inspect and listens(self.operator.port):
            self.operator.fill(self.overrides)
        return super().send(stage, seconds, inspect=inspect)


def contenders(watched: Admin, steered: Admin) -> list[Contender]:
    def having(name: str, keys: Policy) -> Contender:
        def policy(scene: Stage, load: Workload) -> Policy:
            # Each round starts with an empty log.
            scene.folder.write("requests.log", "")
            return tollgate.token_bucket(scene, load) | keys

        return tollgate.contender(name, policy, redis=True, baseline=not keys)

    return [
        having("plain", {}),
        having("admin-metrics", watched.policy),
        replace(having("access-log", {"access_log": "requests.log"}), alarm="the access log"),
        having("admin-overrides", steered.policy),
    ]


def strangers(bench: Bench, scene: Stage, workload: Workload, admin: Admin) -> None:
    store = {"store": f"redis://127.0.0.1:{scene.redis.port}"}
    policy = tollgate.token_bucket(scene, workload) | store | admin.policy
    command = WRK.command("-t1", f"-c{workload.connections}", f"-d{bench.seconds}s")
    command += ["-s", str(STRANGERS), workload.origin(scene), "--"]
    with tollgate.running(scene, workload, policy) as gateway:
        seen, rows = 0, [["0", f"{gateway.rss_mib():.1f}"]]
        for mark in (bench.sizes.table_rows, 5 * bench.sizes.table_rows):
            while seen < mark:
                report.progress(f"{workload.name}: {seen:,} of {mark:,}")
                said = subprocess.check_output(pinned(DRIVING_CORE, [*command, f"key-{seen}"]))
                if not (admitted := int(said.splitlines()[-1])):
                    raise BenchError("no request was admitted")
                seen += admitted
            rows.append([f"{seen:,}", f"{gateway.rss_mib():.1f}"])
        if tollgate.REDIS_LOST in gateway.log.read_text():
            raise BenchError("the gateway lost Redis")
    report.table(["identities so far", "gateway's MiB"], rows)


def run(bench: Bench) -> None:
    with reserved_port() as first, reserved_port() as second:
        watched, steered = Admin(first), Admin(second)
        plain = replace(SPREAD, clients=bench.sizes.clients)
        spread = Steered(**vars(plain), operator=steered, overrides=bench.sizes.networks)
        identities = replace(plain, name="identities", about="every request from a new client")
        wanted = chosen([spread, identities], bench.workloads)
        with watched.scraped(), steered.scraped():
            if spread in wanted:
                bench.workloads = []
                bench.compare([spread], contenders(watched, steered), report.added)
                report.paragraph(
                    f"admin-overrides is admin-metrics with {spread.overrides:,} bans."
                )
            if identities in wanted:
                bench.programs |= {bench.tollgate, WRK}
                report.paragraph(f"### {identities.name}: {identities.about}")
                with stage(bench.tollgate) as scene:
                    strangers(bench, scene, identities, watched)
