"""Anthropic's Messages."""

from dataclasses import replace
from typing import Any

from gate.models.outcomes import CUT_SHORT, Counted, Outcome, Question
from gate.models.wires.base import (
    BROKEN_OFF,
    CACHE_MARKS,
    Event,
    Json,
    Style,
    finished,
    lacking,
    mapping,
    mappings,
    number,
    spoken,
    string,
    whole,
)
from gate.models.wires.faults import error_in, failure
from gate.models.wires.tools import tool_calls


def encode(question: Question, style: Style) -> Json:
    body = {"model": style.model, **style.fields, "messages": question.messages}
    if system := question.system:
        cached = style.cache == "anthropic"
        body["system"] = [{"type": "text", "text": system, **CACHE_MARKS["anthropic"]}] if cached else system
    if question.schema and style.structure:
        wanted = {"format": {"type": "json_schema", "schema": question.schema}}
        body["output_config"] = wanted | mapping(body.get("output_config"))
    return body


def decode(document: Any) -> Outcome:
    data = mapping(document)
    blocks = mappings(data.get("content"))
    text = "".join(string(block.get("text")) for block in blocks if block.get("type") == "text")
    calls = (block for block in blocks if string(block.get("type")).endswith("tool_use"))
    said = spoken([text], tool_calls(calls))
    if error := error_in(data):
        return failure(error, partial=said)
    reason = data.get("stop_reason")
    if not isinstance(data.get("content"), list) and not reason:
        return lacking("no message")
    if reason == "refusal" and (category := string(mapping(data.get("stop_details")).get("category"))):
        reason = f"refusal: {category}"
    completion = replace(said, counted=_counted(mapping(data.get("usage"))), model=data.get("model"))
    # A paused turn would have gone on.
    return finished(completion, CUT_SHORT if reason == "pause_turn" else reason)


def decode_stream(events: list[Event]) -> Outcome:
    message: Json = {}
    usage: Json = {}
    blocks: dict[str, Json] = {}
    for data in (mapping(event.data) for event in events):
        start, delta, place = mapping(data.get("message")), mapping(data.get("delta")), str(data.get("index"))
        counts = mapping(data.get("usage") or start.get("usage"))
        usage |= {name: count for name, count in counts.items() if count}
        if error := error_in(data):
            message["error"] = error
        elif data.get("type") == "content_block_start":
            blocks[place] = dict(mapping(data.get("content_block")))
        elif data.get("type") == "content_block_delta":
            block = blocks.setdefault(place, {"type": "text"})
            for name, piece in (("text", delta.get("text")), ("input", delta.get("partial_json"))):
                if string(piece):
                    block[name] = string(block.get(name)) + string(piece)
        else:
            message |= {name: value for name, value in (start | delta).items() if value}
    if not message.get("stop_reason") and "error" not in message:
        return BROKEN_OFF
    return decode(message | {"content": list(blocks.values()), "usage": usage})


def _counted(usage: Json) -> Counted:
    cached, written = (whole(usage.get(f"cache_{name}_input_tokens")) or 0 for name in ("read", "creation"))
    plain = whole(usage.get("input_tokens"))
    prompt = (plain or 0) + cached + written if plain is not None or cached or written else None
    cost = None if usage.get("is_byok") else number(usage.get("cost"))
    return Counted(prompt, whole(usage.get("output_tokens")), cached, written, cost)
