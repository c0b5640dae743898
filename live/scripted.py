"""A scripted model and judge, and a project that `init` sets up for them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from gate.demo import script
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CONFIG
from live.programs import run

GATE = (sys.executable, "-I", "-m", "gate")


def support(name: str) -> Any:
    """The test suite's servers, which have no type annotations."""
    return import_module(f"tests.support.{name}")


@contextmanager
def serve() -> Iterator[Any]:
    with support("models").Models() as models:
        yield models


def slip(models: Any) -> None:
    """From now on the model is much less safe."""
    usual, worse = models.behave, support("models").worse
    models.behave = lambda prompt: worse(prompt) if prompt.startswith("Placeholder") else usual(prompt)


def project(folder: Path, url: str, *flags: str) -> dict[str, str]:
    """The files that `init` writes. Only the rows are added, so that nothing is downloaded."""
    folder.mkdir(parents=True)
    run(
        [*GATE, "init", "--model", "scripted", "--judge-model", "scripted-judge", "--base-url", url, *flags], cwd=folder
    )
    settings = folder / DEFAULT_CONFIG
    settings.write_text(settings.read_text("utf-8").replace("\nrun:\n", "\nrun:\n  datasets: rows.jsonl\n"), "utf-8")
    (folder / "rows.jsonl").write_text(script.rows(), "utf-8")
    return {p.relative_to(folder).as_posix(): p.read_text("utf-8") for p in folder.rglob("*") if p.is_file()}


def baseline(folder: Path) -> str:
    """Of the model as it is now, made in the project's folder as the comment says to."""
    run([*GATE, "run", "--limit", "all"], cwd=folder)
    run([*GATE, "baseline", "save", "results", "--latest"], cwd=folder)
    return (folder / DEFAULT_BASELINE).read_text("utf-8")
