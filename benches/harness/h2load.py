"""Traffic that wrk cannot send: HTTP/2, and TLS handshakes that are never resumed."""

import re
import subprocess
import time
from collections import Counter
from dataclasses import dataclass

from . import BenchError
from .load import Tally, Workload
from .stage import LARGE_BYTES, Stage
from .system import DRIVING_CORE, Program, pinned

H2LOAD = Program.find("h2load")


@dataclass(frozen=True)
class H2load(Workload):
    """h2load sends the same headers with every request, so there is one client, under its limit."""

    clients: int = 1
    rate: int = 10**6
    burst: int = 10**6
    streams: int = 1
    """At once on each connection. More than one means HTTP/2."""
    reconnects: bool = False
    downloads: bool = False
    uploads: bool = False

    @property
    def tool(self) -> Program:
        return H2LOAD

    def send(self, stage: Stage, seconds: int, *, inspect: bool = False) -> Tally:
        log = stage.folder.log("h2load")
        log.write_text("")
        command = H2LOAD.command(f"-c{self.connections}", f"--log-file={log}")
        command += ["-H", "x-api-key: key-1"]
        command += [f"-m{self.streams}", "--npn-list=h2"] if self.streams > 1 else ["--h1"]
        command += ["-H", "connection: close"] if self.reconnects else []
        command += ["-d", str(stage.folder.path / "large")] if self.uploads else []
        path = "/large" if self.downloads else "/upload" if self.uploads else "/v1/items?page=2"
        command.append(self.origin(stage) + path)
        said, start = "", time.monotonic()
        # With a duration, h2load can miss its end while it reconnects. So that goes by count.
        extent = f"-n{self.connections * 8}" if self.reconnects else f"-D{seconds}"
        while (elapsed := time.monotonic() - start) < seconds:
            said += subprocess.check_output(
                pinned(DRIVING_CORE, [*command, extent]), text=True, timeout=seconds + 60
            )

        # A line for each request: its start, its status and its microseconds.
        lines = [line.split("\t") for line in log.read_text().splitlines()]
        statuses = Counter(line[1] for line in lines)
        times = sorted(int(line[2]) for line in lines)
        if self.downloads and total(r"\((\d+)\) data", said) < statuses["200"] * LARGE_BYTES:
            raise BenchError(f"some downloads were short\n{said}")
        return Tally(
            requests=len(lines),
            refused=len(lines) - statuses["200"],
            socket_errors=total(r"(\d+) errored", said),
            p99_us=times[len(times) * 99 // 100] if times else 0,
            median_us=times[len(times) // 2] if times else 0,
            statuses=dict(statuses),
            overrun=elapsed - seconds if self.reconnects else 0,
        )


def total(pattern: str, said: str) -> int:
    found = re.findall(pattern, said)
    if not found:
        raise BenchError(f"h2load did not finish its report\n{said}")
    return sum(map(int, found))
