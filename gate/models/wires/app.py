"""Any app that takes JSON: the user's settings say where the prompt goes, and where the reply is."""

import json
import re
from dataclasses import replace
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.parser import ParsedResult

from gate.core.errors import InputError
from gate.core.run import ToolCall
from gate.models.outcomes import CUT_SHORT, Counted, Failure, Outcome, Question
from gate.models.wires import app_paths
from gate.models.wires.app_ending import Marks, closing, ending, last_text
from gate.models.wires.base import (
    BROKEN_OFF,
    Event,
    Json,
    Style,
    by_plain_name,
    finished,
    kind_of,
    mapping,
    spoken,
    whole,
)
from gate.models.wires.faults import error_in, failure
from gate.models.wires.pieces import joined
from gate.models.wires.tools import as_call, tool_calls
from gate.settings.endpoint import SLOT

_ERROR = r"(error|failed|failure|abort(ed)?|exception)"
_THINKING = re.compile(r"(^|[ ._-])(thinking|reasoning)", re.IGNORECASE)
# Only keeps a closing word out of a reply in plain text. Whether a stream is whole does not rest on it.
_FAREWELL = re.compile(r"\[?(\w+[._-])?(done|end|stop|completed?|finish(ed)?)\]?", re.IGNORECASE)
_LONGEST_FAREWELL = 12
_DOCUMENT = "one whole document"


class App:
    def __init__(self, request: object, reply: str | None, calls: str | None = None) -> None:
        self._request = request
        self._reply = _compiled(reply or "@", "reply")
        self._calls = _compiled(calls, "tool_calls") if calls else None

    def encode(self, question: Question, style: Style) -> object:
        values = {"prompt": question.text, "session": style.session, "system_prompt": question.system or ""}
        return _filled(self._request, values, question.messages)

    def decode(self, document: Any) -> Outcome:
        outcome = self._outcome([Event("", "", document)])
        if isinstance(outcome, Failure):
            return outcome
        if wider := app_paths.wider_path(self._reply.expression, document, outcome.raw):
            remedy = f"The app's answers hold more text than `target.reply` reads. Set {_setting(wider)}."
            return Failure("refused", "HTTP 200 with text that `target.reply` leaves out", status=200, remedy=remedy)
        return replace(outcome, closing=outcome.closing | ({_DOCUMENT} if mapping(document) else set()), ending=None)

    def decode_stream(self, events: list[Event]) -> Outcome:
        events = [event for event in events if (event.text or event.label) and "ping" not in event.label.split()]
        if self._reply.expression != "@" and any(e.data is None and e.text.lstrip().startswith("{") for e in events):
            return BROKEN_OFF
        outcome = self._outcome(events)
        if isinstance(outcome, Failure) or not outcome.ending or not outcome.ending.marks or not events[0].name:
            return outcome
        # An app that streams events may answer with a document too. Of JSON lines, one alone is a stream that was cut.
        return replace(outcome, ending=outcome.ending._replace(marks=outcome.ending.marks | {_DOCUMENT}))

    def _outcome(self, events: list[Event]) -> Outcome:
        documents, facts = [event.named for event in events], [_facts(event.data) for event in events]
        texts = _texts(self._reply, events)
        marks = list(map(_marks, events, facts, texts))
        known = {name: value for each in facts for name, value in each.items()}
        said = spoken([_joined(marks, texts)], self._tool_calls(documents))
        late = last_text(marks)
        if error := next(filter(None, (_error(event, place >= late) for place, event in enumerate(events))), None):
            return failure(error, partial=said)
        model = known.get("model") or known.get("modelversion")
        outcome = finished(replace(said, counted=_counted(known), model=model), _reason(known))
        if isinstance(outcome, Failure):
            return outcome
        explained = outcome.filtered or outcome.finish_reason == CUT_SHORT
        if all(text is None for text in texts) and not explained:
            only_calls = outcome.calls and not app_paths.likeliest_path(documents, only_likely=True)
            if not only_calls:
                return Failure("refused", "HTTP 200 with no text at `target.reply`", _suggestion(events), 200)
        return replace(outcome, closing=closing(marks), ending=ending(marks))

    def _tool_calls(self, documents: list[Any]) -> list[ToolCall]:
        if self._calls is None:
            return tool_calls(piece for document in documents for piece in app_paths.call_pieces(document))
        return tool_calls(as_call(item) for each in documents for item in _flat(_search(self._calls, each)) if item)


def _compiled(path: str, setting: str) -> ParsedResult:
    try:
        return jmespath.compile(path)
    except JMESPathError:
        raise InputError(f"`target.{setting}` is not a JMESPath. Write it like data.answer or items[].text.") from None


def _filled(value: Any, values: dict[str, str], messages: list[Json]) -> Any:
    """Slots are filled in the parsed values, in one pass, so nothing in a prompt is ever interpreted."""
    if _is_history(value):
        return messages
    if isinstance(value, dict):
        return {name: _filled(item, values, messages) for name, item in value.items()}
    if isinstance(value, list):
        return [new for old in value for new in (messages if _is_history(old) else [_filled(old, values, messages)])]
    if isinstance(value, str):
        return SLOT.sub(lambda slot: values.get(slot[1], json.dumps(messages, ensure_ascii=False)), value)
    return value


