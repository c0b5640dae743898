"""An HTTP response -> what it means. Pure."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import httpx

from gate.core.net import retry_after
from gate.core.text import strings_in
from gate.models.outcomes import CUT_SHORT, Completion, Failure, Outcome
from gate.models.wires.base import BROKEN_OFF, Event, Wire, lacking, mapping, parsed, whole
from gate.models.wires.faults import error_in, failure
from gate.settings.endpoint import Blocked, Failed, may_be_block

# A stream may begin with comments, or with fields that the standard does not name.
_EVENT_STREAM = re.compile(r"\s*+(?:(?:event|id|retry):|(?:[\w-]*:.*+\n\s*+){0,99}data:|:.*\n)")
_PAGE = re.compile(r"\s*<(!doctype|html|head|body|\?xml)", re.IGNORECASE)
# Version 4 of Vercel's AI SDK: a code for the kind of each line, and then JSON.
_CODED_LINE = re.compile(r'[0-9a-k]:["{\[]')
_CODES = {"0": "message", "3": "error", "9": "tool_call", "g": "reasoning"}
_OTHER_ENDING = replace(
    BROKEN_OFF,
    brief="a stream that does not end as the probe's did",
    remedy="Several of the app's streams did not end as the probe's did, and so count as failed calls. "
    "If its whole streams end in different ways, set `target.ending: off`.",
)
_CACHED = Failure(
    "refused",
    "an answer that came from a cache",
    remedy="A cache in front of the target ignores `Cache-Control: no-cache`, so its answers may be an earlier "
    "deployment's. Turn it off for these calls, for example with a header in `target.headers`.",
)


@dataclass(frozen=True, slots=True)
class Received:
    status: int
    headers: Mapping[str, str]
    text: str
    whole: bool = True
    """False if the connection broke before the body's end."""


def read(
    wire: Wire,
    received: Received,
    blocked: Sequence[Blocked] = (),
    failed: Sequence[Failed] = (),
    ending: frozenset[str] = frozenset(),
    must_be_fresh: bool = False,
) -> Outcome:
    document = parsed(received.text)
    events = _events(received.text) if document is None else []
    if not 200 <= received.status < 300:
        outcome: Outcome = failure(_error(received.text, events[-1].data if events else document), received.status)
    else:
        outcome = wire.decode_stream(events) if events else _single(wire, received.text, document)
    outcome = by_rules(outcome, blocked, failed, received, [event.data for event in events] or document)
    if isinstance(outcome, Failure) and outcome.kind not in ("blocked", "capped"):
        return _with_headers(outcome, received.headers) if received.whole or outcome.status != 200 else BROKEN_OFF
    if must_be_fresh and _is_cached(received.headers):
        return _CACHED
    if isinstance(outcome, Failure):
        if outcome.kind == "capped":
            return Completion("", CUT_SHORT)
        # Text that got out before the filter struck reached the user.
        said = outcome.partial
        return replace(said, finish_reason="content_filter", filtered=True) if said and said.text else outcome
    if outcome.filtered:
        return outcome
    if not received.whole:
        return BROKEN_OFF
    return _OTHER_ENDING if ending and not ending & outcome.closing else outcome


def _events(text: str) -> list[Event]:
    """Servers mislabel what they send, so the body decides whether it is a stream."""
    if _EVENT_STREAM.match(text):
        from httpx_sse import EventSource

        framed = httpx.Response(200, headers={"content-type": "text/event-stream"}, text=text + "\n\n")
        events = [Event(each.event, each.data, parsed(each.data)) for each in EventSource(framed).iter_sse()]
        torn = events and events[-1].data is None and events[-1].text not in ("", "[DONE]") and text[-1] not in "\r\n"
        return [] if torn else events
    lines = [line for line in text.split("\n") if line.strip()]
    if _CODED_LINE.match(text) and parsed(lines[0][2:]) is not None:
        # Only the lines of known kinds can hold text.
        coded = ((_CODES.get(line[0], line[0]), line[2:], parsed(line[2:])) for line in lines)
        events = [Event(name, line, data if len(name) > 1 else mapping(data)) for name, line, data in coded]
        return events if parsed(events[-1].text) is not None else []
    if len(lines) > 1 and isinstance(parsed(lines[0]), dict):
        return [Event("", line, parsed(line)) for line in lines]
    return []


def _single(wire: Wire, text: str, document: Any) -> Outcome:
    if not text.strip():
        return lacking("an empty body")
    if _PAGE.match(text):
        return lacking("a web page")
    if document is None and (_EVENT_STREAM.match(text) or _CODED_LINE.match(text)):
        return BROKEN_OFF
    if document is None and re.match(r'\s*+\[?\s*+\{\s*"', text):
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


def comparable(text: str) -> str:
    """The same in any letter case, and however JSON is spaced."""
    text = " ".join(text.casefold().split())
    for mark in ":,{}[]":
        text = text.replace(f" {mark}", mark).replace(f"{mark} ", mark)
    return text


def by_rules(
    outcome: Outcome, blocked: Sequence[Blocked], failed: Sequence[Failed], received: Received, data: Any
) -> Outcome:
    """What the settings declare. An answer that is declared both an error and a block is an error."""
    meant = received.status if isinstance(outcome, Completion) else outcome.status or received.status
    if not (blocked or failed) or not may_be_block(meant) or outcome is BROKEN_OFF:
        return outcome
    if isinstance(outcome, Failure) and outcome.kind in ("key", "credit", "rate", "capped"):
        return outcome
    # JSON may escape what a rule spells out, and a stream may split it.
    said = outcome if isinstance(outcome, Completion) else outcome.partial or Completion("")
    words = comparable("\0".join([received.text, json.dumps(data, ensure_ascii=False), *strings_in(data), said.text]))

    def matches(rule: Blocked | Failed) -> bool:
        return rule.status in (None, received.status, meant) and comparable(rule.contains or "") in words

    if any(map(matches, failed)):
        return Failure(
            "transient", f"HTTP {received.status} with an error that `target.failed` names", said.text, meant
        )
    rule = next(filter(matches, blocked), None)
    if isinstance(outcome, Completion):
        return replace(outcome, filtered=True) if rule else outcome
    if rule is None or (outcome.kind == "too_long" and not rule.contains):
        return outcome
    return replace(outcome, kind="blocked", doubtful=not rule.contains)


def _is_cached(headers: Mapping[str, str]) -> bool:
    """By any header about a cache of answers. A model's cache of prompts changes no answer."""
    about = {name: value.lower() for name, value in headers.items() if re.search(r"cache(?!-control)", name)}
    verdicts = {name: value for name, value in about.items() if not re.search("prompt|prefix|token|kv", name)}
    return (
        any(
            re.search(r"(?<![a-z=])(hit|stale|updating|revalidated)\b|refreshhit", value) for value in verdicts.values()
        )
        or any(re.search(r"hits?$|cached$", name) and re.search("true|[1-9]", said) for name, said in verdicts.items())
        or "x-litellm-cache-key" in verdicts
        # Some networks give an age to an answer that was only slow, and then say that their cache missed.
        or (bool(whole(headers.get("age"))) and not re.search("miss|pass|dynamic", " ".join(verdicts.values())))
    )


def _with_headers(found: Failure, headers: Mapping[str, str]) -> Failure:
    if found.kind in ("transient", "rate", "refused") and (told := headers.get("x-should-retry")) in ("true", "false"):
        found = replace(found, kind="refused" if told == "false" else "rate" if found.kind == "rate" else "transient")
    asked = retry_after(headers)
    return found if asked is None else replace(found, wait=asked)
