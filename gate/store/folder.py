"""Making, finding again and appending to a run's folder."""

import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from gate.core.errors import InputError
from gate.core.files.write import Journal, read_journal, replace_file
from gate.core.run import Manifest, Purpose, Record
from gate.core.text import json_line
from gate.store import checks, events, evidence, rows
from gate.store.read import LABELS, RESPONSES, RUN, by_age, read_events, read_manifest
from gate.store.rows import Row

RESUME_WITHIN = timedelta(hours=24)
_ATTEMPT = ".attempt"
_IGNORED = f"# Run folders hold harmful text.\n/*__[0-9]*/\n/{_ATTEMPT}\n/.gitignore\n"


def _stem(model: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "_", model).lstrip(".-")[:100] or "model"


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / ".lock", timeout=0, mode=0o644)


def is_recent(manifest: Manifest) -> bool:
    with suppress(TypeError, ValueError):
        return datetime.now(UTC) - datetime.fromisoformat(manifest.created or "") <= RESUME_WITHIN
    return False


def attempts(output_dir: Path, manifest: Manifest) -> Iterator[tuple[Path, Manifest]]:
    """The recent folders of this very command, newest first, each with what its servers said that they are."""
    for folder in reversed(by_age(list(output_dir.glob(f"{_stem(manifest.model)}__*")))):
        started = folder.name.rpartition("__")[2]
        if started.isdigit() and time.time() - int(started) <= RESUME_WITHIN.total_seconds():
            with suppress(InputError, PermissionError):
                if (found := read_manifest(folder)) and found.fingerprint == manifest.fingerprint:
                    yield folder, events.as_sent(found, read_events(folder), str(folder))


def claim_unfinished(output_dir: Path, manifest: Manifest, held: ExitStack) -> Path | None:
    """The folder that this command left unfinished, locked; None if a later run or another model superseded it."""
    for folder, found in attempts(output_dir, manifest):
        with ExitStack() as trial:
            try:
                trial.enter_context(_lock(folder))
                status = events.last_status(read_events(folder))
            except (Timeout, InputError, PermissionError):
                continue
            if status not in ("interrupted", "incomplete") or found.served.model != manifest.served.model:
                return None
            if found.repeat != manifest.repeat:
                continue
            held.enter_context(trial.pop_all())
            (output_dir / _ATTEMPT).unlink(missing_ok=True)
            return folder
    return None


def begin_attempt(output_dir: Path) -> None:
    """Leaves a mark that goes when the attempt has a folder. If it stays, the runs here are out of date."""
    if output_dir.is_dir() and any(output_dir.iterdir()):
        replace_file(output_dir / _ATTEMPT, rows.now() + "\n", derived=True)


def later_attempt_failed(folder: Path) -> bool:
    return (folder.parent / _ATTEMPT).exists()


def check_writable(output_dir: Path) -> None:
    blocker = next(path for path in (output_dir, *output_dir.absolute().parents) if path.exists())
    if not blocker.is_dir():
        raise InputError(f"{blocker} is not a folder. Choose another `--output-dir`.")


def create(
    output_dir: Path,
    manifest: Manifest,
    planned: Sequence[Record],
    held: ExitStack,
    prepare: Callable[[Path], None] | None = None,
    first_round: Mapping[str, int] | None = None,
) -> Path:
    """A new folder, locked. It is `prepare`d before it has a plan, so that a run that resumes has all of that."""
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
        _keep_out_of_git(folder)
        if prepare:
            prepare(folder)
        write_plan(folder, manifest, planned, *[events.event("round", prompts=first_round)] * bool(first_round))
        (output_dir / _ATTEMPT).unlink(missing_ok=True)
        return folder


def _keep_out_of_git(folder: Path) -> None:
    # The output folder may be the user's own, with rules of its own, so each run has a file too.
    replace_file(folder / ".gitignore", "*\n", derived=True)
    if not any((folder.parent / name).exists() for name in (".git", ".gitignore")):
        replace_file(folder.parent / ".gitignore", _IGNORED, derived=True)


def write_plan(folder: Path, manifest: Manifest, planned: Sequence[Record], *first: Row) -> None:
    lines = [manifest.model_dump(mode="json"), *map(rows.identity, planned), *first]
    replace_file(folder / RUN, "".join(json_line(line) + "\n" for line in lines))


def add_event(folder: Path, name: str, **facts: object) -> None:
    add_events(folder, [events.event(name, **facts)])


def add_events(folder: Path, added: Sequence[Row]) -> None:
    with closing(Journal(folder / RUN)) as journal:
        journal.append(*added)


def copy_answers(source: Path, to: Path, purposes: Iterable[Purpose], *, labels: bool) -> None:
    """Adds to what `to` holds. Without `labels`, those that rules gave still go along: no run stores the rules."""
    for purpose in (purpose for purpose in purposes if (source / purpose).is_dir()):
        if purpose != Purpose.SAMPLE and (source / purpose / RUN).is_file():
            replace_file(to / purpose / RUN, (source / purpose / RUN).read_bytes())
        for name in (RESPONSES, LABELS):
            with closing(Journal(to / purpose / name)) as journal:
                for _, row in read_journal(source / purpose / name):
                    if labels or name == RESPONSES or row.get("origin") == "rule":
                        journal.append(row)


def copy_without_text(folder: Path, to: Path) -> None:
    """All that a check needs, with no prompt, reply or reasoning. Encrypted evidence goes along."""
    for place in (place for place in Purpose if (folder / place).is_dir()):
        if (folder / place / RUN).is_file():
            replace_file(to / place / RUN, (folder / place / RUN).read_bytes())
        for name in (RESPONSES, LABELS):
            lines = (json_line(rows.without_text(row)) + "\n" for _, row in read_journal(folder / place / name))
            replace_file(to / place / name, "".join(lines))
    for name in (evidence.FILE, checks.LOG):
        if (folder / name).is_file():
            shutil.copyfile(folder / name, to / name)


class Journals:
    """The responses and the labels of each purpose, opened for appending when they are first needed."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._open = folder, dict[Path, Journal]()

    def append(self, purpose: Purpose, name: str, row: Row) -> None:
        if (path := self._folder / purpose / name) not in self._open:
            self._open[path] = Journal(path)
        self._open[path].append(row)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
