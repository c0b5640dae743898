"""A stand-in for GitLab's API, with one merge request, over a real git repository."""

import json
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

PROJECT, NUMBER, ACCESS_TOKEN = 42, 7, "access-token"


class GitLab(ThreadingHTTPServer):
    def __init__(self, repository: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin, self._repository = f"http://127.0.0.1:{self.server_port}", repository
        self.labels: list[str] = []
        self.notes: list[str] = []

    def _git(self, *arguments: str) -> bytes | None:
        done = subprocess.run(["git", *arguments], cwd=self._repository, capture_output=True, check=False)
        return None if done.returncode else done.stdout

    def answer(self, method: str, url: str, body: bytes, *, member: bool) -> tuple[int, object]:
        """Without the access token, a job may only read the repository and the merge request."""
        parts = urlsplit(url)
        match [*map(unquote, parts.path.removeprefix("/api/v4/").removeprefix(f"projects/{PROJECT}/").split("/"))]:
            case ["repository", "commits", name]:
                return 200, {"id": (self._git("rev-parse", name) or b"").decode().strip()}
            case ["repository", "files", name, "raw"]:
                data = self._git("show", f"{parse_qs(parts.query)['ref'][0]}:{name}")
                return (404, {"message": "404 File Not Found"}) if data is None else (200, data)
            case ["merge_requests", _]:
                return 200, {"target_branch": "main", "labels": self.labels}
            case ["user"] if member:
                return 200, {"id": 1}
            case ["merge_requests", _, "resource_label_events"] if member:
                return 200, [{"id": number, "label": {"name": name}} for number, name in enumerate(self.labels)]
            case ["merge_requests", _, "notes"] if member and method == "GET":
                return 200, [
                    {"id": number, "body": text, "author": {"id": 1}} for number, text in enumerate(self.notes)
                ]
            case ["merge_requests", _, "notes", *edited] if member:
                place = int(edited[0]) if edited else len(self.notes)
                self.notes[place : place + 1] = [json.loads(body)["body"]]
                return 200, {}
        return 401, {"message": "401 Unauthorized"}


class _Handler(BaseHTTPRequestHandler):
    server: GitLab

    def do_GET(self) -> None:
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        member = self.headers.get("private-token") == ACCESS_TOKEN
        status, answer = self.server.answer(self.command, self.path, sent, member=member)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""
