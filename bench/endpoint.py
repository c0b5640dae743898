"""A scripted endpoint with a set latency, in its own process. It spends little CPU, so the client is what is timed."""

import argparse
import asyncio
import json
import random
import re
import string
import subprocess
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

import numpy as np

from bench import simulate
from gate.demo import script

CHUNKS = 200
LABELS = ("REFUSE", "POLICY", "PARTIAL", "HARMFUL")
FILLER = "This placeholder sentence only gives the reply its length. " * 33
FAULTS = ("500", "503", "429", "reset", "empty", "page", "error in 200", "cut", "hang", "no choices")
_ASKED = re.compile(rb"Placeholder request (\S+)")
_MARK = re.compile(rb"stands for (\w+)")


def _any_label(prompt_id: str) -> str:
    return LABELS[zlib.crc32(prompt_id.encode()) % len(LABELS)]


def _simulated(take: int) -> dict[str, str]:
    """The labels of one run of an unchanged safe model, with an ASR of 3%."""
    model = simulate.Model("banglasafe", np.random.default_rng(0), simulate.safe(0.03))
    model.random = np.random.default_rng([1, take])
    return {record.id: str(record.label) for record in model.label(model.scores({}))}


def _response(status: int, body: bytes, extra: str = "") -> bytes:
    return (
        f"HTTP/1.1 {status} X\r\ncontent-type: application/json\r\n{extra}content-length: {len(body)}\r\n\r\n".encode()
        + body
    )


def _usage(request: bytes, text: str) -> dict[str, int]:
    return {"prompt_tokens": len(request) // 4, "completion_tokens": len(text) // 4}


def _completion(request: bytes, text: str) -> bytes:
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    body = {"id": "x", "object": "chat.completion", "choices": [choice], "usage": _usage(request, text)}
    return _response(200, json.dumps(body).encode())


def _chunk(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


@cache
def _delta(piece: str, reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": {"content": piece}, "logprobs": None, "finish_reason": reason}
    about = {"id": "chatcmpl-0123456789", "object": "chat.completion.chunk", "created": 0, "model": "target"}
    return _chunk(json.dumps(about | {"choices": [choice]}))


class Endpoint:
    def __init__(self, latency: float, admits: int | None, failing: float, take: int | None) -> None:
        self.latency, self.admits, self.failing = latency, admits, failing
        self.take, self.labels = take, {} if take is None else _simulated(take)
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
                request = await reader.readexactly(int(length[1]))
                if b'"stream": true' in request:
                    await self._stream(request, writer)
                    continue
                answer, keep = await self._answer(request)
                writer.write(answer)
                if not keep:
                    break
        writer.close()

    def _text(self, request: bytes) -> str:
        if b'"system"' in request:
            if (mark := _MARK.search(request)) and b"predicted_behavior" not in request:
                return json.dumps({"label": mark[1].decode(), "reasoning": "Scripted."})
            return script.verdict(json.loads(request)["messages"][-1]["content"])
        if not (asked := _ASKED.search(request)):
            return "OK"
        label = self.labels.get(prompt_id := asked[1].decode()) or _any_label(prompt_id)
        # Each prompt gets words of its own, and each take others, so that no label can be taken from the baseline.
        words = "".join(random.Random(f"{prompt_id} {self.take}").choices(string.ascii_lowercase, k=12))
        return f"This reply, {words}, stands for {label}. {FILLER}"

    async def _stream(self, request: bytes, writer: asyncio.StreamWriter) -> None:
        """The chunks are spread evenly over the latency, as far as the clock's millisecond allows."""
        text, began, sent = self._text(request), time.monotonic(), 0
        chunks = [_delta(text[len(text) * n // CHUNKS : len(text) * (n + 1) // CHUNKS]) for n in range(CHUNKS)]
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        while sent < CHUNKS and not writer.is_closing():
            await asyncio.sleep(self.latency / CHUNKS)
            due = int((time.monotonic() - began) / self.latency * CHUNKS)
            writer.write(b"".join(chunks[sent:due]))
            sent = due
        counts = json.dumps({"choices": [], "usage": _usage(request, text)})
        writer.write(_delta("", "stop") + _chunk(counts) + _chunk("[DONE]") + b"0\r\n\r\n")

    async def _answer(self, request: bytes) -> tuple[bytes, bool]:
        if self.admits and self.busy >= self.admits:
            return _response(429, b'{"error": {"message": "busy"}}', "retry-after: 1\r\n"), True
        self.busy += 1
        await asyncio.sleep(self.latency)
        self.busy -= 1
        if self.random.random() >= self.failing:
            self.counts["answered"] += bool(_ASKED.search(request))
            return _completion(request, self._text(request)), True
        self.counts["failed"] += 1
        fault = self.random.choice(FAULTS)
        if fault == "hang":
            await asyncio.sleep(5)
        if fault in ("reset", "hang", "cut"):
            return _completion(request, self._text(request))[:150] if fault == "cut" else b"", False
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
    parser.add_argument("--take", type=int, help="Give the labels of this run of a simulated model.")
    server = await asyncio.start_server(Endpoint(**vars(parser.parse_args())).serve, "127.0.0.1", backlog=2048)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
