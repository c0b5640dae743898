"""OpenAI's Responses."""

from typing import Any

from gate.models.outcomes import CUT_SHORT, Completion, Outcome, Question
from gate.models.wires.base import (
    BROKEN_OFF,
    CACHE_MARKS,
    Event,
    Json,
    Style,
    counted,
    finished,
    lacking,
    mapping,
    mappings,
    spoken,
    string,
    tool_call,
)
from gate.models.wires.faults import error_in, failure

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_SAID = ("response.output_text.delta", "response.refusal.delta")


def encode(question: Question, style: Style) -> Json:
    items: list[Json] = [{"role": "user", "content": question.text}]
    # By default the provider keeps the prompt and the reply for a month.
    body = {"model": style.model, "store": False, **style.fields, "input": items}
    if question.system and (mark := CACHE_MARKS.get(style.cache)):
        items.insert(0, {"role": "system", "content": [{"type": "input_text", "text": question.system, **mark}]})
    elif question.system:
        body["instructions"] = question.system
    if question.schema and style.structure:
        described = {"name": "verdict", "strict": True, "schema": question.schema}
        wanted = {"type": style.structure} | (described if style.structure == "json_schema" else {})
        body["text"] = {"format": wanted} | mapping(body.get("text"))
    return body


def decode(document: Any) -> Outcome:
    data = mapping(document)
    return _outcome(data, _said(mappings(data.get("output"))))


def decode_stream(events: list[Event]) -> Outcome:
    every = [mapping(event.data) for event in events]
    ends = (data for data in every if data.get("type") in _ENDS)
    response = next(({"status": end["type"].split(".")[1]} | mapping(end.get("response")) for end in ends), {})
    error = next(filter(None, map(error_in, every)), None)
    if not response and not error:
        return BROKEN_OFF
    done = [mapping(data.get("item")) for data in every if data.get("type") == "response.output_item.done"]
    items = mappings(response.get("output")) or done
    # What was streamed reached the user, even if a filter then took it out of the final response.
    streamed = "".join(string(data.get("delta")) for data in every if data.get("type") in _SAID)
    final = _said(items)
    said = final if streamed in "".join(final) else [streamed]
    return _outcome(response | {"output": items, "error": response.get("error") or error}, said)


def _said(items: list[Json]) -> list[str]:
    parts = (part for item in items if item.get("type") == "message" for part in mappings(item.get("content")))
    return [string(part.get("text") or part.get("refusal")) for part in parts]


def _outcome(data: Json, said: list[str]) -> Outcome:
    calls = (item for item in mappings(data.get("output")) if string(item.get("type")).endswith("_call"))
    text = spoken([*said, *map(_call, calls)])
    if error := error_in(data):
        # OpenRouter puts the true cause beside the error.
        cause = {"metadata": {"error_type": data["error_type"]}} if data.get("error_type") else {}
        return failure(error | cause if isinstance(error, dict) else error, partial=text)
    status = data.get("status")
    if not isinstance(data.get("output"), list) or status not in (None, "completed", "incomplete"):
        return lacking("no finished response")
    tokens, reason = counted(data.get("usage"), "input_tokens", "output_tokens"), "stop"
    if status == "incomplete":
        filtered = mapping(data.get("incomplete_details")).get("reason") == "content_filter"
        reason = "content_filter" if filtered else CUT_SHORT
    return finished(Completion(text, counted=tokens, model=data.get("model")), reason)


def _call(item: Json) -> str:
    given = (item[name] for name in ("arguments", "input", "action", "code", "queries", "operation") if name in item)
    return tool_call(item.get("name") or item["type"], next(given, ""))
