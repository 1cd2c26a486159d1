"""Workloads, and wrk to send them."""

import json
import subprocess
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPSConnection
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
    overrun: float = 0
    """Seconds that it took beyond those asked for."""

    @classmethod
    def from_wrk(cls, said: str) -> "Tally":
        return cls(**json.loads(said.splitlines()[-1]))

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
    tls: bool = False

    @property
    def tool(self) -> Program:
        return WRK

    @property
    def window(self) -> int:
        """For limiters that count in windows: `burst` in this many seconds is the same rate."""
        return max(1, self.burst // self.rate)

    def origin(self, stage: Stage) -> str:
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{stage.gateway_port}"

    def connect(self, stage: Stage) -> HTTPConnection:
        if self.tls:
            context = stage.certificate.trusted
            return HTTPSConnection("127.0.0.1", stage.gateway_port, timeout=5, context=context)
        return HTTPConnection("127.0.0.1", stage.gateway_port, timeout=5)

    def is_served(self, stage: Stage) -> bool:
        """Some gateways listen before they have loaded their routes."""
        with closing(self.connect(stage)) as connection:
            return self.is_served_on(connection)

    def is_served_on(self, connection: HTTPConnection) -> bool:
        connection.request("GET", "/v1/items", headers={"X-Api-Key": "probe"})
        response = connection.getresponse()
        response.read()
        return response.status == 200

    def command(self, stage: Stage, seconds: int) -> list[str]:
        command = WRK.command("-t1", f"-c{self.connections}", f"-d{seconds}s", "-s", str(SCRIPT))
        return pinned(DRIVING_CORE, [*command, self.origin(stage), "--", str(self.clients)])

    def send(self, stage: Stage, seconds: int, *, inspect: bool = False) -> Tally:
        """Inspecting each response slows wrk down, so measured load goes without."""
        command = self.command(stage, seconds) + (["inspect"] if inspect else [])
        return Tally.from_wrk(subprocess.check_output(command, text=True))
