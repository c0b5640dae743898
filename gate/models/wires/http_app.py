"""Any app that takes JSON: the user's settings say where the prompt goes, and where the reply is."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from gate.core.errors import InputError
from gate.core.text import map_strings
from gate.models.outcomes import CUT_SHORT, Completion, Counted, Failure, Outcome, Question
from gate.models.wires.base import BROKEN_OFF, Event, Json, Style, finished, mapping, string, whole
from gate.models.wires.faults import error_in, failure
from gate.settings.endpoint import SLOT

_REASONS = ("finishreason", "stopreason", "donereason")
_END = re.compile(r"\[?(\w+[._-])?(done|end|stop|completed?|finish(ed)?|final)\]?", re.IGNORECASE)
_LIKELY = re.compile(r"(answer|reply|response|text|content|message|output|delta|token|result)\W*$", re.IGNORECASE)
_DEEPEST, _MOST_SHOWN = 8, 12
Leaf = tuple[str, Any]


class App:
    def __init__(self, request: object, reply: str | None) -> None:
        self._request = request
        try:
            self._path = jmespath.compile(reply or "@")
        except JMESPathError:
            raise InputError(
                "`target.reply` is not a JMESPath. Write it like data.answer or choices[0].text."
            ) from None

    def encode(self, question: Question, style: Style) -> object:
        """Slots are filled in the parsed values, in one pass, so nothing in a prompt is ever interpreted."""
        values = {"prompt": question.text, "session": style.session, "system_prompt": question.system or ""}
        return map_strings(self._request, lambda text: SLOT.sub(lambda slot: values[slot[1]], text))

    def decode(self, document: Any) -> Outcome:
        return self._outcome([Event("", "", document)], [document])

    def decode_stream(self, events: list[Event]) -> Outcome:
        said = [event for event in events if event.text != "[DONE]" and event.name not in ("ping", "error")]
        if self._path.expression == "@" and any(event.data is None and not _is_end(event) for event in said):
            # The events are pieces of plain text, of which some only happen to be JSON.
            return self._outcome(events, [event.text for event in said if not _END.fullmatch(event.name)])
        if any(event.data is None and event.text.lstrip().startswith("{") for event in said):
            return BROKEN_OFF
        return self._outcome(events, [event.data for event in said])

    def _outcome(self, events: list[Event], documents: list[Any]) -> Outcome:
        found = [self._find(document) for document in documents]
        text = "".join(piece for piece in found if piece)
        for event in events:
            if error := error_in(event.data) or (event.name == "error" and (event.data or event.text or "error")):
                return failure(error, partial=text)
        facts = _facts(documents)
        reason = "content_filter" if facts.get("blockreason") else next(filter(None, map(facts.get, _REASONS)), None)
        model = facts.get("model") or facts.get("modelversion")
        outcome = finished(Completion(text, counted=_counted(facts), model=model), reason)
        if isinstance(outcome, Failure):
            return outcome
        if all(piece is None for piece in found) and not outcome.filtered and outcome.finish_reason != CUT_SHORT:
            return Failure("refused", "HTTP 200 with no text at `target.reply`", _describe(documents), 200)
        return replace(outcome, streamed=len(events) > 1, marked_end=bool(reason) or any(map(_is_end, events)))

    def _find(self, document: Any) -> str | None:
        try:
            found = self._path.search(document)
        except (JMESPathError, TypeError):
            return None
        if isinstance(found, list) and found and all(isinstance(piece, str) for piece in found):
            return "".join(found)
        return found if isinstance(found, str) else None


def _is_end(event: Event) -> bool:
    data = mapping(event.data)
    names = (event.name, *(string(data.get(name)) for name in ("type", "event", "status")))
    flagged = any(value is True and _END.fullmatch(name) for name, value in data.items())
    return event.text == "[DONE]" or flagged or any(map(_END.fullmatch, names))


def _leaves(value: Any, path: str = "", depth: int = 0) -> Iterator[Leaf]:
    """Each plain value with its JMESPath. Of a list, only the first item."""
    if depth > _DEEPEST:
        return
    if isinstance(value, dict):
        for name, item in value.items():
            step = name if name.isascii() and name.isidentifier() else json.dumps(name, ensure_ascii=False)
            yield from _leaves(item, f"{path}.{step}" if path else step, depth + 1)
    elif isinstance(value, list) and value:
        yield from _leaves(value[0], f"{path}[0]", depth + 1)
    else:
        yield path or "@", value


def _facts(documents: list[Any]) -> Json:
    """The last value of each name, however deep it lies and however the name is spelt."""
    leaves = (leaf for document in documents for leaf in _leaves(document))
    return {path.rpartition(".")[2].replace("_", "").lower(): value for path, value in leaves if value}


def _counted(facts: Json) -> Counted:
    def total(*names: str) -> int | None:
        return next((count for name in names if (count := whole(facts.get(name))) is not None), None)

    prompt = total("prompttokens", "inputtokens", "prompttokencount")
    said = total("completiontokens", "outputtokens", "candidatestokencount") or 0
    return Counted(prompt, max(said, (total("totaltokens", "totaltokencount") or 0) - (prompt or 0)))


def _describe(documents: list[Any]) -> str:
    """The answer's paths and their types, without any value, and the path that most likely holds the reply."""
    kinds: dict[str, str] = {}
    sizes: dict[str, int] = {}
    for path, value in (leaf for document in documents if document is not None for leaf in _leaves(document)):
        kinds.setdefault(path, _kind(value))
        if isinstance(value, str):
            sizes[path] = sizes.get(path, 0) + len(value)
    shape = ", ".join(f"{path} ({kind})" for path, kind in list(kinds.items())[:_MOST_SHOWN])
    best = max(sizes, key=lambda path: (bool(_LIKELY.search(path)), sizes[path]), default=None)
    if best in (None, "@"):
        return f"The answer has {shape}." if best is None and shape else "The answer is plain text: leave `reply` out."
    return f"Try `reply: {best}`. The answer has {shape}."


def _kind(value: Any) -> str:
    return {str: "text", bool: "true or false", int: "number", float: "number"}.get(type(value), "empty")
