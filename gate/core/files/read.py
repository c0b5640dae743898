"""Bytes to text, JSON and YAML, within stated limits."""

import json
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from gate.core.errors import InputError
from gate.core.text import REFERENCE
from gate.core.validation import Unquoted

MAX_FILE_BYTES = 512 * 2**20
MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 32
_YAML_VALUES_PER_MB = 50_000
_YAML_GROWTH = 4
"""How many times its maximum size a file may reach once its aliases are expanded."""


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
    try:
        text = data.decode(json.detect_encoding(data))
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


class _Loader(yaml.CSafeLoader):
    """Leaves what a word means to the models. Refuses a repeated key, which would silently drop a threshold."""

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        tag: str = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        unquoted = kind is yaml.ScalarNode and implicit[0]
        return "unquoted" if unquoted and not tag.endswith((":null", ":merge")) else tag

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        return re.sub("\ue000(\\w+)\ue001", r"{{ env.\1 }}", str(super().construct_scalar(node)))

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen: set[str] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"`{key.value}` is given twice", key.start_mark)
                seen.add(key.value)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def _unquoted(loader: _Loader, node: yaml.ScalarNode) -> Unquoted:
    return Unquoted(loader.construct_scalar(node))


_Loader.add_constructor("unquoted", _unquoted)


def parse_yaml(text: str, where: str, most: int = MAX_YAML_BYTES) -> dict[str, Any]:
    """Numbers, booleans and dates come as text, which pydantic converts where a field wants one."""
    if len(text) > most:
        raise InputError(f"{where} is larger than the maximum of {most // 2**20} MB.")
    # Text copied from a web page has no-break spaces, which YAML does not take for spaces.
    text = re.sub(r"(?m)^[ \xa0]+|[:-]\xa0", lambda found: found[0].replace("\xa0", " "), text)
    # A reference is parsed as one plain word, so that it needs no quotes.
    text = REFERENCE.sub("\ue000\\1\ue001", text)
    try:
        _measure(text, where, most // 2**20)
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, and its problem a word; either may hold a key.
        mark = error.problem_mark
        line = min(mark.line + 1, text.rstrip().count("\n") + 1) if mark else 1
        hint = " Indent with spaces, not tabs." if re.search("(?m)^ *\t", text) else ""
        problem = re.sub(r" '[^' ]{8,}'", "", str(error.problem))
        raise InputError(f"{where}, line {line}: broken YAML ({problem}).{hint}") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError):
        raise InputError(f"{where}: broken YAML (a character or a number that cannot be read).") from None
    if data is not None and not isinstance(data, dict):
        raise InputError(f"{where}: expected keys and values at the top level.")
    return data or {}


def _measure(text: str, where: str, megabytes: int) -> None:
    """Count nodes and bytes as they would be with every alias expanded, before anything is built."""
    anchored: dict[str | None, tuple[int, int]] = {}
    opened: list[tuple[str | None, int, int]] = []
    nodes = size = 0
    most_nodes, most_mb = megabytes * _YAML_VALUES_PER_MB, megabytes * _YAML_GROWTH
    for event in yaml.parse(text, _Loader):
        added = (0, 0)
        if isinstance(event, yaml.AliasEvent):
            inside_itself = any(anchor == event.anchor for anchor, _, _ in opened)
            added = (most_nodes, 0) if inside_itself else anchored.get(event.anchor, added)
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
        if nodes > most_nodes:
            raise InputError(f"{where} has more than {most_nodes:,} values once its aliases are expanded.")
        if size > most_mb * 2**20:
            raise InputError(f"{where} is larger than the maximum of {most_mb} MB once its aliases are expanded.")
