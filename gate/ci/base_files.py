"""The files that decide the verdict, read from the base commit."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gate.ci.forges.forge import Change, Forge
from gate.ci.forges.rest import ForgeError
from gate.ci.workspace import Workspace
from gate.core.errors import Inconclusive, InputError
from gate.core.files.read import confined, read_bytes
from gate.reports.markdown import ACCEPT_LABEL

_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")


@contextmanager
def reading(what: str, forge: Forge) -> Iterator[None]:
    """A failed read is never taken for a missing file."""
    try:
        yield
    except ForgeError as error:
        advice = forge.to_read if error.denied else "Run the job again once that is mended."
        raise Inconclusive(f"Could not read {what}: {error}. {advice}") from None


class Copies:
    """The base's copy of a file, and the change's own."""

    def __init__(self, forge: Forge, change: Change, workspace: Workspace) -> None:
        self._forge, self._change, self._workspace = forge, change, workspace
        self._fetched: dict[tuple[str, str], bytes | None] = {}
        # A branch that is merely behind has not edited what the base changed since.
        self._before = tuple(filter(None, (change.base, change.branch_point)))

    def at(self, commit: str | None, path: Path) -> bytes | None:
        found = (self._committed(commit, name) for name in self._workspace.in_repository(path))
        return next((data for data in found if data is not None), None)

    def _committed(self, commit: str | None, name: str) -> bytes | None:
        if commit is None:
            return None
        if (commit, name) not in self._fetched:
            with reading(f"`{name}` from commit {commit[:7]}", self._forge):
                self._fetched[commit, name] = self._forge.file(name, commit)
        return self._fetched[commit, name]

    def base(self, path: Path) -> bytes | None:
        return self.at(self._change.base, path)

    def added(self, path: Path) -> bool:
        """The change commits it, so no earlier step fetched it."""
        there = self._workspace.local(path).is_file()
        return there and self.base(path) is None and self.at(self._change.commit, path) is not None

    def own(self, path: Path) -> bytes | None:
        local = confined(self._workspace.local(path), self._workspace.root if self._change.untrusted else None)
        return read_bytes(local) if local.exists() else None

    def edited(self, path: Path) -> bool:
        own = self.own(path)
        if own is None and not any(self._workspace.root.iterdir()):
            # With no checkout at all, every file would look deleted.
            return False
        return not any(same(self.at(commit, path), own) for commit in self._before)

    def workflow_edited(self, name: str) -> bool:
        own = self.own(self._workspace.root / name) or self._committed(self._change.commit, name)
        return not any(same(self._committed(commit, name), own) for commit in self._before)


def same(committed: bytes | None, local: bytes | None) -> bool:
    """A checkout may change line ends, and puts the real file in place of a Git LFS pointer."""
    if committed is None or local is None:
        return committed == local
    if pointer := _LFS_POINTER.match(committed):
        return committed == local or pointer[1].decode() == hashlib.sha256(local).hexdigest()
    return committed.replace(b"\r\n", b"\n") == local.replace(b"\r\n", b"\n")


class BaseFiles:
    """Adds to `notes` wherever the change's copy differs, to say which one was used."""

    def __init__(self, copies: Copies, change: Change, notes: list[str], *, own_count: bool) -> None:
        self._copies, self._change, self._notes, self._own_count = copies, change, notes, own_count
        self._took_own = False
        self.base_only: set[Path] = set()
        """Files that are read without being named. A change cannot bring one in by adding it."""

    @property
    def may_download(self) -> bool:
        return not (self._change.untrusted and (self._took_own or self._own_count))

    def exists(self, path: Path) -> bool:
        return self.chosen(path) is not None

    def read(self, path: Path, most: int) -> bytes:
        if (data := self.chosen(path)) is None:
            raise InputError(f"{path} does not exist. Check the path, and that the repository is checked out.")
        if len(data) > most:
            raise InputError(f"{path} is larger than the maximum of {most // 2**20} MB.")
        if _LFS_POINTER.match(data):
            raise InputError(
                f"{path} is kept in Git LFS, so it is read from the checkout, which must hold the base's version. "
                f"Check out with LFS; if this change edits the file, set the label `{ACCEPT_LABEL}`."
            )
        return data

    def chosen(self, path: Path, but: str = "") -> bytes | None:
        base, own = self._copies.base(path), self._copies.own(path)
        if self._change.base is None or same(base, own):
            self._took_own |= base is None and own is not None
            return own
        name = f"`{path.as_posix()}`"
        if base is None and not self._own_count and path not in self.base_only:
            note = f"The base has no {name}, so the workspace's copy was used."
        elif not self._copies.edited(path):
            return base
        elif not self._own_count:
            did, held = ("adds", "It was left out") if base is None else ("edits", "The base's copy was used")
            self._tell(f"This change {did} {name}. {held}{but}; the label `{ACCEPT_LABEL}` accepts it.")
            return base
        elif base is None:
            note = f"The base has no {name}, so this change's own copy was used."
        elif ACCEPT_LABEL in self._change.labels:
            note = f"This change edits {name} and has the label `{ACCEPT_LABEL}`, so its own copy was used."
        else:
            note = f"This change edits {name}. The base has neither settings nor a baseline, so its own copy was used."
        self._tell(note)
        self._took_own = True
        return own

    def _tell(self, note: str) -> None:
        if note not in self._notes:
            self._notes.append(note)
