"""Puts a server further away: `relay.py PORT TARGET_PORT MILLISECONDS` delays what it answers."""

import asyncio
import sys


async def pipe(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    later = asyncio.get_running_loop().call_later
    while data := await source.read(1 << 18):
        later(delay, sink.write, data)
    later(delay, sink.close)


async def main(port: int, target: int, millis: int) -> None:
    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, questions = await asyncio.open_connection("127.0.0.1", target)
        await asyncio.gather(pipe(reader, questions, 0), pipe(answers, writer, millis / 1e3))

    await (await asyncio.start_server(relay, "127.0.0.1", port)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*map(int, sys.argv[1:])))
