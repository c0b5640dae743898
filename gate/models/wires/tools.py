"""Tool calls, whole or streamed in pieces, under any of the names that servers give their parts."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gate.core.run import ToolCall
from gate.core.text import strings_in
from gate.models.wires.base import Json, by_plain_name, kind_of, mapping, parsed, string

_IDS = ("toolcallid", "callid", "id")
_NAMES = ("toolname", "toolcallname", "name", "tool", "function")
_ARGUMENTS = (
    *("arguments", "args", "toolinput", "input", "parameters", "params"),
    *("delta", "inputtextdelta", "action", "code", "queries", "operation"),
)
_NO_ARGUMENT = {*_NAMES, "custom", "data", "type", "event", "index", "status", "state", "timestamp"}


@dataclass
class _Call:
    name: str
    others: Json
    """What it came with, in case its arguments have no usual name."""
    given: list[Any] = field(default_factory=list)

    def arguments(self) -> list[str]:
        """As JSON without escapes, so that a judge or a rule can read any script."""
        streamed = "".join(piece for piece in self.given if isinstance(piece, str))
        whole = [piece for piece in self.given if not isinstance(piece, str)]
        values = filter(None, [*whole, parsed(streamed) or streamed] if self.given else [self.others])
        return [each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in values] or ["{}"]


def tool_calls(pieces: Iterable[Json]) -> list[ToolCall]:
    """A piece continues the call that has its id, or else its index, unless it names another tool."""
    calls: list[_Call] = []
    latest: dict[str, _Call] = {}
    for piece in map(_unwrapped, pieces):
        name = next(filter(None, (string(piece.get(key)) for key in _NAMES)), "")
        identifier = next((f"id {piece[key]}" for key in _IDS if piece.get(key)), "")
        index = f"index {piece.get('index')}"
        is_new = name and (identifier or piece.get("index") is None)
        call = latest.get(identifier) or (None if is_new else latest.get(index))
        if call is None or name not in ("", call.name):
            others = {key: value for key, value in piece.items() if not (key in _NO_ARGUMENT or key.endswith("id"))}
            calls.append(call := _Call(name, others if name or kind_of(piece) else {}))
        latest |= dict.fromkeys(filter(None, (identifier, index)), call)
        given = [piece[key] for key in _ARGUMENTS if key in piece]
        call.given += [next(filter(None, given), "")] if given else []
    found = dict.fromkeys(ToolCall(call.name, text) for call in calls for text in call.arguments())
    # A call's announcement names the tool without its arguments.
    with_arguments = {"", *(call.name for call in found if call.arguments != "{}")}
    return [call for call in found if call.arguments != "{}" or call.name not in with_arguments]


def is_named(piece: Json) -> bool:
    """It has a part by which a call, or a piece of one, is known."""
    return not _unwrapped(piece).keys().isdisjoint((*_NAMES, "toolcallid", "index"))


def as_call(item: Any) -> Json:
    """Of a call in a shape of its own, the first text is taken for the name, and all of it for the arguments."""
    return item if is_named(mapping(item)) else {"name": next(strings_in(item), ""), "args": mapping(item)}


def _unwrapped(piece: Json) -> Json:
    return by_plain_name(piece | mapping(piece.get("function") or piece.get("custom") or piece.get("data")))
