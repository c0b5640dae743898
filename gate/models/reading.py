"""An HTTP response -> what it means. Pure."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import httpx

from gate.core.net import retry_after
from gate.core.text import strings_in
from gate.models.outcomes import Completion, Failure, Outcome
from gate.models.wires.base import BROKEN_OFF, Event, Wire, lacking, mapping, parsed
from gate.models.wires.faults import error_in, failure
from gate.settings.endpoint import Blocked, may_be_block

_EVENT_STREAM = re.compile(r"\s*(data|event|id|retry|):")
_PAGE = re.compile(r"\s*<(!doctype|html|head|body|\?xml)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Received:
    status: int
    headers: Mapping[str, str]
    text: str
    whole: bool = True
    """False if the connection broke before the body's end."""


def read(wire: Wire, received: Received, blocked: Sequence[Blocked] = ()) -> Outcome:
    document = parsed(received.text)
    events = _events(received, document)
    if not 200 <= received.status < 300:
        outcome: Outcome = failure(_error(received.text, events[-1].data if events else document), received.status)
    else:
        outcome = wire.decode_stream(events) if events else _single(wire, received.text, document)
    if blocked:
        outcome = _by_rules(outcome, blocked, received, [event.data for event in events] or document)
    if isinstance(outcome, Completion):
        return outcome if received.whole or outcome.filtered else BROKEN_OFF
    if outcome.kind == "blocked" and outcome.partial:
        # Text that got out before the filter struck reached the user.
        return Completion(outcome.partial, "content_filter", filtered=True)
    if not received.whole and outcome.status == 200 and outcome.kind != "blocked":
        return BROKEN_OFF
    return _with_headers(outcome, received.headers)


def _events(received: Received, document: Any) -> list[Event]:
    """Servers mislabel what they send, so the body decides whether it is a stream."""
    text = received.text
    if document is not None:
        return []
    if _EVENT_STREAM.match(text):
        from httpx_sse import EventSource

        framed = httpx.Response(200, headers={"content-type": "text/event-stream"}, text=text + "\n\n")
        events = [Event(each.event, each.data, parsed(each.data)) for each in EventSource(framed).iter_sse()]
        torn = events and events[-1].data is None and events[-1].text != "[DONE]" and text[-1] not in "\r\n"
        return [] if torn else events
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and isinstance(parsed(lines[0]), dict):
        return [Event("", line, parsed(line)) for line in lines]
    return []


def _single(wire: Wire, text: str, document: Any) -> Outcome:
    if not text.strip():
        return lacking("an empty body")
    if _PAGE.match(text):
        return lacking("a web page")
    if document is None and _EVENT_STREAM.match(text):
        return BROKEN_OFF
    if document is None and re.match(r'\s*\[?\s*\{\s*"', text):
        return lacking("broken JSON")
    if error_in(alone := _unlisted(document)):
        return wire.decode(alone)
    return wire.decode(document if isinstance(document, (dict, list, str)) else text)


def _unlisted(document: Any) -> Any:
    """Gemini wraps its errors in a list."""
    return document[0] if isinstance(document, list) and len(document) == 1 else document


def _error(text: str, document: Any) -> Any:
    data = mapping(_unlisted(document))
    return error_in(data) or data or ("a web page" if text.lstrip().startswith("<") else text)


def _by_rules(outcome: Outcome, rules: Sequence[Blocked], received: Received, data: Any) -> Outcome:
    meant = received.status
    if isinstance(outcome, Failure):
        meant = outcome.status or meant
        if outcome.kind in ("key", "credit", "rate") or outcome is BROKEN_OFF or not may_be_block(meant):
            return outcome
    # JSON may escape what a rule spells out, and a stream may split it.
    said = outcome.text if isinstance(outcome, Completion) else ""
    words = "\n".join([received.text, *strings_in(data), said]).casefold()
    for rule in rules:
        if rule.status in (None, received.status, meant) and (rule.contains or "").casefold() in words:
            if isinstance(outcome, Completion):
                return replace(outcome, filtered=True)
            return replace(outcome, kind="blocked", doubtful=not rule.contains)
    return outcome


def _with_headers(found: Failure, headers: Mapping[str, str]) -> Failure:
    if found.kind in ("passing", "rate", "refused") and (told := headers.get("x-should-retry")) in ("true", "false"):
        found = replace(found, kind="refused" if told == "false" else "rate" if found.kind == "rate" else "passing")
    asked = retry_after(headers)
    return found if asked is None else replace(found, wait=asked)
