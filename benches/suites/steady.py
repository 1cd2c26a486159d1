"""What must hold while the gateway runs: nothing lost to a reload, and memory that stays flat."""

from collections.abc import Callable
from dataclasses import dataclass

from harness import footprint, reloads, report
from harness.bench import Bench, chosen
from harness.stage import NGINX, Stage, stage


@dataclass(frozen=True)
class Trial:
    name: str
    about: str
    run: Callable[[Bench, Stage], None]


TRIALS = [
    Trial("reloads", "a changing policy and a server that stops, under load", reloads.run),
    Trial("transfers", "memory added by one large body, to a slow reader", footprint.transfers),
    Trial("idle", "memory for keep-alive connections, after a request each", footprint.idle),
]


def run(bench: Bench) -> None:
    bench.programs |= {NGINX, bench.tollgate}
    for trial in chosen(TRIALS, bench.workloads):
        report.paragraph(f"### {trial.name}: {trial.about}")
        with stage(bench.tollgate) as scene:
            trial.run(bench, scene)
