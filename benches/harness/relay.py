"""Puts servers further away: `relay.py MILLISECONDS PORT:TARGET_PORT...` delays what they answer.

Where an answer names a target's port, as a Sentinel's or a Cluster's does, it gets the relay's.
"""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


async def pipe(source: Reader, sink: Writer, delay: float, edit: Callable[[bytes], bytes]) -> None:
    later = asyncio.get_running_loop().call_later
    with suppress(OSError):
        while data := await source.read(1 << 18):
            later(delay, sink.write, edit(data))
    later(delay, sink.close)


async def main(millis: int, ports: dict[int, int]) -> None:
    def readdress(answer: bytes) -> bytes:
        for port, target in ports.items():
            answer = answer.replace(b"%d\r\n" % target, b"%d\r\n" % port)
        return answer

    async def relay(target: int, reader: Reader, writer: Writer) -> None:
        try:
            answers, questions = await asyncio.open_connection("127.0.0.1", target)
        except OSError:
            writer.close()
            return
        back = pipe(answers, writer, millis / 1e3, readdress)
        await asyncio.gather(pipe(reader, questions, 0, bytes), back)

    servers = [
        await asyncio.start_server(partial(relay, target), "127.0.0.1", port)
        for port, target in ports.items()
    ]
    await asyncio.gather(*(server.serve_forever() for server in servers))


if __name__ == "__main__":
    pairs = (pair.split(":") for pair in sys.argv[2:])
    asyncio.run(main(int(sys.argv[1]), {int(port): int(target) for port, target in pairs}))
