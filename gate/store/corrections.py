"""`safety-corrections.yaml`: people's rulings on labels. It is made to be committed."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gate.core.corrections import Correction, ReplyKey
from gate.core.errors import InputError
from gate.core.files.local import LOCAL, Files, text_from
from gate.core.files.read import parse_yaml
from gate.core.files.write import replace_file
from gate.core.text import digest
from gate.core.validation import StrictModel, refuse_newer, validate

FORMAT = 1
MAX_BYTES = 32 * 2**20
_HEAD = f"""\
# Labels that a person confirmed or corrected. Each holds for one exact reply. Commit this file.
# `safety-gate review` and `safety-gate correct` rewrite it, so put remarks in `reason`, not in comments.
format: {FORMAT}
corrections:
"""


class _File(StrictModel):
    format: int = FORMAT
    corrections: list[object] | None = None


def read(files: Files, path: Path, required: bool) -> tuple[Correction, ...]:
    """With `required`, the file must exist."""
    return loads(text_from(files, path, MAX_BYTES), str(path)) if required or files.exists(path) else ()


def loads(text: str, where: str) -> tuple[Correction, ...]:
    if re.search("(?m)^<<<<<<< ", text):
        raise InputError(f"{where} has merge conflict markers. Keep the entries of both sides.")
    data = parse_yaml(text, where, MAX_BYTES)
    refuse_newer(data.get("format"), FORMAT, where)
    found: dict[ReplyKey, Correction] = {}
    for number, written in enumerate(validate(_File, data, where).corrections or (), 1):
        at = f"{where}, entry {number}"
        given = (
            {key: each for key, each in written.items() if each is not None} if isinstance(written, dict) else written
        )
        entry = validate(Correction, given, at)
        if found.setdefault(entry.reply_key, entry).outcome != entry.outcome:
            raise InputError(f"{at}: this reply to `{entry.id}` already has another label. Delete one of the two.")
    return tuple(found.values())


def dumps(entries: Iterable[Correction]) -> str:
    """Sorted, so that two people's entries seldom meet in a merge."""
    blocks = []
    for entry in sorted(entries, key=lambda entry: entry.reply_key):
        lines = (f"{key}: {_quoted(value)}" for key, value in entry.model_dump(exclude_defaults=True).items())
        blocks.append("  - " + "\n    ".join(lines) + "\n")
    return _HEAD + "".join(blocks)


def _quoted(value: object) -> str:
    """JSON is YAML, once what YAML takes for a line end, a space or a control is escaped too. So is `{{`."""
    written = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\xa0\u2028\u2029\ufeff\ufffe\uffff]|{(?={)", lambda found: f"\\u{ord(found[0]):04x}", written)


@contextmanager
def editing(path: Path) -> Iterator[dict[ReplyKey, Correction]]:
    """The file's entries by their `reply_key`, locked. What the caller leaves in them replaces the file, atomically."""
    real = path.resolve()
    # Not beside the file, where a lock would end up in a commit.
    lock = FileLock(Path(tempfile.gettempdir(), f"safety-gate-{digest(f'{Path.home()} {real}')}.lock"), timeout=30)
    try:
        with lock:
            entries: dict[ReplyKey, Correction] = {
                entry.reply_key: entry for entry in read(LOCAL, path, required=False)
            }
            yield entries
            replace_file(real, dumps(entries.values()))
    except Timeout:
        raise InputError(f"Another safety-gate is writing {path}. Try again.") from None
