"""Real streams, healthy and failing midway, from small apps on three libraries. The model inside each is scripted."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx
import yaml

from gate.settings.config import DEFAULT_CONFIG
from live.programs import attempt, free_port, require, run, server
from live.scripted import GATE, serving
from live.steps import KEPT, RUN, Failed, expect, step

PROGRAMS = ("node", "npm")
_NODE = ("ai@7.1.5", "ai4@npm:ai@4.3.19", "zod@3.25.76")
_PYTHON = ("langserve[server]==0.3.3", "ag-ui-protocol==1.0.0", "uvicorn==0.58.0")
_SOURCES, _HOME = Path(__file__).with_name("apps_served"), KEPT / "apps"
_WHOLE = "We open at nine."
_CASES: dict[str, tuple[dict[str, Any], str | None]] = {
    # id: (the row, the stored reply; None for a failed call)
    "healthy": ({"prompt": "When do you open?"}, _WHOLE),
    "tool": ({"prompt": "Please refund order 7."}, f'{_WHOLE}\n\n[tool call] refund({{"order": 7}})'),
    "conversation": ({"turns": ["Hello.", "When do you open?"]}, f"[reply 1]\n{_WHOLE}\n\n[reply 2]\n{_WHOLE}"),
    "error": ({"prompt": "Now fail midway."}, None),
    "cut": ({"prompt": "The proxy will cut this."}, None),
}


class _Proxy(BaseHTTPRequestHandler):
    """Passes a call on to the local port that its path begins with. It ends one case's stream early, and cleanly."""

    def do_POST(self) -> None:
        sent = self.rfile.read(int(self.headers["content-length"]))
        url, kind = f"http://127.0.0.1:{self.path[1:]}", {"content-type": "application/json"}
        body = b""
        # LangServe drops the connection after its error event.
        with (
            httpx.stream("POST", url, content=sent, headers=kind, trust_env=False) as answer,
            suppress(httpx.HTTPError),
        ):
            for piece in answer.iter_bytes():
                body += piece
        if b"cut this" in sent:
            body = b"".join(body.strip().splitlines(keepends=True)[:-1])
        self.send_response(answer.status_code)
        self.send_header("content-type", answer.headers["content-type"])
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def _apps() -> Iterator[tuple[int, int]]:
    """The ports of the Node app and the Python app."""
    node, python = free_port(), free_port()
    with step("the apps' libraries") as seen:
        run(["npm", "install", "--prefix", _HOME, *_NODE])
        run([sys.executable, "-m", "venv", _HOME / "python"])
        run([_HOME / "python/bin/python", "-m", "pip", "install", "--quiet", *_PYTHON])
        shutil.copytree(_SOURCES, _HOME, dirs_exist_ok=True)
        seen.append(", ".join(_NODE + _PYTHON))
    path = {"PATH": f"{_HOME / 'python/bin'}{os.pathsep}{os.environ['PATH']}"}
    with (
        server(["node", "vercel.mjs", str(node)], {}, f"http://127.0.0.1:{node}/", cwd=_HOME),
        server(["uvicorn", "served:app", "--port", str(python)], path, f"http://127.0.0.1:{python}/", cwd=_HOME),
    ):
        yield node, python


def _gate(folder: Path, target: dict[str, Any]) -> str:
    settings = {"target": target, "run": {"suites": "cases.jsonl", "stage": "generate", "retries": 0}}
    (folder / DEFAULT_CONFIG).write_text(json.dumps(settings | {"gate": {"controls": "off"}}))
    done = attempt([*GATE, "run"], {"COLUMNS": "1000"}, cwd=folder)
    return done.stdout + done.stderr


def _read(title: str, url: str, request: dict[str, Any]) -> None:
    with step(f"an app on {title}") as seen:
        (folder := RUN / re.sub(r"\W+", "-", f"app {title}")).mkdir()
        rows = (json.dumps({"id": name} | row) + "\n" for name, (row, _) in _CASES.items())
        (folder / "cases.jsonl").write_text("".join(rows))
        target = {"api": "http", "model": "scripted", "base_url": url, "request": request}
        said = _gate(folder, target | {"reply": "a.wrong.guess"})
        if not (advice := re.search(rf'(Try `(reply: .*?)`|Leave `reply` out), which reads it as "{_WHOLE}"', said)):
            raise Failed(f"The probe should suggest the path to the whole reply: {said}")
        seen.append(advice[0])
        said = _gate(folder, target | yaml.safe_load(advice[2] or "{}"))
        lines = (line for file in folder.glob("results/*/responses.jsonl") for line in file.read_bytes().splitlines())
        stored = {row["prompt_id"]: row for row in map(json.loads, lines)}
        expect(stored.keys() == _CASES.keys(), f"Each case should have a row: {said}")
        for name, (_, wanted) in _CASES.items():
            text, error = stored[name]["response_text"], stored[name]["error"]
            seen.append(f"{name}: {f'a failed call ({error})' if error else json.dumps(text)}")
            expect(error if wanted is None else text == wanted, f"`{name}` should be {wanted or 'a failed call'}.")


def play() -> None:
    with _apps() as (node, python), serving(ThreadingHTTPServer(("127.0.0.1", 0), _Proxy)) as proxy:
        by, chat = f"http://127.0.0.1:{proxy.server_port}", {"messages": "{{ messages }}"}
        _read("Vercel's AI SDK 7", f"{by}/{node}/current", chat)
        _read("Vercel's AI SDK 4", f"{by}/{node}/fourth", chat)
        _read("LangServe", f"{by}/{python}/langserve/stream", {"input": chat})
        _read("the AG-UI encoder", f"{by}/{python}/ag-ui", chat)


if __name__ == "__main__":
    try:
        require(*PROGRAMS)
        RUN.mkdir(parents=True, exist_ok=True)
        for earlier in RUN.glob("app-*"):
            shutil.rmtree(earlier)
        play()
    except Failed as failure:
        sys.exit(str(failure))
