"""What must hold while the gateway runs: nothing lost to a reload, and memory that stays flat."""

from harness import footprint, reloads
from harness.bench import Bench
from harness.trials import Trial, run_each

TRIALS = [
    Trial("reloads", "a changing policy and a server that stops, under load", reloads.run),
    Trial("transfers", "memory added by one large body, to a slow reader", footprint.transfers),
    Trial("idle", "memory for keep-alive connections, after a request each", footprint.idle),
]


def run(bench: Bench) -> None:
    run_each(bench, TRIALS)
