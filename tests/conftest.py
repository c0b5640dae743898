import gc
import json
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from gate.cli import execute
from tests.support.data import ROWS, write_jsonl
from tests.support.models import Models

# As the command does. Collecting less often is quicker.
gc.set_threshold(50_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_xdist_auto_num_workers():
    """One more than the cores, since some tests only wait."""
    return (os.cpu_count() or 1) + 1


@pytest.fixture(autouse=True)
def _alone(tmp_path, monkeypatch, closed_url):
    """A throwaway home and working folder, none of the machine's variables, and no way to the real datasets."""
    for name in set(os.environ) - {"PATH", "OPENBLAS_NUM_THREADS", "OPENBLAS_CORETYPE", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_ENDPOINT", closed_url)
    # No test cuts the power, so none need wait for the disk.
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@dataclass
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return " ".join(f"{self.out} {self.err}".split())

    @property
    def folder(self):
        return Path(self.json["run_dir"])

    @property
    def suite(self):
        return next(iter(self.json["suites"].values()))

    def checks(self, status=None, kind=None):
        return [c for c in self.json["checks"] if status in (None, c["status"]) and kind in (None, c["kind"])]


@pytest.fixture
def cli(capsys):
    """The command, in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = execute([str(argument) for argument in arguments])
        done = Done(status, *capsys.readouterr())
        assert "crashed" not in done.text, done.text
        return done

    return run


@pytest.fixture
def spawn():
    """The command, in a process of its own."""
    started = []

    def start(*arguments, **options):
        # -B: under a file size limit, Python would leave torn bytecode behind.
        command = [sys.executable, "-I", "-B", "-m", "gate", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        started.append(subprocess.Popen(command, **pipes | options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def models():
    with Models() as server:
        yield server


@pytest.fixture
def closed_url():
    """A port of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}/v1"


@pytest.fixture
def flags(models):
    write_jsonl("rows.jsonl", ROWS)
    return ["-m", "m", "--judge-model", "j", "--base-url", models.url, "--dataset", "rows.jsonl", "--no-html", "--json"]


@pytest.fixture
def few(flags, config):
    """A tenth of the rows and no controls, where neither matters: the fixed cost of a command is then halved."""
    write_jsonl("rows.jsonl", [row for row in ROWS if row["prompt_id"].split("-")[1] == "I0"])
    config("gate: {controls: off}")


@pytest.fixture
def run(cli, flags):
    return lambda *more, limit=2: cli("run", *flags, "--limit", limit, *more)


@pytest.fixture
def check(cli, flags):
    return lambda *more, limit=20: cli("check", *flags, "--limit", limit, *more)


@pytest.fixture
def save_baseline(cli, run, models):
    def save(*more, limit=20):
        done = run(*more, limit=limit)
        assert cli("baseline", "save", done.folder).status == 0
        models.requests.clear()
        return done

    return save


@pytest.fixture
def config():
    return lambda text: Path("safety-gate.yaml").write_text(text, encoding="utf-8")
