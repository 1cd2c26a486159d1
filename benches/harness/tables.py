"""A large table of API keys: what it takes to load, and whether reloading it holds requests up."""

import time
from contextlib import closing
from functools import partial
from pathlib import Path

from . import report, tollgate
from .bench import Bench, Sizes
from .load import WRK, Tally, Workload, api_key
from .stage import Stage

RELOADS = 3


def write(stage: Stage, name: str, sizes: Sizes, probes_plan: str = "pro") -> Path:
    """The clients' rows lie evenly among others, whose keys have 32 characters."""
    rows = [f"{row:032x},org-{row // 5},free\n" for row in range(sizes.table_rows)]
    rows += [""] * (sizes.clients + 1 - len(rows))
    for client in range(sizes.clients + 1):
        plan = "pro" if client else probes_plan
        rows[client * len(rows) // (sizes.clients + 1)] = f"{api_key(client)},c-{client},{plan}\n"
    return Path(stage.folder.write(name, "key,org,plan\n" + "".join(rows)))


def policy(table: Path, workload: Workload) -> tollgate.Policy:
    """A client that misses its plan is refused, which makes the run invalid."""
    bursts = {"pro": workload.burst, "team": workload.burst + 1}
    plans = {name: {"rate": f"{workload.rate}/s", "burst": each} for name, each in bursts.items()}
    return tollgate.by_api_key(rate="1/s", burst=1, plans=plans) | {
        "tables": {"account": {"file": str(table), "by": "header.X-Api-Key"}},
        "plans": {name: {"account.plan": name} for name in plans},
    }


def run(bench: Bench, stage: Stage, workload: Workload) -> None:
    bench.programs.add(WRK)
    table = write(stage, "accounts.csv", bench.sizes)
    # Written beforehand, so that the load keeps its core. The probe's plan tells them apart.
    plans = [("team", "pro")[number % 2] for number in range(RELOADS)]
    editions = [write(stage, f"{at}.csv", bench.sizes, plan) for at, plan in enumerate(plans)]

    start = time.monotonic()
    with tollgate.running(stage, workload, policy(table, workload)) as gateway:
        loading, peak = time.monotonic() - start, gateway.peak_rss_mib()
        quiet = workload.send(stage, bench.seconds)
        with workload.sending(stage) as stop:
            time.sleep(1)
            for edition in editions:
                before = probes_limit(stage, workload)
                edition.replace(table)
                gateway.wait_until(
                    "reload its table", partial(has_changed, stage, workload, before)
                )
            reloading = stop()
        reloading_peak = gateway.peak_rss_mib()

    report.table(
        ["rows", "s from start to first answer", "peak MiB", "peak MiB with reloads"],
        [[f"{bench.sizes.table_rows:,}", f"{loading:.2f}", f"{peak:.0f}", f"{reloading_peak:.0f}"]],
    )
    report.table(
        ["under load", "requests", "failed", "p99 ms", "worst ms"],
        [row("no reload", quiet), row(f"{RELOADS} reloads", reloading)],
    )


def probes_limit(stage: Stage, workload: Workload) -> str | None:
    with closing(workload.connect(stage)) as connection:
        connection.request("GET", "/", headers=workload.call(0).headers)
        return connection.getresponse().getheader("X-RateLimit-Limit")


def has_changed(stage: Stage, workload: Workload, before: str | None) -> bool:
    return probes_limit(stage, workload) != before


def row(name: str, tally: Tally) -> list[str]:
    latencies = (f"{micros / 1e3:.1f}" for micros in (tally.p99_us, tally.worst_us))
    return [name, f"{tally.requests:,}", str(tally.refused + tally.socket_errors), *latencies]
