"""The job's files, and where each of them lies in the repository."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from gate.core.files.read import confined, read_bytes

_DEPTHS = ("*", "*/*", "*/*/*")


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
