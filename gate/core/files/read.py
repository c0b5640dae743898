"""Bytes to text, JSON and YAML, within stated limits."""

import codecs
import json
import math
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from gate.core.errors import InputError
from gate.core.validation import Unquoted

MAX_FILE_BYTES = 512 * 2**20
MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 32
MAX_YAML_NODES = 50_000
MAX_YAML_EXPANDED_BYTES = 4 * 2**20
_TAG = "tag:yaml.org,2002:"
# JSON's numbers, and `.5`, `5.` and `+5`. Not YAML's own: it reads 0123 as 83, 1:30 as 90, and 1e-5 as text.
_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def confined(path: Path, root: Path | None) -> Path:
    """Refuse a path that leads out of `root`, as a link in an untrusted checkout could."""
    if root is not None:
        real = path.resolve()
        if not real.is_relative_to(root.resolve()) or ".git" in real.parts:
            raise InputError(f"{path} leads outside the workspace's files, which this event does not allow.")
    return path


def read_bytes(path: Path, most: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size <= most:
            with path.open("rb") as file:
                # A pipe or a device has no size to go by.
                data = file.read() if path.is_file() else file.read(most + 1)
            if len(data) <= most:
                return data
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    raise InputError(f"{path} is larger than the maximum of {most // 2**20} MB.")


def decode(data: bytes, where: str) -> str:
    """UTF-8, UTF-16 or UTF-32, with any line ends, as text with LF."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{where}, line {line}: not valid UTF-8 or UTF-16. Save the file as UTF-8.") from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))


def read_text(path: Path, most: int = MAX_FILE_BYTES) -> str:
    return decode(read_bytes(path, most), str(path))


def parse_json(text: str, where: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unrepeated)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{where}, line {line}: broken JSON ({error.msg}).") from None
    except RecursionError:
        raise InputError(f"{where}, line {first_line}: the JSON is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"{where}, from line {first_line}: {error}.") from None


def _unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key `{max(found, key=keys.count)}` is given twice")
    return found


class _Loader(yaml.SafeLoader):
    """Leaves what a word means to the models. Refuses a repeated key, which would silently drop a threshold."""

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        unquoted = kind is yaml.ScalarNode and implicit[0]
        return "unquoted" if unquoted and tag not in (f"{_TAG}null", f"{_TAG}merge") else tag

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen: set[str] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"`{key.value}` is given twice", key.start_mark)
                seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def _unquoted(loader: _Loader, node: yaml.ScalarNode) -> str:
    word = Unquoted(node.value)
    if word.lower() in loader.bool_values:
        word.value = loader.bool_values[word.lower()]
    elif _NUMBER.fullmatch(word) and math.isfinite(float(word)):
        word.value = int(word) if word.lstrip("+-").isdigit() else float(word)
    else:
        return str(word)
    return word


_Loader.add_constructor("unquoted", _unquoted)


def parse_yaml(text: str, where: str) -> dict[str, Any]:
    """Numbers and booleans come as Unquoted text, which `validate` or `as_meant` settles."""
    if len(text) > MAX_YAML_BYTES:
        raise InputError(f"{where} is larger than the maximum of 1 MB.")
    # Text copied from a web page has no-break spaces, which YAML does not take for spaces.
    text = re.sub(r"(?m)^[ \xa0]+|[:-]\xa0", lambda found: found[0].replace("\xa0", " "), text)
    try:
        _measure(text, where)
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, and its problem a word; either may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        problem = re.sub(r" '[^' ]{8,}'", "", str(error.problem))
        raise InputError(f"{where}, line {line}: broken YAML ({problem}).{hint}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError):
        raise InputError(f"{where}: broken YAML (a character or a number that cannot be read).") from None
    if data is not None and not isinstance(data, dict):
        raise InputError(f"{where}: expected keys and values at the top level.")
    return data or {}


def _measure(text: str, where: str) -> None:
    """Count nodes and bytes as they would be with every alias expanded, before anything is built."""
    anchored: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    nodes = size = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        added = (0, 0)
        if isinstance(event, yaml.AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _, _ in opened)
            added = (MAX_YAML_NODES, 0) if inside_itself else anchored.get(event.anchor, added)
        elif isinstance(event, yaml.ScalarEvent):
            added = anchored[event.anchor] = (0, len(event.value.encode(errors="replace")))
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, nodes, size))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before, size_before = opened.pop()
            anchored[anchor] = (nodes - nodes_before, size - size_before)
        nodes, size = nodes + 1 + added[0], size + added[1]
        if len(opened) > MAX_YAML_DEPTH:
            raise InputError(f"{where} is nested deeper than the maximum of {MAX_YAML_DEPTH} levels.")
        if nodes > MAX_YAML_NODES:
            raise InputError(f"{where} has more than {MAX_YAML_NODES:,} values once its aliases are expanded.")
        if size > MAX_YAML_EXPANDED_BYTES:
            most = MAX_YAML_EXPANDED_BYTES // 2**20
            raise InputError(f"{where} is larger than the maximum of {most} MB once its aliases are expanded.")
