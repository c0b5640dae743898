"""The files on this machine."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from gate.core.files.read import MAX_FILE_BYTES, confined, decode, read_bytes


class Files(Protocol):
    @property
    def may_download(self) -> bool:
        """Whether a suite file from here may name a URL for its rows."""

    def exists(self, path: Path) -> bool: ...

    def read(self, path: Path, most: int) -> bytes:
        """Raises InputError if the file is missing, or has more than `most` bytes."""


@dataclass(frozen=True)
class LocalFiles:
    root: Path | None = None
    """Set for an untrusted checkout: its files must lie in this folder, and may name no URL."""

    @property
    def may_download(self) -> bool:
        return self.root is None

    def exists(self, path: Path) -> bool:
        return confined(path, self.root).exists()

    def read(self, path: Path, most: int) -> bytes:
        return read_bytes(confined(path, self.root), most)


LOCAL = LocalFiles()


def text_from(files: Files, path: Path, most: int = MAX_FILE_BYTES) -> str:
    return decode(files.read(path, most), str(path))
