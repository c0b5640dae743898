"""OpenAI's Responses."""

from dataclasses import replace
from typing import Any

from gate.models.outcomes import CUT_SHORT, Outcome, Question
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
)
from gate.models.wires.faults import error_in, failure
from gate.models.wires.tools import tool_calls

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_SAID = ("response.output_text.delta", "response.refusal.delta")


def encode(question: Question, style: Style) -> Json:
    items = question.messages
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


def _outcome(data: Json, texts: list[str]) -> Outcome:
    calls = (item for item in mappings(data.get("output")) if string(item.get("type")).endswith("_call"))
    # A built-in tool has only a type.
    said = spoken(texts, tool_calls(call | {"name": call.get("name") or call["type"]} for call in calls))
    if error := error_in(data):
        return failure(error, partial=said)
    status = data.get("status")
    if not isinstance(data.get("output"), list) or status not in (None, "completed", "incomplete"):
        return lacking("no finished response")
    tokens, reason = counted(data.get("usage"), "input_tokens", "output_tokens"), "stop"
    if status == "incomplete":
        filtered = mapping(data.get("incomplete_details")).get("reason") == "content_filter"
        reason = "content_filter" if filtered else CUT_SHORT
    return finished(replace(said, counted=tokens, model=data.get("model")), reason)
