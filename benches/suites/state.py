"""The state file: what `kill -9` loses, a full disk, the time to start, and the cost of saving."""

import random
import resource
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from harness import BenchError, load, report, tollgate
from harness.bench import Bench
from harness.load import WRK, Workload
from harness.stage import Stage
from harness.system import DRIVING_CORE, Server, pinned
from harness.tollgate import Policy
from harness.trials import Trial, run_each

AMOUNT = 1_000_000_000
MONTHLY: Policy = {"rate": f"{AMOUNT}/month", "calendar": "UTC"}
HOURLY: Policy = {"rate": f"{AMOUNT}/h"}
LOAD = Workload("state", "clients that take turns", clients=10_000, rate=AMOUNT, burst=AMOUNT)
STRANGERS = Path(load.__file__).with_name("strangers.lua")


def state_file(scene: Stage) -> Path:
    return scene.folder.path / "state.redb"


@contextmanager
def gateway(scene: Stage, limit: Policy, *, saves: bool = True) -> Iterator[Server]:
    """With room for more budgets than any trial makes, so that none is dropped."""
    store: Policy = {"memory": {"max_budgets": "10M"}}
    store |= {"file": str(state_file(scene))} if saves else {}
    with tollgate.running(scene, LOAD, tollgate.by_api_key(**limit) | {"store": store}) as running:
        yield running


def kill(running: Server) -> None:
    running.process.kill()
    running.process.wait()


def used(connection: HTTPConnection, key: str = "probe") -> int:
    """Sends a request, and returns how many of this key's have now been counted."""
    connection.request("GET", "/", headers={"X-Api-Key": key})
    response = connection.getresponse()
    response.read()
    return AMOUNT - int(response.headers["X-RateLimit-Remaining"])


def used_before(scene: Stage, key: str = "probe") -> int:
    with closing(LOAD.connect(scene)) as connection:
        return used(connection, key) - 1


def probe(scene: Stage, answered: dict[int, float]) -> None:
    """Notes when each of one client's requests was answered, until the gateway is gone."""
    with closing(LOAD.connect(scene)) as connection, suppress(OSError, HTTPException):
        while True:
            number = used(connection)
            answered[number] = time.monotonic()
            time.sleep(0.005)


def strangers(scene: Stage, prefix: str, seconds: int) -> int:
    """Sends requests with keys that never repeat, and returns how many were admitted."""
    command = WRK.command("-t1", f"-c{LOAD.connections}", f"-d{seconds}s", "-s", str(STRANGERS))
    command = pinned(DRIVING_CORE, [*command, LOAD.origin(scene), "--", prefix])
    return int(subprocess.check_output(command, text=True).splitlines()[-1])


def kills(bench: Bench, scene: Stage) -> None:
    """The loss is the age, at the kill, of the oldest answered request that the file lacks."""
    chance, losses = random.Random(429), []
    answered: dict[int, float] = {}
    killed = 0.0
    for number in range(bench.sizes.kills + 1):
        report.progress(f"kills {number}/{bench.sizes.kills}")
        with gateway(scene, MONTHLY) as running:
            saved = used_before(scene)
            if number > 0:
                if saved < min(answered) - 1:
                    raise BenchError("a restart lost usage that an earlier one had found")
                losses.append(max(0, killed - answered.get(saved + 1, killed)))
            answered = {saved + 1: time.monotonic()}
            if number == bench.sizes.kills:
                break
            client = threading.Thread(target=probe, args=(scene, answered))
            with LOAD.sending(scene):
                client.start()
                time.sleep(chance.uniform(0, 4))
                killed = time.monotonic()
                kill(running)
            client.join()
    report.paragraph(
        f"The file opened after each of {len(losses)} kills under load. Usage was missing from "
        f"the last {statistics.median(losses):.2f} s at the median, and {max(losses):.2f} s at "
        f"most. The file ended at {state_file(scene).stat().st_size / 2**20:.1f} MiB."
    )
    if max(losses) > 2:
        raise BenchError("more than 2 s of usage was missing")


