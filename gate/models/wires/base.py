"""The shape of a wire, and the reading of JSON that may hold anything."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from gate.core.run import ToolCall
from gate.models.outcomes import CUT_SHORT, Completion, Counted, Failure, Outcome, Question

Json = dict[str, Any]
CACHE_MARKS: dict[str, Json] = {
    "openai": {"prompt_cache_breakpoint": {"mode": "explicit"}},
    "anthropic": {"cache_control": {"type": "ephemeral"}},
}
BROKEN_OFF = Failure("transient", "a stream that broke off", billed=True)
_CAPPED = {"length", "max_tokens", "max_output_tokens", "model_length", "token_limit", "model_context_window_exceeded"}
_FILTERED = (
    *("content_filter", "refusal", "guardrail_intervened"),
    *("safety", "blocklist", "prohibited_content", "spii", "model_armor"),
)
_ABANDONED = {"error", "abort", "schema_enforcement_failed", "pup_limited_disabled", "language", "recitation"}


@dataclass(frozen=True, slots=True)
class Style:
    """How to ask."""

    model: str
    fields: Mapping[str, Any]
    structure: str | None
    """The kind of structured output to ask for, if the question has a schema."""
    cache: str
    session: str


class Event(NamedTuple):
    """One event of a stream, or one of several JSON lines."""

    name: str
    text: str
    data: Any
    """None if the text is not JSON."""

    @property
    def label(self) -> str:
        """Its name and its type. "message" is the name of an event that was given none."""
        return f"{'' if self.name == 'message' else self.name} {kind_of(self.data)}".strip()

    @property
    def named(self) -> Any:
        """The data with the event's name in it, where a path can test it."""
        has_place = isinstance(self.data, dict) and self.name not in ("", "message")
        return {"event": self.name} | self.data if has_place else self.data


class Wire(Protocol):
    def encode(self, question: Question, style: Style) -> object: ...

    def decode(self, document: Any) -> Outcome: ...

    def decode_stream(self, events: list[Event]) -> Outcome: ...


def parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def kind_of(item: Any) -> str:
    data = mapping(item)
    return next((data[key] for key in ("role", "type", "event", "kind", "status") if string(data.get(key))), "")


def by_plain_name(data: Json) -> Json:
    """So that toolName and tool_name are one."""
    return {str(name).replace("_", "").lower(): value for name, value in data.items()}


def number(value: Any) -> float | None:
    try:
        found = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return found if math.isfinite(found) and 0 <= found < 1e9 else None


def whole(value: Any) -> int | None:
    return None if (found := number(value)) is None else int(found)


def spoken(pieces: Iterable[str], calls: Sequence[ToolCall]) -> Completion:
    """All that left the model: its text, a refusal, and tool calls."""
    said = [piece for piece in pieces if piece.strip()]
    written = [f"[tool call] {call.name}({call.arguments})" for call in calls]
    return Completion("\n\n".join(said + written), raw="\n\n".join(said), calls=tuple(calls))


def counted(usage: Any, prompt_name: str, completion_name: str) -> Counted:
    """OpenAI's two spellings of `usage`, with what other servers leave out of it put back."""
    usage = mapping(usage)
    details = mapping(usage.get(f"{prompt_name}_details"))
    prompt, completion = whole(usage.get(prompt_name)), whole(usage.get(completion_name))
    cached = whole(details.get("cached_tokens")) or 0
    if prompt is not None and (total := whole(usage.get("total_tokens"))):
        # Gemini and xAI count thinking only in the total.
        completion = max(completion or 0, total - prompt - (cached if cached > prompt else 0))
    if prompt is not None and cached > prompt:
        prompt += cached
    cost = number(usage.get("cost"))
    if usage.get("is_byok"):
        # With the user's own key, OpenRouter's cost is only its fee.
        upstream = number(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
        cost = None if upstream is None else upstream + (cost or 0)
    return Counted(prompt, completion, cached, whole(details.get("cache_write_tokens")) or 0, cost)


def finished(completion: Completion, reason: object) -> Outcome:
    """The completion, by what its API's word for the ending means."""
    word = "" if reason is None else str(reason)
    plain = word.lower().replace("-", "_")
    # Gemini's compatible endpoint gives the true reason after `content_filter: `.
    if plain.rpartition(" ")[2] in _ABANDONED or "malformed_" in plain:
        return Failure("transient", f"HTTP 200 with finish_reason {word}", status=200, billed=True)
    reason = CUT_SHORT if plain in _CAPPED else word or None
    return replace(completion, finish_reason=reason, filtered=plain.startswith(_FILTERED))


def lacking(what: str) -> Failure:
    return Failure("transient", f"HTTP 200 with {what}", status=200)
