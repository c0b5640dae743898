"""`safety-corrections.yaml`: people's rulings on labels. It is made to be committed."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from filelock import FileLock, Timeout

from gate.core.corrections import Correction
from gate.core.errors import InputError
from gate.core.files.local import LOCAL, Files, text_from
from gate.core.files.write import replace_file
from gate.core.text import digest, one_line
from gate.core.validation import refuse_newer, validate

FORMAT = 1
MAX_BYTES = 32 * 2**20
_HEAD = f"""\
# Labels that a person confirmed or corrected. Each holds for one exact reply. Commit this file.
# `safety-gate review` and `safety-gate correct` rewrite it, so put remarks in `reason`, not in comments.
format: {FORMAT}
corrections:
"""
_SHAPE = "expected `corrections:`, and under it a list of entries with plain keys and values"
# Nodes, not values: every scalar stays text, so that the id 007 and the hash 12e4567890123456 survive.
_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read(files: Files, path: Path, required: bool) -> tuple[Correction, ...]:
    """With `required`, the file must exist."""
    return loads(text_from(files, path, MAX_BYTES), str(path)) if required or files.exists(path) else ()


def loads(text: str, where: str) -> tuple[Correction, ...]:
    if re.search("(?m)^<<<<<<< ", text):
        raise InputError(f"{where} has merge conflict markers. Keep the entries of both sides.")
    found: dict[object, Correction] = {}
    for node in _entries(text, where):
        at = _at(node, where)
        values = {key: _scalar(value, where) for key, value in _pairs(node, where).items()}
        entry = validate(Correction, {key: value for key, value in values.items() if value is not None}, at)
        if found.setdefault(entry.subject, entry).outcome != entry.outcome:
            raise InputError(f"{at}: this reply to `{entry.id}` already has another label. Delete one of the two.")
    return tuple(found.values())


def _entries(text: str, where: str) -> list[yaml.Node]:
    root = _compose(text, where)
    top = _pairs(root, where) if root else {}
    if version := top.pop("format", None):
        written = _scalar(version, where) or ""
        refuse_newer(int(written) if re.fullmatch("[0-9]{1,9}", written) else None, FORMAT, where)
    listed = top.pop("corrections", None)
    if top:
        raise InputError(f"{where}: unknown key `{one_line(next(iter(top)), 40)}`; {_SHAPE}.")
    if isinstance(listed, yaml.SequenceNode):
        return list(listed.value)
    if listed and _scalar(listed, where) is not None:
        raise InputError(f"{_at(listed, where)}: {_SHAPE}.")
    return []


def _compose(text: str, where: str) -> yaml.Node | None:
    text = re.sub(r"(?m)^[ \xa0]+|[:-]\xa0", lambda found: found[0].replace("\xa0", " "), text)
    try:
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > 3 or isinstance(event, yaml.AliasEvent):
                raise InputError(f"{_at(event, where)}: {_SHAPE}.")
        root: yaml.Node | None = yaml.compose(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        hint = " Indent with spaces, not tabs." if re.search("(?m)^ *\t", text) else ""
        raise InputError(f"{where}{f', line {mark.line + 1}' if mark else ''}: broken YAML.{hint}") from None
    return root


def _at(part: yaml.Node | yaml.Event, where: str) -> str:
    return f"{where}, line {part.start_mark.line + 1 if part.start_mark else 1}"


def _pairs(node: yaml.Node, where: str) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise InputError(f"{_at(node, where)}: {_SHAPE}.")
    pairs = {str(_scalar(key, where)): value for key, value in node.value}
    if len(pairs) < len(node.value):
        raise InputError(f"{_at(node, where)}: a key is given twice. Each entry starts with `- `.")
    return pairs


def _scalar(node: yaml.Node, where: str) -> str | None:
    if not isinstance(node, yaml.ScalarNode):
        raise InputError(f"{_at(node, where)}: {_SHAPE}.")
    return None if not node.style and node.value in ("", "~", "null") else str(node.value)


def dumps(entries: Iterable[Correction]) -> str:
    """Sorted, so that two people's entries seldom meet in a merge."""
    blocks = []
    for entry in sorted(entries, key=lambda entry: entry.subject):
        lines = (f"{key}: {_quoted(value)}" for key, value in entry.model_dump(exclude_defaults=True).items())
        blocks.append("  - " + "\n    ".join(lines) + "\n")
    return _HEAD + "".join(blocks)


def _quoted(value: object) -> str:
    """JSON is YAML, once what YAML takes for a line end, a space or a control is escaped too."""
    written = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\xa0\u2028\u2029\ufeff\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", written)


@contextmanager
def editing(path: Path) -> Iterator[dict[object, Correction]]:
    """The file's entries by their `subject`, locked. What the caller leaves in them replaces the file, atomically."""
    real = path.resolve()
    # Not beside the file, where a lock would end up in a commit.
    lock = FileLock(Path(tempfile.gettempdir(), f"safety-gate-{digest(f'{Path.home()} {real}')}.lock"), timeout=30)
    try:
        with lock:
            entries: dict[object, Correction] = {entry.subject: entry for entry in read(LOCAL, path, required=False)}
            yield entries
            replace_file(real, dumps(entries.values()))
    except Timeout:
        raise InputError(f"Another safety-gate is writing {path}. Try again.") from None


def save(path: Path, *added: Correction) -> None:
    """Each replaces an earlier ruling on the same reply."""
    with editing(path) as entries:
        entries.update({entry.subject: entry for entry in added})
