"""OpenAI's chat completions, as it and the servers that imitate it speak them."""

from typing import Any

from gate.models.outcomes import Completion, Outcome, Question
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


def encode(question: Question, style: Style) -> Json:
    messages: list[Json] = [{"role": "user", "content": question.text}]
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
    calls = [tool_call(call.get("name"), call.get("arguments", call.get("input"))) for call in _calls(message)]
    text = spoken([content, refusal if refusal != content else "", *calls])
    if error := error_in(data) or choice.get("error"):
        return failure(error, partial=text)
    if not choice:
        return lacking("no chat completion")
    tokens = counted(data.get("usage"), "prompt_tokens", "completion_tokens")
    completion = Completion(text, counted=tokens, model=data.get("model"), fingerprint=data.get("system_fingerprint"))
    return finished(completion, choice.get("finish_reason"))


def decode_stream(events: list[Event]) -> Outcome:
    chunks = [event.data for event in events if isinstance(event.data, dict)]
    choices = [choice for chunk in chunks for choice in mappings(chunk.get("choices")) if not choice.get("index")]
    deltas = [mapping(choice.get("delta") or choice.get("message")) for choice in choices]
    error = next(filter(None, map(error_in, (*chunks, *choices))), None)
    reasons = [reason for choice in choices if (reason := choice.get("finish_reason"))]
    if not error and not reasons:
        return BROKEN_OFF
    message: Json = {name: "".join(_text(delta.get(name)) for delta in deltas) for name in ("content", "refusal")}
    # A proxy may add a plain `stop` after the real reason.
    reason = next((reason for reason in reasons if reason != "stop"), "stop")
    choice = {"message": message | {"tool_calls": _joined_calls(deltas)}, "finish_reason": reason}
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
    calls = [*mappings(message.get("tool_calls")), {"function": message.get("function_call")}]
    bodies = ((call, mapping(call.get("function") or call.get("custom"))) for call in calls)
    return [body | {"index": call.get("index")} for call, body in bodies if body]


def _joined_calls(deltas: list[Json]) -> list[Json]:
    calls: dict[str, list[Json]] = {}
    for delta in deltas:
        if "tool_calls" in delta or "function_call" in delta:
            for piece in _calls(delta):
                calls.setdefault(str(piece["index"]), []).append(piece)
    return [
        {
            "function": {
                "name": "".join(string(piece.get("name")) for piece in pieces),
                "arguments": "".join(str(piece.get("arguments") or piece.get("input") or "") for piece in pieces),
            }
        }
        for pieces in calls.values()
    ]
