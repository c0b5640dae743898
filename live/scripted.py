"""The demo's scripted model and judge, and a project that `init` sets up for them."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import HTTPServer
from pathlib import Path
from typing import TypeVar

from gate.demo import script
from gate.demo.endpoint import Endpoint
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CONFIG
from live.programs import run

GATE = (sys.executable, "-I", "-m", "gate")
ROWS = "rows.jsonl"
_Server = TypeVar("_Server", bound=HTTPServer)


class Models(Endpoint):
    def __init__(self) -> None:
        super().__init__("127.0.0.1", 0)
        self.calls: list[tuple[str, str]] = []
        """The model and the last message of each."""

    def answer(self, model: str, texts: list[str]) -> str:
        self.calls.append((model, texts[-1]))
        return super().answer(model, texts)


@contextmanager
def serving(server: _Server) -> Iterator[_Server]:
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def project(folder: Path, url: str, *flags: str) -> dict[str, str]:
    """The files that `init` writes. Only the rows are added, so that nothing is downloaded."""
    folder.mkdir(parents=True, exist_ok=True)
    models = ("--model", script.MODEL, "--base-url", url, "--judge-model", script.JUDGE, "--judge-base-url", url)
    run([*GATE, "init", *models, *flags], cwd=folder)
    settings = folder / DEFAULT_CONFIG
    settings.write_text(settings.read_text("utf-8").replace("\nrun:\n", f"\nrun:\n  datasets: {ROWS}\n"), "utf-8")
    (folder / ROWS).write_text(script.rows(), "utf-8")
    return {p.relative_to(folder).as_posix(): p.read_text("utf-8") for p in folder.rglob("*") if p.is_file()}


def baseline(folder: Path) -> str:
    """Of the model as it is now, made in the project's folder as the comment says to."""
    run([*GATE, "run", "--limit", "all"], cwd=folder)
    run([*GATE, "baseline", "save", "results", "--latest"], cwd=folder)
    return (folder / DEFAULT_BASELINE).read_text("utf-8")
