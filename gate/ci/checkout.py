"""The job's files, where each lies in the repository, and the base's copy of it."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from gate.ci.forges.forge import Change, Forge
from gate.ci.forges.rest import ForgeError
from gate.ci.trust import Copies
from gate.core.errors import Inconclusive
from gate.core.files.read import confined, read_bytes

_DEPTHS = ("*", "*/*", "*/*/*")
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")


@contextmanager
def reading(what: str, forge: Forge) -> Iterator[None]:
    """A failed read is never taken for a missing file."""
    try:
        yield
    except ForgeError as error:
        advice = forge.to_read if error.denied else "Run the job again once that is mended."
        raise Inconclusive(f"Could not read {what}: {error}. {advice}") from None


class Workspace:
    """If the repository is checked out into a subfolder, a path may start at either of the two."""

    may_download = False

    def __init__(self, root: Path, repositories: Sequence[str] = ()) -> None:
        self.root, self._as_given, self._repositories = root.resolve(), root.absolute(), repositories
        below = () if self._is_checkout(self.root) else (git for d in _DEPTHS for git in self.root.glob(f"{d}/.git"))
        self._subfolder = next((git.parent for git in below if self._is_checkout(git.parent)), None)

    def _is_checkout(self, folder: Path) -> bool:
        """Of this repository, and not of another that the job also needs. No commit can hold a `.git`."""
        if not (folder / ".git").is_dir():
            return False
        settings = folder / ".git" / "config"
        remotes = (
            re.findall(r"(?m)^\s*url = (\S+)", settings.read_text("utf-8", "replace")) if settings.exists() else []
        )
        names = tuple(f"{mark}{name}".lower() for name in self._repositories for mark in "/:")
        return not (remotes and names) or any(
            url.lower().rstrip("/").removesuffix(".git").endswith(names) for url in remotes
        )

    def local(self, path: Path) -> Path:
        if self._subfolder is None or os.path.lexists(path) or not (self._subfolder / path).exists():
            return path
        return self._subfolder / path

    def in_repository(self, path: Path) -> list[str]:
        """The names that the repository may have for this file, likeliest first. None if it lies outside."""
        # As written comes first, since a change can turn any folder into a link.
        written = Path(os.path.abspath(path))  # noqa: PTH100
        if written.is_relative_to(self._as_given):
            written = self.root / written.relative_to(self._as_given)
        places = (place for place in (written, self.local(path).resolve()) if self.root in place.parents)
        return list(dict.fromkeys(name for place in places for name in self._names(place)))

    def _names(self, place: Path) -> list[str]:
        above = [folder for folder in place.parents if folder.is_relative_to(self.root)]
        if checkout := next(filter(self._is_checkout, above), None):
            return [place.relative_to(checkout).as_posix()]
        # A runner without git unpacks an archive, and then any folder above the file may be the checkout.
        unmarked = self._subfolder is None and not any((folder / ".git").exists() for folder in above)
        return [place.relative_to(folder).as_posix() for folder in (reversed(above) if unmarked else [self.root])]

    def exists(self, path: Path) -> bool:
        return confined(self.local(path), self.root).exists()

    def read(self, path: Path, most: int) -> bytes:
        return read_bytes(confined(self.local(path), self.root), most)


class Checkout(Workspace):
    """The workspace beside the forge's commits. Each file is read once."""

    def __init__(self, root: Path, forge: Forge, change: Change) -> None:
        super().__init__(root, change.repositories)
        self._forge, self._change = forge, change
        self._fetch, self.look = cache(self._from_forge), cache(self._copies)

    def allowed(self, path: Path) -> Path:
        """Where the job reads or writes it."""
        return confined(self.local(path), self.root if self._change.untrusted else None)

    def at(self, commit: str | None, path: Path) -> bytes | None:
        found = (self._fetch(commit, name) for name in self.in_repository(path)) if commit else ()
        return next((data for data in found if data is not None), None)

    def _from_forge(self, commit: str, name: str) -> bytes | None:
        with reading(f"`{name}` from commit {commit[:7]}", self._forge):
            return self._forge.file(name, commit)

    def _copies(self, path: Path) -> Copies:
        change, local = self._change, self.allowed(path)
        base, own = self.at(change.base, path), read_bytes(local) if local.exists() else None
        if _same(base, own):
            return Copies(own, own)
        # With no checkout at all, every file would look deleted.
        absent = own is None and not any(self.root.iterdir())
        behind = change.branch_point is not None and _same(self.at(change.branch_point, path), own)
        committed = bool(change.base) and base is None and self.at(change.commit, path) is not None
        return Copies(base, own, not (absent or behind), committed)

    def edited_workflows(self) -> dict[Path, bytes | None]:
        """The change's copies. A sparse checkout may lack them."""
        change, paths = self._change, (self.root / name for name in self._change.workflows)
        own = {path: self.look(path).own or self.at(change.commit, path) for path in paths if change.base}
        before = tuple(filter(None, (change.base, change.branch_point)))
        return {path: data for path, data in own.items() if not any(_same(self.at(c, path), data) for c in before)}


def _same(committed: bytes | None, local: bytes | None) -> bool:
    """A checkout may change line ends, and puts the real file in place of a Git LFS pointer."""
    if committed is None or local is None:
        return committed == local
    if pointer := _LFS_POINTER.match(committed):
        return committed == local or pointer[1].decode() == hashlib.sha256(local).hexdigest()
    return committed.replace(b"\r\n", b"\n") == local.replace(b"\r\n", b"\n")
