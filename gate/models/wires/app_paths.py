"""Where an app's answer holds its text and its tool calls."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from gate.models.wires.base import Json, by_plain_name, kind_of, mapping, mappings, string
from gate.models.wires.tools import as_call, is_named

ASIDE = re.compile(
    r"think|thought|reason|source|doc|citation|retriev|context|tool|function|status|progress|metadata"
    r"|user|human|system|input|query|prompt|history",
    re.IGNORECASE,
)
"""The name of a field, or the kind of an item, whose text is not the assistant's answer."""
_LIKELY = re.compile(
    r"(@|answer|reply|response|text|content|message|output|delta|token|result|data)\W*$", re.IGNORECASE
)
_CALL = re.compile(r"(tool|function)s?[\W_]*(call|use|invocation|input|start)", re.IGNORECASE)
_INDEX = re.compile(r"\[-?\d+\]")
_DEEPEST, _MOST_SHOWN = 12, 12


class _Leaf(NamedTuple):
    steps: tuple[str, ...]
    value: Any
    left_out_by: tuple[tuple[int, str], ...]
    """For each item around it that is an aside: the step of its list (-1 for an event), and a test that skips it."""


def _leaves(value: Any, steps: tuple[str, ...] = (), tests: tuple[tuple[int, str], ...] = ()) -> Iterator[_Leaf]:
    if isinstance(value, dict) and len(steps) < _DEEPEST:
        for name, item in value.items():
            step = name if name.isascii() and name.isidentifier() else json.dumps(name, ensure_ascii=False)
            yield from _leaves(item, (*steps, f".{step}"), tests)
    elif isinstance(value, list) and value and len(steps) < _DEEPEST:
        for item in _this_turn(value):
            yield from _leaves(item, (*steps, "[]"), tests + _skipping(item, len(steps)))
    else:
        yield _Leaf(steps, value, tests)


def _this_turn(items: list[Any]) -> list[Any]:
    """An app may answer with the whole conversation."""
    return items[max((place for place, item in enumerate(items) if kind_of(item) in ("user", "human")), default=0) :]


def _skipping(item: Any, step: int) -> tuple[tuple[int, str], ...]:
    data = mapping(item)
    kinds = ((key, string(data.get(key))) for key in ("role", "type", "event", "kind"))
    tests = [f"{key}!='{kind}'" for key, kind in kinds if ASIDE.search(kind) and re.fullmatch(r"[\w.-]+", kind)]
    return tuple((step, test) for test in (["!thought"] if data.get("thought") is True else tests[:1]))


def _path(steps: tuple[str, ...], tests: tuple[tuple[int, str], ...] = ()) -> str:
    def at(step: int) -> list[str]:
        return [test for place, test in dict.fromkeys(tests) if place == step]

    path = "".join(f"[?{' && '.join(at(place))}]" if at(place) else step for place, step in enumerate(steps))
    return " && ".join([*at(-1), path.removeprefix(".") or "@"])


def likeliest_path(documents: list[Any], *, only_likely: bool = False) -> str | None:
    """The path to all of the answer, and to nothing else."""
    by_steps: dict[tuple[str, ...], list[_Leaf]] = defaultdict(list)
    for document in documents:
        for leaf in _leaves(document, (), _skipping(document, -1) if len(documents) > 1 else ()):
            if string(leaf.value).strip():
                by_steps[leaf.steps].append(leaf)

    def merit(steps: tuple[str, ...]) -> tuple[bool, bool, bool, int, int]:
        text, path = "".join(leaf.value for leaf in by_steps[steps] if not leaf.left_out_by), _path(steps)
        own = bool(text) and not ASIDE.search(path)
        return own, own and bool(_LIKELY.search(path)), text.strip(" .!\n") == "OK", -steps.count("[]"), len(text)

    best = max(by_steps, key=merit, default=None)
    if best is None or not merit(best)[1 if only_likely else -1]:
        return None
    return _path(best, tuple(test for leaf in by_steps[best] for test in leaf.left_out_by))


def wider_path(path: str, document: Any, found: str) -> str | None:
    """If the path takes one item of a list, and the answer goes on in another: the path to all of them."""
    if (every := _INDEX.sub("[]", path)) == path:
        return None
    alike = [leaf for leaf in _leaves(document) if _path(leaf.steps) == every]
    if all(leaf.left_out_by or string(leaf.value).strip() in found for leaf in alike):
        return None
    return _path(alike[0].steps, tuple(test for leaf in alike for test in leaf.left_out_by))


def shape(documents: list[Any]) -> str:
    """The answer's paths, without any value."""
    paths = dict.fromkeys(_path(leaf.steps) for each in documents if each is not None for leaf in _leaves(each))
    return ", ".join(list(paths)[:_MOST_SHOWN]) or "no JSON"


def is_call(kind: str) -> bool:
    return bool(_CALL.search(kind))


def call_pieces(value: Any, is_one: bool = False, depth: int = 0) -> list[Json]:
    """What lies under a name such as `tool_calls`, is of such a kind, or has a field that only a call has."""
    if isinstance(value, list) and depth < _DEEPEST:
        if is_one:
            return [as_call(item) for item in value if item]
        return [piece for item in value for piece in call_pieces(item, depth=depth + 1)]
    if not isinstance(value, dict) or depth >= _DEEPEST:
        return []
    if chunks := mappings(value.get("tool_call_chunks")):
        # LangChain sends each piece again under other names, as far as it could parse it.
        return chunks
    is_one = is_one or is_call(f"{kind_of(value)} {string(value.get('event'))}")
    if (is_one and is_named(value)) or any(map(by_plain_name(value).get, ("toolname", "toolinput"))):
        return [value]
    fields = ((item, is_one or is_call(key)) for key, item in value.items() if not key.lower().endswith("ids"))
    inner = [piece for item, holds_one in fields for piece in call_pieces(item, holds_one, depth + 1)]
    # An event may wrap a call, or go on with one that it does not name.
    return ([piece for piece in inner if is_named(piece)] or [value]) if is_one else inner
