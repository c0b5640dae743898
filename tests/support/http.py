"""A real loopback HTTP server around a function."""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes

    @cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))


@dataclass
class Response:
    status: int = 200
    body: object = b""
    """Bytes, JSON data, or a function that writes to the socket itself."""
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        with suppress(OSError):
            super().handle()

    def _serve(self):
        length = int(self.headers.get("content-length", 0))
        if len(body := self.rfile.read(length)) < length:
            return
        request = Request(self.command, self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.requests.append(request)
        response = self.server.handle(request)
        if callable(response.body):
            self.close_connection = True
            response.body(self.connection)
            return
        body = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        self.send_response(response.status)
        for name, value in {"content-length": len(body), **response.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_CONNECT = do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512
    block_on_close = False

    def __init__(self, handle=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if handle:
            self.handle = handle
        if tls:
            # Each connection's own thread shakes hands: in `accept`, one silent client would stop the server.
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.requests = []
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self._open, self._thread = True, threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def _serve(self):
        while self._open:
            self.handle_request()

    def __exit__(self, *_):
        # A last connection wakes it. `shutdown` would wait for a poll, in each of two thousand tests.
        self._open = False
        with suppress(OSError):
            socket.create_connection(self.server_address).close()
        self._thread.join()
        self.server_close()
