"""The files on this machine."""

from pathlib import Path
from typing import Protocol

from gate.core.files.read import MAX_FILE_BYTES, decode, read_bytes


class Files(Protocol):
    @property
    def may_download(self) -> bool:
        """Whether a suite file from here may name a URL for its rows."""

    def exists(self, path: Path) -> bool: ...

    def read(self, path: Path, most: int) -> bytes:
        """Raises InputError if the file is missing, or has more than `most` bytes."""


class _LocalFiles:
    may_download = True

    def exists(self, path: Path) -> bool:
        return path.exists()

    def read(self, path: Path, most: int) -> bytes:
        return read_bytes(path, most)


LOCAL: Files = _LocalFiles()


def text_from(files: Files, path: Path, most: int = MAX_FILE_BYTES) -> str:
    return decode(files.read(path, most), str(path))
