"""A mock engine that batches its streams, and whose speed and power follow a simulated GPU's clock.

Usage: clocked_engine.py PORT LOAD_SECONDS. It needs `simgpu` on PATH.
"""

import asyncio
import json
import random
import subprocess
import sys
import time
from dataclasses import dataclass, field

TOP_MHZ = 1410
NOISE = 0.01  # of the power: once for each start, and once for each load


def step_seconds(mhz: float, batch: int) -> float:
    """A step gives each stream a token. Its part that waits for memory ignores the clock."""
    return 0.008 * (0.55 + 0.45 * TOP_MHZ / mhz) * (1 + 0.02 * batch)


def watts(mhz: float, batch: int) -> float:
    return 90 + 260 * (mhz / TOP_MHZ) ** 3 * (0.6 + 0.0125 * batch)


def simgpu(*words: object) -> str:
    return subprocess.run(["simgpu", *map(str, words)], check=True, capture_output=True, text=True).stdout


def event(data: object) -> bytes:
    return chunk(f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode())


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


TOKEN = event({"choices": [{"index": 0, "text": "x", "delta": {"content": "x"}}]})


@dataclass
class Stream:
    writer: asyncio.StreamWriter
    left: int
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Engine:
    def __init__(self) -> None:
        self.streams: list[Stream] = []
        self.wanted = asyncio.Event()
        self.luck = random.gauss(1, NOISE)

    async def decode(self) -> None:
        while True:
            await self.wanted.wait()
            await self.serve_load()
            simgpu("set", 0, "load_watts", 0)

    async def serve_load(self) -> None:
        """Steps until no request has come for two steps."""
        mhz = float(simgpu("get", 0, "clock_mhz")) or TOP_MHZ
        luck, peak, idle, due = self.luck * random.gauss(1, NOISE), 0, 0, time.monotonic()
        while idle < 2:
            if len(self.streams) > peak:
                peak = len(self.streams)
                simgpu("set", 0, "load_watts", watts(mhz, peak) * luck)
            due += step_seconds(mhz, peak)
            await asyncio.sleep(due - time.monotonic())
            idle = 0 if self.streams else idle + 1
            for stream in self.streams:
                stream.left = 0 if stream.writer.is_closing() else stream.left - 1
                stream.writer.write(TOKEN)
                if stream.left == 0:
                    stream.ended.set()
            self.streams = [stream for stream in self.streams if stream.left > 0]
        self.wanted.clear()

    async def answer(self, writer: asyncio.StreamWriter, tokens: int) -> None:
        writer.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        stream = Stream(writer, tokens)
        self.streams.append(stream)
        self.wanted.set()
        await stream.ended.wait()
        usage = {"prompt_tokens": 10, "completion_tokens": tokens}
        last = {"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}], "usage": usage}
        writer.write(event(last) + event("[DONE]") + chunk(b""))

    async def connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while first := await reader.readline():
            length = 0
            while (line := await reader.readline()).strip():
                name, _, value = line.partition(b":")
                length = int(value) if name.lower() == b"content-length" else length
            body = await reader.readexactly(length)
            if b"completions" in first:
                await self.answer(writer, json.loads(body)["max_tokens"])
            else:
                status = b"200 OK" if b"/models" in first else b"404 Not Found"
                page = b'{"data": [{"id": "mock"}]}'
                writer.write(b"HTTP/1.1 %s\r\nContent-Length: %d\r\n\r\n%s" % (status, len(page), page))
        writer.close()


async def main(port: int, load_seconds: float) -> None:
    await asyncio.sleep(load_seconds)
    engine = Engine()
    async with await asyncio.start_server(engine.connect, "127.0.0.1", port):
        await engine.decode()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), float(sys.argv[2])))
