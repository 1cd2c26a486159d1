"""Results as Markdown on stdout, and progress on stderr."""

import os
import platform
import statistics
import sys
from collections.abc import Iterable

from .load import Workload
from .measure import Contender, Figures, median
from .system import Program, proc_field

Results = dict[Contender, list[Figures]]


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def paragraph(text: str) -> None:
    print(text, end="\n\n", flush=True)


def table(head: list[str], rows: list[list[str]]) -> None:
    """Names on the left and numbers on the right, aligned for a terminal too."""
    first, *widths = (max(map(len, column)) for column in zip(head, *rows, strict=True))
    rule = ["-" * first, *(":".rjust(width, "-") for width in widths)]
    lines = (
        [name.ljust(first), *map(str.rjust, cells, widths)] for name, *cells in [head, rule, *rows]
    )
    paragraph("\n".join(f"| {' | '.join(line)} |" for line in lines))


def comparison(workload: Workload, results: Results) -> None:
    paragraph(f"### {workload.name}: {workload.about}")
    head = ["gateway", "µs CPU/request", "range", "in Redis", "req/s"]
    head += ["median ms", "p99 ms", "refused", "MiB"]
    table(head, [row(contender, rounds) for contender, rounds in results.items()])


def ratios(results: Results) -> None:
    baselines = [contender for contender in results if contender.baseline]
    rows = [
        [contender.name, *(ratio(results[each], results[contender]) for each in baselines)]
        for contender in results
        if not contender.baseline
    ]
    if baselines and rows:
        table(["CPU of column ÷ row", *(baseline.name for baseline in baselines)], rows)


def added(results: Results) -> None:
    """What each contender costs beyond the baseline, each round compared with itself."""
    for baseline in (contender for contender in results if contender.baseline):
        rows = []
        for contender in (contender for contender in results if not contender.baseline):
            rounds = zip(results[baseline], results[contender], strict=True)
            shares = [ours.cpu_us / theirs.cpu_us - 1 for theirs, ours in rounds]
            spread = f"{min(shares):+.0%} to {max(shares):+.0%}"
            rows.append([contender.name, f"{statistics.median(shares):+.1%}", spread])
        table(["feature", f"CPU added to {baseline.name}", "range"], rows)


def ratio(baseline: list[Figures], contender: list[Figures]) -> str:
    """Each round is compared with itself, since a machine's speed drifts between rounds."""
    rounds = zip(baseline, contender, strict=True)
    return f"{statistics.median(theirs.cpu_us / ours.cpu_us for theirs, ours in rounds):.2f}x"


def row(contender: Contender, rounds: list[Figures]) -> list[str]:
    figures, costs = median(rounds), [each.cpu_us for each in rounds]
    return [
        contender.name,
        f"{figures.cpu_us:.1f}",
        f"{min(costs):.1f}-{max(costs):.1f}",
        f"{figures.redis_us:.1f}" if contender.uses_redis else "",
        f"{figures.per_second:,.0f}",
        f"{figures.median_ms:.2f}",
        f"{figures.p99_ms:.2f}",
        f"{figures.refused:.1%}",
        f"{max(each.rss_mib for each in rounds):.0f}",
    ]


def setting(programs: Iterable[Program], rounds: int | None, seconds: int) -> None:
    """What someone needs to know to repeat the run."""
    versions = sorted(f"{program.name} {program.version()}" for program in programs)
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    paragraph("### Setting")
    if rounds:
        print(
            f"- Rounds: {rounds} of {seconds} s. Figures are medians, and a ratio is the median of",
            "each round's own; MiB is the gateway's peak RSS.",
        )
    print(f"- Versions: {', '.join(versions)}.")
    print(
        f"- Machine: {proc_field('cpuinfo', 'model name')}, {platform.machine()},",
        f"{os.cpu_count()} cores, {gib:.0f} GiB, Linux {platform.release()}.",
    )
