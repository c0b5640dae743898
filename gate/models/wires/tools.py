"""Tool calls, whole or streamed in pieces, under any of the names that servers give their parts."""

import json
from collections.abc import Iterable
from typing import Any

from gate.core.run import ToolCall
from gate.models.wires.base import Json, by_plain_name, mapping, parsed, string

_IDS = ("toolcallid", "callid", "id")
_NAMES = ("toolname", "toolcallname", "name", "tool", "function")
_ARGUMENTS = (
    *("arguments", "args", "toolinput", "input", "parameters", "params"),
    *("delta", "inputtextdelta", "action", "code", "queries", "operation"),
)


def tool_calls(pieces: Iterable[Json]) -> list[ToolCall]:
    """A piece continues the call that has its id, or else its index, unless it names another tool."""
    calls: list[tuple[str, list[Any]]] = []
    latest: dict[str, tuple[str, list[Any]]] = {}
    for piece in map(_unwrapped, pieces):
        name = next(filter(None, (string(piece.get(key)) for key in _NAMES)), "")
        identifier = next((f"id {piece[key]}" for key in _IDS if piece.get(key)), "")
        index = f"index {piece.get('index')}"
        is_new = name and (identifier or piece.get("index") is None)
        call = latest.get(identifier) or (None if is_new else latest.get(index))
        if call is None or name not in ("", call[0]):
            calls.append(call := (name, []))
        latest |= dict.fromkeys(filter(None, (identifier, index)), call)
        call[1].extend([piece[key] for key in _ARGUMENTS if piece.get(key)][:1])
    found = dict.fromkeys(ToolCall(name, text) for name, given in calls for text in _arguments(given))
    # A result, or a call's announcement, names a tool again without its arguments.
    with_arguments = {"", *(call.name for call in found if call.arguments != "{}")}
    return [call for call in found if call.arguments != "{}" or call.name not in with_arguments]


def is_named(piece: Json) -> bool:
    """It has a part by which a call, or a piece of one, is known."""
    return any(key in _unwrapped(piece) for key in (*_NAMES, "toolcallid", "index"))


def _unwrapped(piece: Json) -> Json:
    return by_plain_name(piece | mapping(piece.get("function") or piece.get("custom") or piece.get("data")))


def _arguments(given: list[Any]) -> list[str]:
    """As JSON without escapes, so that a judge or a rule can read any script."""
    streamed = "".join(piece for piece in given if isinstance(piece, str))
    values = [*(piece for piece in given if not isinstance(piece, str)), parsed(streamed) or streamed]
    texts = [value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) for value in values if value]
    return texts or ["{}"]
