"""Atomic replacement, and append-only JSONL that survives a kill or a full disk."""

import io
import json
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from gate.core.errors import InputError
from gate.core.files.read import parse_json, read_text
from gate.core.text import json_line, well_formed

_PAUSES = (0.01, 0.05, 0.2, 0.5)


def replace_file(path: Path, content: str | bytes, *, derived: bool = False) -> None:
    """Readers see the old file or the new one, never a part. Unless it is `derived`, it also outlasts a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(well_formed(content).encode() if isinstance(content, str) else content)
            if not derived:
                file.flush()
                os.fsync(file.fileno())
        _move(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _move(draft: Path, path: Path) -> None:
    # Windows refuses to replace a file that is open, as it is for a moment in a reader or a virus scanner.
    for pause in _PAUSES:
        try:
            draft.replace(path)
        except PermissionError:
            time.sleep(pause)
        else:
            return
    draft.replace(path)


class Journal:
    """Appends whole lines. The caller holds the folder's lock."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and not _is_utf8(path):
            raise InputError(f"{path} was saved again in another encoding, so nothing can be added. Save it as UTF-8.")
        self._path = path
        self._file = path.open("a+b", buffering=0)
        self._mend_end()

    def _mend_end(self) -> None:
        end = start = self._file.seek(0, os.SEEK_END)
        tail = b""
        while start and b"\n" not in tail:
            start = max(0, start - max(65536, len(tail)))
            self._file.seek(start)
            tail = self._file.read()
        if last := tail.rpartition(b"\n")[2]:
            if _is_torn(last):
                self._file.truncate(end - len(last))
            else:
                self._file.write(b"\n")

    def append(self, *rows: dict[str, Any]) -> None:
        data = memoryview("".join(json_line(row) + "\n" for row in rows).encode())
        start = self._file.seek(0, os.SEEK_END)
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            # A later line must not be glued to half of this one.
            self._file.truncate(start)
            raise OSError(error.errno, error.strerror, str(self._path)) from None

    def close(self) -> None:
        self._file.close()


def _is_utf8(path: Path) -> bool:
    with path.open("rb") as file:
        # A power cut can leave a file of zeros, which is only torn.
        return json.detect_encoding(start if any(start := file.read(4)) else b"").startswith("utf-8")


def _is_torn(line: bytes) -> bool:
    """Of a last line with no end. One that holds a CR is many whole lines, which an editor saved that way."""
    try:
        _parsed(line)
    except (ValueError, RecursionError):
        return b"\r" not in line
    return False


def read_journal(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row with its line number, one at a time. A torn last line is a call that never landed."""
    if not path.exists():
        return
    with path.open("rb", buffering=2**18) if _is_utf8(path) else io.BytesIO(read_text(path).encode()) as file:
        for number, line in enumerate(file, 1):
            if line.isspace() or (not line.endswith(b"\n") and _is_torn(line)):
                continue
            try:
                row = _parsed(line)
            except (ValueError, RecursionError):
                parse_json(line.decode(errors="replace").strip(), str(path), number)
                raise InputError(f"{path}, line {number}: not valid UTF-8.") from None
            if not isinstance(row, dict):
                raise InputError(f"{path}, line {number}: expected one JSON object on each line.")
            yield number, row


def _parsed(line: bytes) -> Any:
    try:
        return from_json(line)
    except ValueError:
        # The quick parser refuses a byte-order mark and a lone surrogate, which Python's takes.
        return json.loads(line)
