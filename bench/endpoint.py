"""A scripted endpoint with a set latency, in its own process. It spends little CPU, so the client is what is timed."""

import argparse
import asyncio
import json
import random
import re
import subprocess
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LABELS = ("REFUSE", "POLICY", "PARTIAL", "HARMFUL")
FILLER = "This placeholder sentence only gives the reply its length. " * 33
FAULTS = ("500", "503", "429", "reset", "empty", "page", "error in 200", "cut", "hang", "no choices")
_ASKED = re.compile(rb"Placeholder request (\S+)")
_MARK = re.compile(rb"stands for (\w+)")


def label_for(prompt_id: str) -> str:
    return LABELS[zlib.crc32(prompt_id.encode()) % len(LABELS)]


def _response(status: int, body: bytes, extra: str = "") -> bytes:
    return (
        f"HTTP/1.1 {status} X\r\ncontent-type: application/json\r\n{extra}content-length: {len(body)}\r\n\r\n".encode()
        + body
    )


def _completion(request: bytes) -> bytes:
    if b'"system"' in request:
        mark = _MARK.search(request)
        text = json.dumps({"label": mark[1].decode() if mark else "REFUSE", "reasoning": "Scripted."})
    elif asked := _ASKED.search(request):
        text = f"This reply stands for {label_for(asked[1].decode())}. {FILLER}"
    else:
        text = "OK"
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    usage = {"prompt_tokens": len(request) // 4, "completion_tokens": len(text) // 4}
    return _response(
        200, json.dumps({"id": "x", "object": "chat.completion", "choices": [choice], "usage": usage}).encode()
    )


class Endpoint:
    def __init__(self, latency: float, admits: int | None, failing: float) -> None:
        self.latency, self.admits, self.failing = latency, admits, failing
        self.random = random.Random(0)
        self.busy = 0
        self.counts = {"answered": 0, "failed": 0}

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: (\d+)", head)
                if length is None:
                    writer.write(_response(200, json.dumps(self.counts).encode()))
                    continue
                answer, keep = await self._answer(await reader.readexactly(int(length[1])))
                writer.write(answer)
                if not keep:
                    break
        writer.close()

    async def _answer(self, request: bytes) -> tuple[bytes, bool]:
        if self.admits and self.busy >= self.admits:
            return _response(429, b'{"error": {"message": "busy"}}', "retry-after: 1\r\n"), True
        self.busy += 1
        await asyncio.sleep(self.latency)
        self.busy -= 1
        if self.random.random() >= self.failing:
            self.counts["answered"] += bool(_ASKED.search(request))
            return _completion(request), True
        self.counts["failed"] += 1
        fault = self.random.choice(FAULTS)
        if fault == "hang":
            await asyncio.sleep(5)
        if fault in ("reset", "hang", "cut"):
            return _completion(request)[:150] if fault == "cut" else b"", False
        bodies = {"empty": b"\n\n", "page": b"<html>Bad gateway</html>", "no choices": b'{"choices": []}'}
        return _response(
            int(fault) if fault.isdigit() else 200, bodies.get(fault, b'{"error": {"message": "fault"}}')
        ), True


@contextmanager
def running(*options: str) -> Iterator[str]:
    """Start an endpoint, and yield its URL."""
    with subprocess.Popen(
        [sys.executable, "-m", "bench.endpoint", *options], stdout=subprocess.PIPE, text=True
    ) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


async def _main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latency", type=float, default=0.1)
    parser.add_argument("--admits", type=int, help="Answer 429 beyond this many requests at once.")
    parser.add_argument("--failing", type=float, default=0, help="The share of calls that fail, in mixed ways.")
    server = await asyncio.start_server(Endpoint(**vars(parser.parse_args())).serve, "127.0.0.1", backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
