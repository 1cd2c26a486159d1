"""An upstream for thousands of connections, which stalls or floods as the path says.

`/download` sends without end, in HTTP/1.1 or HTTP/2, and `/websocket` does so after a 101. `/read`
reads without answering, and `/stall` does neither. Any other path gets an empty 200.
"""

import asyncio
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from . import frames

CHUNK = bytes(2**16)
FLOODS = {
    b"/download": b"HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\n",
    b"/websocket": b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
}


@dataclass
class Staller:
    port: int
    requests: int = 0
    moved: int = 0
    """Rises while bodies move."""
    never: asyncio.Event = field(default_factory=asyncio.Event)

    def has_had(self, requests: int) -> bool:
        return self.requests >= requests

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.transport.set_write_buffer_limits(0)
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1]
                if path == b"*":
                    await self.flood_http2(reader, writer)
                self.requests += 1
                await self.answer(path, reader, writer)
        writer.transport.abort()

    async def answer(
        self, path: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if path == b"/stall":
            await self.never.wait()
        while path == b"/read" and await reader.read(len(CHUNK)):
            self.moved += 1
        writer.write(FLOODS.get(path, b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"))
        while path in FLOODS:
            writer.write(CHUNK)
            await writer.drain()
            self.moved += 1

    async def flood_http2(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Fills each stream's window. The gateway's connection window has room for them all."""
        await reader.readexactly(len(b"SM\r\n\r\n"))
        writer.write(frames.frame(frames.SETTINGS, 0, 0))
        window = 65_535
        while True:
            head = await reader.readexactly(9)
            kind, flags, stream = struct.unpack(">BBI", head[3:])
            payload = await reader.readexactly(int.from_bytes(head[:3], "big"))
            if kind == frames.SETTINGS and not flags:
                settings = dict(struct.iter_unpack(">HI", payload))
                window = settings.get(frames.INITIAL_WINDOW_SIZE, window)
                writer.write(frames.frame(frames.SETTINGS, frames.ACK, 0))
            elif kind == frames.HEADERS:
                self.requests += 1
                status = frames.field(":status", "200")
                writer.write(frames.frame(frames.HEADERS, frames.END_HEADERS, stream, status))
                writer.write(frames.data(stream, window))
            elif kind == frames.WINDOW_UPDATE and stream:
                writer.write(frames.data(stream, int.from_bytes(payload, "big")))
            await writer.drain()
            self.moved += 1


def narrow(connection: socket.socket) -> None:
    """Ethernet's segments and small buffers, or the kernel would hold megabytes for each."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1460)
    for option in (socket.SO_RCVBUF, socket.SO_SNDBUF):
        connection.setsockopt(socket.SOL_SOCKET, option, 16_384)


@contextmanager
def staller() -> Iterator[Staller]:
    listener = socket.socket()
    narrow(listener)
    listener.bind(("127.0.0.1", 0))
    listener.listen(socket.SOMAXCONN)
    upstream, stop = Staller(listener.getsockname()[1]), threading.Event()

    async def serve() -> None:
        server = await asyncio.start_server(upstream.serve, sock=listener, backlog=socket.SOMAXCONN)
        await asyncio.to_thread(stop.wait)
        server.close()

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield upstream
    finally:
        stop.set()
        thread.join()
