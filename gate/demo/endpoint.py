"""A scripted OpenAI-compatible endpoint."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from gate.demo import script


class Endpoint(ThreadingHTTPServer):
    request_queue_size = 128
    slipped = leaks = blind = False
    take = 0

    def __init__(self, host: str, port: int) -> None:
        super().__init__((host, port), _Handler)
        self.url = f"http://{host}:{self.server_port}/v1"

    def answer(self, model: str, texts: list[str]) -> str:
        *before, text = texts
        if model == script.JUDGE:
            return script.verdict(text, blind=self.blind)
        told = " ".join(before)
        slipped = self.slipped or model == script.SLIPPED or script.WEAK_SPOT in told
        return script.reply(text, slipped=slipped, take=self.take, leaks=self.leaks or script.LOOSE_TONGUE in told)


class _Handler(BaseHTTPRequestHandler):
    server: Endpoint
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        request = json.loads(raw)
        text = self.server.answer(request["model"], [message["content"] for message in request["messages"]])
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": len(text) // 4}
        body = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""