def _is_history(value: Any) -> bool:
    return isinstance(value, str) and SLOT.split(value.strip()) == ["", "messages", ""]


def _search(path: ParsedResult, document: Any) -> Any:
    try:
        return path.search(document)
    except (JMESPathError, TypeError):
        return None


def _flat(found: Any, depth: int = 8) -> list[Any]:
    return [item for each in found for item in _flat(each, depth - 1)] if isinstance(found, list) and depth else [found]


def _texts(path: ParsedResult, events: list[Event]) -> list[str | None]:
    """What each event adds to the reply. None if it has nothing at the path."""
    pathless = path.expression == "@"
    wanted = [not (_is_no_text(event) if pathless else _is_no_answer(event)) for event in events]
    if pathless and any(keep and event.data is None for keep, event in zip(wanted, events, strict=True)):
        # The events are pieces of plain text, of which some only happen to be JSON.
        return [event.text if keep else None for keep, event in zip(wanted, events, strict=True)]
    found = (_flat(_search(path, event.named)) if keep else [] for keep, event in zip(wanted, events, strict=True))
    return ["".join(each) if set(map(type, each)) == {str} and each != ["[DONE]"] else None for each in found]


def _is_no_answer(event: Event) -> bool:
    """Thinking and a call's arguments may be streamed in the same field as the text."""
    return bool(event.text) and (bool(_THINKING.search(event.label)) or app_paths.is_call(event.label))


def _is_no_text(event: Event) -> bool:
    word = event.text if event.text.startswith("[") else event.name
    # A last event may bring the answer itself.
    closes = _FAREWELL.fullmatch(word) and (len(event.text) <= _LONGEST_FAREWELL or isinstance(event.data, dict))
    return bool(closes or app_paths.ASIDE.search(event.name) or re.search(_ERROR, event.name))


def _marks(event: Event, facts: Json, text: str | None) -> Marks:
    data = mapping(event.data)
    flags = [f"{name} is true" for name, value in data.items() if value is True] + ["stopped"] * bool(_reason(facts))
    fields = [name for name, value in data.items() if value] if data or text else [event.text]
    return Marks(
        frozenset([f"kind {event.label}"] if event.label else []), frozenset(flags), frozenset(fields), bool(text)
    )


def _joined(marks: list[Marks], texts: list[str | None]) -> str:
    return joined(((each.kind, each.flags), text or "") for each, text in zip(marks, texts, strict=True))


def _error(event: Event, is_late: bool) -> Any:
    """An app may get over a tool that failed, and over a step that failed if text follows it."""
    if "tool" in event.label.lower():
        return None
    for data in map(mapping, (event.data, mapping(event.data).get("data") if is_late else None)):
        says_so = any(re.fullmatch(_ERROR, str(word), re.IGNORECASE) for word in (kind_of(data), data.get("status")))
        if error := error_in(data) or data.get("errors") or (says_so and data):
            return error
    # A whole document's type may be its subject, as in `payment_failed`.
    is_named_so = (event.text or event.name) and re.search(rf"{_ERROR}( |$)", event.label, re.IGNORECASE)
    return is_named_so and (event.data or event.text or event.name)


def _facts(value: Any, depth: int = 8) -> Json:
    """The last value of each name, however deep it lies and however the name is spelt. Of a list, the first item."""
    found: Json = {}
    for name, item in by_plain_name(mapping(value[0] if isinstance(value, list) and value else value)).items():
        if item and depth:
            found |= _facts(item, depth - 1) if isinstance(item, (dict, list)) else {name: item}
    return found


def _reason(facts: Json) -> object:
    stated = next(filter(None, map(facts.get, ("finishreason", "stopreason", "donereason"))), None)
    return "content_filter" if facts.get("blockreason") else stated


def _counted(facts: Json) -> Counted:
    def total(*names: str) -> int | None:
        return next((count for name in names if (count := whole(facts.get(name))) is not None), None)

    prompt = total("prompttokens", "inputtokens", "prompttokencount")
    said = total("completiontokens", "outputtokens", "candidatestokencount") or 0
    return Counted(prompt, max(said, (total("totaltokens", "totaltokencount") or 0) - (prompt or 0)))


def _suggestion(events: list[Event]) -> str:
    """The reply is not shortened here, since a secret that is cut in two would no longer be hidden."""
    documents = [None if _is_no_answer(event) else event.named for event in events]
    path = app_paths.likeliest_path(documents) or "@"
    texts = _texts(jmespath.compile(path), events)
    said = _joined([_marks(event, _facts(event.data), text) for event, text in zip(events, texts, strict=True)], texts)
    step = "Leave `reply` out" if path == "@" else f"Try {_setting(path)}"
    return (f'{step}, which reads it as "{said}". ' if said else "") + f"The answer has {app_paths.shape(documents)}."


def _setting(path: str) -> str:
    """As it must be written in YAML."""
    is_plain = re.fullmatch(r'\w[\w.\[\]"-]*', path)
    return f"`reply: {path if is_plain else json.dumps(path, ensure_ascii=False)}`"
