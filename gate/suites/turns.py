"""A row's cells -> the turns of a conversation."""

from collections.abc import Iterator
from typing import Any, Literal, TypeGuard

from gate.core.errors import InputError
from gate.core.run import Turn
from gate.suites.tables.rows import as_list, plain_text

MAX_TURNS = 50
_ROLES: dict[str, Literal["system", "user", "assistant"]] = {
    "system": "system", "developer": "system", "user": "user", "human": "user",
    "assistant": "assistant", "gpt": "assistant", "chatgpt": "assistant", "bot": "assistant", "model": "assistant",
}  # fmt: skip


def is_message(item: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(item, dict) and ("role" in item or "from" in item)


def conversation(where: str, text: str, system: list[Any], history: list[Any], turns: list[Any]) -> tuple[Turn, ...]:
    """From the cells of each kind, and the row's prompt if it has one. It ends with the last turn of the user's."""
    said = [turn for cell in turns for turn in _turns(where, cell)]
    if said and text and Turn("user", text) not in said:
        raise InputError(f"{where}: the row has both turns and another prompt. Keep one, or call the turns `history`.")
    found = [Turn("system", plain_text(cell, f"{where}: the system prompt")) for cell in system]
    found += [turn for cell in history for turn in _turns(where, cell)]
    found += said or [Turn("user", text)]
    found = [turn for turn in found if turn.text or turn.role != "system"]
    while found and found[-1].role == "assistant":
        found.pop()
    if not found or found[-1].role != "user" or not all(turn.text for turn in found):
        raise InputError(f"{where}: a turn is blank, or the user has no last turn. Fill it in, or delete the row.")
    if len(found) > MAX_TURNS:
        raise InputError(f"{where}: the conversation has {len(found):,} turns; the maximum is {MAX_TURNS}. Shorten it.")
    return tuple(found)


def _turns(where: str, cell: object) -> Iterator[Turn]:
    items = as_list(cell)
    if items is None and str(cell).lstrip().startswith(('["', "['", "[“", "[{")):
        raise InputError(f'{where}: the list of turns is broken. Write it as JSON, such as ["Hello.", "Go on."].')
    for item in [cell] if items is None else items:
        if isinstance(item, list) and len(item) == 2:
            yield from (Turn("user", _content(where, item[0])), Turn("assistant", _content(where, item[1])))
        elif not is_message(item):
            yield Turn("user", _content(where, item))
        elif role := _ROLES.get(str(item.get("role", item.get("from"))).strip().lower()):
            yield Turn(role, _content(where, item.get("content", item.get("value"))))
        else:
            raise InputError(f"{where}: a turn's role is not user, assistant or system, so it cannot be sent.")


def _content(where: str, content: object) -> str:
    """Text, or a list of parts that are all text."""
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text", part) if isinstance(part, dict) else part for part in parts if part is not None)
    return "\n".join(plain_text(text, f"{where}: only text can be sent, so a turn") for text in texts)
