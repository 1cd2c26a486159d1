"""Suites that run tollgate alone, in trials that each print their own result."""

from collections.abc import Callable
from dataclasses import dataclass

from . import report
from .bench import Bench, chosen
from .stage import NGINX, Stage, stage


@dataclass(frozen=True)
class Trial:
    name: str
    about: str
    run: Callable[[Bench, Stage], None]


def run_each(bench: Bench, trials: list[Trial]) -> None:
    bench.programs |= {NGINX, bench.tollgate}
    for trial in chosen(trials, bench.workloads):
        report.paragraph(f"### {trial.name}: {trial.about}")
        with stage(bench.tollgate) as scene:
            trial.run(bench, scene)
