"""Serves the page and its data on loopback, to the one browser that has the address."""

import json
import secrets
import socketserver
import sys
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs

from gate.core import console
from gate.core.errors import InputError, explain
from gate.core.files.read import parse_json
from gate.core.text import plural
from gate.core.validation import validate
from gate.review.actions import Document, Review, Ruled
from gate.review.filters import FACETS, Filters

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in (Path(__file__).parent / "page").iterdir() if path.suffix in _TYPES}
_MAX_BODY_BYTES = 16_384
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server(socketserver.ThreadingTCPServer):
    """Not http.server's own, which looks up the machine's name as it starts."""

    daemon_threads = True
    allow_reuse_address = sys.platform != "win32"  # There it would let another program share the port.
    request_queue_size = 32

    def __init__(self, review: Review, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"Port {port} cannot be used: {error.strerror}. Choose another `--port`.") from None
        self.review, self.token = review, secrets.token_urlsafe(24)
        self.hosts = tuple(f"{name}:{self.server_address[1]}" for name in ("127.0.0.1", "localhost"))
        self.url = f"http://{self.hosts[0]}/{self.token}/"


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line holds the token, and what was searched for."""

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token, slash, name = path[1:].partition("/")
        if not (slash and self._is_allowed(token)):
            self._send_json(HTTPStatus.FORBIDDEN, {"error": "Open the address that `safety-gate review` printed."})
        elif self.command == "GET" and (file := _FILES.get(name or "index.html")):
            self._send(HTTPStatus.OK, _TYPES[file.suffix], file.read_bytes())
        else:
            self._send_json(*self._answer(name, parse_qs(query)))

    do_POST = do_GET

    def _is_allowed(self, token: str) -> bool:
        """`Host` stops a site whose name points here, and `Origin` one that posts here."""
        host, origin = self.headers.get("Host"), self.headers.get("Origin")
        same_origin = origin == f"http://{host}" or (origin is None and self.command == "GET")
        known = secrets.compare_digest(token.encode(), self.server.token.encode())
        return known and host in self.server.hosts and same_origin

    def _answer(self, name: str, query: dict[str, list[str]]) -> tuple[HTTPStatus, Document]:
        try:
            found = self._route(name, query)
        except Exception as raised:
            console.debug_trace(raised)
            status = HTTPStatus.BAD_REQUEST if isinstance(raised, InputError) else HTTPStatus.INTERNAL_SERVER_ERROR
            return status, {"error": str(explain(raised))}
        return (HTTPStatus.NOT_FOUND, {"error": "There is no such page."}) if found is None else (HTTPStatus.OK, found)

    def _route(self, name: str, query: dict[str, list[str]]) -> Document | None:
        review, one = self.server.review, {key: values[0] for key, values in query.items()}
        match self.command, name:
            case "GET", "about":
                return review.about()
            case "GET", "verdict":
                return review.verdict()
            case "GET", "list":
                facets = {facet: tuple(query.get(facet, ())) for facet in FACETS}
                filters = Filters(**facets, search=one.get("search", ""))
                return review.find(filters, one.get("scope", "all"), _number(one.get("through", "0")))
            case "GET", "instance":
                return review.instance(_number(one.get("number", "")), one.get("search", ""))
            case "POST", "translation":
                return review.translate(_number(one.get("number", "")))
            case "POST", "ruling":
                return review.rule(self._body())
        return None

    def _body(self) -> Ruled:
        if (size := _number(self.headers.get("Content-Length", ""))) > _MAX_BODY_BYTES:
            raise InputError("The request is too large.")
        text = self.rfile.read(size).decode(errors="replace")
        return validate(Ruled, parse_json(text, "The request"), "The request")

    def _send_json(self, status: HTTPStatus, document: Document) -> None:
        self._send(status, "application/json", json.dumps(document).encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for name, value in {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body), **_HEADERS}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


def _number(written: str) -> int:
    if not (written.isascii() and written.isdigit() and len(written) < 10):
        raise InputError("The request lacks a number.")
    return int(written)


def serve(review: Review, port: int, browse: bool | None) -> None:
    """Until Ctrl-C, which is how a review ends."""
    with Server(review, port) as server, suppress(KeyboardInterrupt):
        console.show(server.url)
        console.say("The review is at that address, on this machine only. Press Ctrl-C when you are done.")
        if sys.stdout.isatty() if browse is None else browse:
            import webbrowser

            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.serve_forever()
    if review.ruled:
        console.say(f"\nYou ruled on {plural(len(review.ruled), 'label')}. Commit {review.file}.")