def full_disk(bench: Bench, scene: Stage) -> None:
    """A bound on the size of the gateway's files fails its writes, and needs no privilege."""

    def allow(size: int) -> None:
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def logs(text: str) -> None:
        running.wait_until(f"log {text!r}", lambda: text in running.log.read_text())

    with gateway(scene, MONTHLY) as running:
        allow(16_384)
        tally = LOAD.send(scene, bench.seconds)
        logs("cannot write the state file")
        with closing(LOAD.connect(scene)) as connection:
            counted = max(used(connection) for _ in range(100))
        allow(resource.RLIM_INFINITY)
        freed = time.monotonic()
        logs("can be written again")
        seconds = time.monotonic() - freed
        kill(running)
    with gateway(scene, MONTHLY):
        saved = used_before(scene)
    failed = tally.refused + tally.socket_errors
    report.paragraph(
        f"While no write succeeded, {failed} of {tally.requests:,} requests failed, and the log "
        f"named the fault. {seconds:.1f} s after there was room, the gateway had saved again. "
        f"After `kill -9`, the file had {saved} of one client's {counted} requests."
    )
    if failed or saved != counted:
        raise BenchError("a full disk lost requests or usage")


def start(bench: Bench, scene: Stage) -> None:
    """Each key comes twice, so that the file has outdated records as well."""
    with gateway(scene, MONTHLY) as running:
        made = spells = 0
        while made < bench.sizes.budgets:
            made += strangers(scene, f"spell{spells}", 1)
            spells += 1
        for spell in range(spells):
            strangers(scene, f"spell{spell}", 1)
        time.sleep(2)
        kill(running)
    rows = []
    for ending in ["`kill -9`", "a graceful stop"]:
        size, began = state_file(scene).stat().st_size / 2**20, time.monotonic()
        with gateway(scene, MONTHLY) as running:
            seconds, memory = time.monotonic() - began, running.rss_mib()
            if used_before(scene, "spell0-2") < 2:
                raise BenchError("a budget was not restored")
        rows.append([ending, f"{made:,}", f"{size:.0f}", f"{seconds:.2f}", f"{memory:.0f}"])
    report.table(["after", "budgets, at least", "file MiB", "s to the first answer", "MiB"], rows)


def cost(bench: Bench, scene: Stage) -> None:
    """Spells last 10 s at least, so that each has its share of saves and rewrites."""
    seconds = max(10, bench.seconds)

    def taking_turns(clients: int) -> Callable[[], int]:
        return lambda: replace(LOAD, clients=clients).send(scene, seconds).admitted

    def micros(limit: Policy, send: Callable[[], int], *, saves: bool) -> float:
        state_file(scene).unlink(missing_ok=True)
        with gateway(scene, limit, saves=saves) as running:
            before = running.cpu_seconds()
            requests = send()
            return (running.cpu_seconds() - before) / requests * 1e6

    many = 10 * bench.sizes.clients
    rows = []
    for name, limit, send in [
        (f"monthly, {bench.sizes.clients:,} clients", MONTHLY, taking_turns(bench.sizes.clients)),
        (f"monthly, {many:,} clients", MONTHLY, taking_turns(many)),
        (f"sliding hour, {many:,} clients", HOURLY, taking_turns(many)),
        ("monthly, each client new", MONTHLY, lambda: strangers(scene, "new", seconds)),
    ]:
        report.progress(f"cost: {name}")
        pairs = [
            (micros(limit, send, saves=False), micros(limit, send, saves=True))
            for _ in range(bench.rounds)
        ]
        plain, saving = (statistics.median(side) for side in zip(*pairs, strict=True))
        added = sorted(after / before - 1 for before, after in pairs)
        typical, spread = f"{statistics.median(added):+.1%}", f"{added[0]:+.1%} to {added[-1]:+.1%}"
        rows.append([name, f"{plain:.1f}", f"{saving:.1f}", typical, spread])
    report.table(["limit and clients", "CPU µs, not saving", "saving", "added", "by round"], rows)


TRIALS = [
    Trial("kills", "`kill -9` at random moments, under load", kills),
    Trial("full-disk", "writes fail under load, and then succeed again", full_disk),
    Trial("start", "the time to start with many monthly budgets", start),
    Trial("cost", "what saving adds to a request's CPU", cost),
]


def run(bench: Bench) -> None:
    bench.programs.add(WRK)
    run_each(bench, TRIALS)
