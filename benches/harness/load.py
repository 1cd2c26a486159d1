"""Workloads, and wrk to send them."""

import json
import subprocess
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from .stage import Stage
from .system import DRIVING_CORE, Program, pinned

WRK = Program.find("wrk")
SCRIPT = Path(__file__).with_name("load.lua")


@dataclass(frozen=True)
class Tally:
    """What came back from one spell of load."""

    requests: int
    refused: int
    """Every status of 400 or more."""
    socket_errors: int
    p99_us: int
    statuses: dict[str, int]
    """Responses by status; empty unless they were inspected."""

    @property
    def admitted(self) -> int:
        return self.requests - self.refused


@dataclass(frozen=True)
class Workload:
    """Clients that take turns, and each one's limit. Subclasses send other kinds of traffic."""

    name: str
    about: str
    clients: int
    rate: int
    """Requests a second that each client is allowed."""
    burst: int
    refuses: bool = False
    connections: int = 128

    @property
    def window(self) -> int:
        """For limiters that count in windows: `burst` in this many seconds is the same rate."""
        return max(1, self.burst // self.rate)

    def is_served(self, stage: Stage) -> bool:
        """Some gateways listen before they have loaded their routes."""
        connection = HTTPConnection("127.0.0.1", stage.gateway_port, timeout=5)
        try:
            connection.request("GET", "/v1/items", headers={"X-Api-Key": "probe"})
            return connection.getresponse().status == 200
        finally:
            connection.close()

    def send(self, stage: Stage, seconds: int, *, inspect: bool = False) -> Tally:
        """Inspecting each response slows wrk down, so measured load goes without."""
        command = WRK.command("-t1", f"-c{self.connections}", f"-d{seconds}s", "-s", str(SCRIPT))
        command += [f"http://127.0.0.1:{stage.gateway_port}", "--", str(self.clients)]
        command += ["inspect"] if inspect else []
        said = subprocess.check_output(pinned(DRIVING_CORE, command), text=True)
        return Tally(**json.loads(said.splitlines()[-1]))
