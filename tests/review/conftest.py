import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyrage
import pytest

from gate.review.actions import Review
from gate.review.filters import Filters
from gate.review.reading import Reading
from gate.review.server import Server
from gate.settings.merge import load_settings
from gate.store.evidence import StoredRun
from tests.review.browser import chromium  # noqa: F401
from tests.review.runs import BASELINE, CHANGES, write_run


@pytest.fixture(scope="session")
def _baselines():
    return {}


@pytest.fixture
def red(cli, _baselines):
    """`new`, which fails against the baseline of `old`."""
    old = write_run("old")
    if not _baselines:
        assert cli("baseline", "save", old).status == 0
        _baselines[old] = BASELINE.read_bytes()
    BASELINE.write_bytes(_baselines[old])
    return write_run("new", CHANGES)


@pytest.fixture
def key():
    """The public half. The private one is in key.txt."""
    identity = pyrage.x25519.Identity.generate()
    Path("key.txt").write_text(f"# public key: {identity.to_public()}\n{identity}\n")
    return str(identity.to_public())


@pytest.fixture
def private(tmp_path, monkeypatch):
    """Lists the folders in which evidence is unpacked."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return lambda: [path for path in folder.iterdir() if path.is_dir()]


@pytest.fixture
def serve():
    """Starts a review in this process, and gives its address."""
    servers = []

    def start(run, against=None, translate=None, **filters):
        reading = Reading(StoredRun(Path(run)), load_settings({}, {}), named=False, against=against and Path(against))
        # Playwright keeps an event loop running in this thread, and a translator needs its own.
        with ThreadPoolExecutor(1) as pool:
            servers.append(Server(pool.submit(Review, reading, Filters(**filters), "tester", translate).result(), 0))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return servers[-1].url

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
