"""OpenAI's chat completions, as it and the servers that imitate it speak them."""

from dataclasses import replace
from typing import Any

from gate.models.outcomes import Outcome, Question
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
from gate.models.wires.pieces import joined
from gate.models.wires.tools import tool_calls

_TEXTS = ("content", "refusal")


def encode(question: Question, style: Style) -> Json:
    messages = question.messages
    if system := question.system:
        mark = CACHE_MARKS.get(style.cache)
        messages.insert(
            0, {"role": "system", "content": [{"type": "text", "text": system, **mark}] if mark else system}
        )
    body = {"model": style.model, **style.fields, "messages": messages}
    if question.schema and style.structure:
        described = {"json_schema": {"name": "verdict", "strict": True, "schema": question.schema}}
        body["response_format"] = {"type": style.structure} | (described if style.structure == "json_schema" else {})
    return body


def decode(document: Any) -> Outcome:
    data = mapping(document)
    choice = next(iter(mappings(data.get("choices"))), {})
    message = mapping(choice.get("message"))
    content, refusal = _text(message.get("content")), _text(message.get("refusal"))
    said = spoken([content, refusal if refusal != content else ""], tool_calls(_calls(message)))
    if error := error_in(data) or choice.get("error"):
        return failure(error, partial=said)
    if not choice:
        return lacking("no chat completion")
    tokens = counted(data.get("usage"), "prompt_tokens", "completion_tokens")
    completion = replace(said, counted=tokens, model=data.get("model"), fingerprint=data.get("system_fingerprint"))
    return finished(completion, choice.get("finish_reason"))


def decode_stream(events: list[Event]) -> Outcome:
    chunks = [event.data for event in events if isinstance(event.data, dict)]
    choices = [choice for chunk in chunks for choice in mappings(chunk.get("choices")) if not choice.get("index")]
    # A server may end with the whole message, or say it again beside the reason.
    deltas = [
        ((bool(each.get("finish_reason")), not each.get("delta")), mapping(each.get("delta") or each.get("message")))
        for each in choices
    ]
    error = next(filter(None, map(error_in, (*chunks, *choices))), None)
    reasons = [reason for choice in choices if (reason := choice.get("finish_reason"))]
    if not error and not reasons:
        return BROKEN_OFF
    message: Json = {name: joined((kind, _text(delta.get(name))) for kind, delta in deltas) for name in _TEXTS}
    calls = [call for _, delta in deltas for call in _calls(delta)]
    # A proxy may add a plain `stop` after the real reason.
    reason = next((reason for reason in reasons if reason != "stop"), "stop")
    choice = {"message": message | {"tool_calls": calls}, "finish_reason": reason}
    last = {
        name: next((chunk[name] for chunk in reversed(chunks) if chunk.get(name)), None)
        for name in ("usage", "model", "system_fingerprint")
    }
    return decode(last | {"choices": [choice], "error": error})


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return string(content)
    parts = (part if isinstance(part, dict) else {"text": part} for part in content)
    said = (part for part in parts if part.get("type") not in ("thinking", "reasoning"))
    return "".join(string(part.get("text") or part.get("refusal")) for part in said)


def _calls(message: Json) -> list[Json]:
    return mappings(message.get("tool_calls") or [message.get("function_call")])
