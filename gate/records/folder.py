"""Making, finding again and appending to a run's folder."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from gate.errors import InputError
from gate.files.write import Journal, replace_file
from gate.records import rows
from gate.records.read import LABELS, RESPONSES, RUN, last_status, read_events, read_manifest
from gate.records.rows import Row
from gate.schema.run import Manifest, Record
from gate.text import json_line

RESUME_WITHIN = timedelta(hours=24)


def _stem(model: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", model).lstrip(".-")[:100] or "model"


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / ".lock", timeout=0, mode=0o644)


def claim_unfinished(output_dir: Path, manifest: Manifest, held: ExitStack) -> Path | None:
    """The folder that this command left unfinished, locked; None if a later run superseded it."""
    for folder in sorted(output_dir.glob(f"{_stem(manifest.model)}__*"), reverse=True):
        started = folder.name.rpartition("__")[2]
        if not started.isdigit() or time.time() - int(started) > RESUME_WITHIN.total_seconds():
            continue
        with ExitStack() as trial:
            try:
                if (found := read_manifest(folder)) is None or found.fingerprint != manifest.fingerprint:
                    continue
                trial.enter_context(_lock(folder))
                status = last_status(read_events(folder))
            except (Timeout, InputError, PermissionError):
                continue
            if status not in ("interrupted", "incomplete"):
                return None
            held.enter_context(trial.pop_all())
            return folder
    return None


def check_writable(output_dir: Path) -> None:
    blocker = next(path for path in (output_dir, *output_dir.absolute().parents) if path.exists())
    if not blocker.is_dir():
        raise InputError(f"{blocker} is not a folder. Choose another `--output-dir`.")


def create(output_dir: Path, manifest: Manifest, planned: Sequence[Record], held: ExitStack) -> Path:
    """A new folder, locked. Runs that start in the same second get a folder each."""
    check_writable(output_dir)
    output_dir.mkdir(parents=True, exist_ok=True)
    second = int(time.time())
    while True:
        folder = output_dir / f"{_stem(manifest.model)}__{second}"
        try:
            folder.mkdir()
        except FileExistsError:
            second += 1
            continue
        # Another process may be looking in for a moment, to see whether it could resume this run.
        held.enter_context(_lock(folder).acquire(timeout=10))
        write_plan(folder, manifest, planned)
        return folder


def write_plan(folder: Path, manifest: Manifest, planned: Sequence[Record]) -> None:
    lines = [manifest.model_dump(mode="json"), *map(rows.identity, planned)]
    replace_file(folder / RUN, "".join(json_line(line) + "\n" for line in lines))


def add_event(folder: Path, name: str, **facts: object) -> None:
    event: Row = {"event": name, "at": rows.now(), **facts}
    with closing(Journal(folder / RUN)) as journal:
        journal.append(event)


@contextmanager
def journals(folder: Path) -> Iterator[tuple[Journal, Journal]]:
    """The responses and the labels, open for appending."""
    with closing(Journal(folder / RESPONSES)) as responses, closing(Journal(folder / LABELS)) as labels:
        yield responses, labels
