"""Requests at a steady, seeded pace that does not slow down when the gateways do."""

import asyncio
import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

GIVE_UP_SECONDS = 10

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True)
class Flow:
    """One client, which takes the gateways in turn."""

    path: str
    per_second: int


@dataclass(frozen=True)
class Sample:
    path: str
    sent: float
    """Unix time."""
    seconds: float
    status: int
    """0 for no answer."""


async def exchange(connection: Connection, path: str) -> tuple[int, bool]:
    """The status, and whether the connection stays open."""
    reader, writer = connection
    writer.write(f"GET {path} HTTP/1.1\r\nHost: api\r\nX-Api-Key: {path}\r\n\r\n".encode())
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    length = re.search(rb"content-length: (\d+)", head)
    await reader.readexactly(int(length[1]) if length else 0)
    return int(head[9:12]), bool(length) and b"connection: close" not in head


async def ask(port: int, idle: list[Connection], path: str) -> Sample:
    sent, status, stays_open = time.time(), 0, False
    try:
        connection = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
        try:
            answer = asyncio.wait_for(exchange(connection, path), GIVE_UP_SECONDS)
            status, stays_open = await answer
        finally:
            idle.append(connection) if stays_open else connection[1].close()
    except (OSError, EOFError, asyncio.TimeoutError):
        pass
    return Sample(path, sent, time.time() - sent, status)


async def send(
    flow: Flow, ports: list[int], seed: int, goes_on: Callable[[], bool]
) -> list[Sample]:
    chance, start = random.Random(f"{seed}{flow.path}"), time.monotonic()
    idle: dict[int, list[Connection]] = {port: [] for port in ports}
    asked: list[asyncio.Task[Sample]] = []
    while goes_on():
        due = start + (len(asked) + chance.random()) / flow.per_second
        await asyncio.sleep(due - time.monotonic())
        port = ports[len(asked) % len(ports)]
        asked.append(asyncio.create_task(ask(port, idle[port], flow.path)))
    samples = await asyncio.gather(*asked)
    for _, writer in (connection for each in idle.values() for connection in each):
        writer.close()
    return samples


def during(
    work: Callable[[], None], flows: list[Flow], ports: list[int], seed: int
) -> list[Sample]:
    """Sends the flows for as long as `work` runs."""

    async def run() -> list[Sample]:
        working = asyncio.create_task(asyncio.to_thread(work))
        sending = (send(flow, ports, seed, lambda: not working.done()) for flow in flows)
        samples = await asyncio.gather(*sending)
        await working
        return [sample for each in samples for sample in each]

    return asyncio.run(run())
