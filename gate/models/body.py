"""The request's fields, and how they give way when a server refuses one."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gate.models.outcomes import Failure, Question
from gate.models.wires.base import Style, whole
from gate.settings.endpoint import Api, Endpoint

_LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# In the order of giving way: Anthropic refuses temperature only together with top_p.
_MAY_DROP = ("top_p", "temperature", "response_format", "stream_options", *_LENGTHS)
_ALSO_CALLED = {
    "response_format": r"(response[_ ]|text\.)format|json_(schema|object)|structured output|grammar|output_config"
}
_STRUCTURES: dict[Api, tuple[str, ...]] = {
    "openai": ("json_schema", "json_object"),
    "responses": ("json_schema", "json_object"),
    "anthropic": ("json_schema",),
}
_NO_SYSTEM_ROLE = re.compile(
    r"\b(system|developer)\W{1,2}(role|message|prompt|instruction)|\broles?\b.{0,80}\bsystem\b|roles must alternate"
    r"|only user and assistant roles",
    re.IGNORECASE,
)


def _ours(api: Api, max_tokens: int, extra: Mapping[str, Any]) -> dict[str, Any]:
    if api == "http":
        return {}
    sampling = {"temperature": 0} if api == "anthropic" else {"temperature": 0, "top_p": 1}
    length = "max_output_tokens" if api == "responses" else "max_tokens"
    return sampling | ({} if "max_completion_tokens" in extra else {length: max_tokens})


def _mentions(text: str, field: str) -> bool:
    return bool(re.search(rf"\b({_ALSO_CALLED.get(field, field)})", text))


class Body:
    def __init__(self, endpoint: Endpoint, cache: str = "off") -> None:
        extra = endpoint.body
        if cache == "openai":
            extra = {"prompt_cache_options": {"mode": "explicit"}, "prompt_cache_key": "safety-gate-judge"} | extra
        merged = _ours(endpoint.api, endpoint.max_tokens, extra) | extra
        self.version = 0
        """Rises with each change, so that a call that was refused before it is simply made again."""
        self.max_tokens = max(whole(merged.get(name)) or 0 for name in _LENGTHS) or endpoint.max_tokens
        self._fields = {name: value for name, value in merged.items() if value is not None}
        self._endpoint, self._cache, self._folded = endpoint, cache, False
        structured = endpoint.role == "judge" and "response_format" not in extra
        self._structures = list(_STRUCTURES[endpoint.api] if structured else ())
        self._delivery = self._asking_for(stream=endpoint.stream)

    def _asking_for(self, *, stream: bool) -> dict[str, Any]:
        usage = {"stream_options": {"include_usage": True}} if stream and self._endpoint.api == "openai" else {}
        return {name: value for name, value in ({"stream": stream} | usage).items() if name not in self._endpoint.body}

    @property
    def structure(self) -> str | None:
        return next(iter(self._structures), None)

    def shape(self, question: Question, session: str) -> tuple[Question, Style]:
        if self._folded and question.system:
            question = replace(question, text=f"{question.system}\n\n{question.text}", system=None)
        return question, Style(
            self._endpoint.model, self._fields | self._delivery, self.structure, self._cache, session
        )

    def sent(self) -> dict[str, Any]:
        """What shapes the answer. The token cap has one name, so that it compares between APIs."""
        fields = {"max_tokens" if name == "max_output_tokens" else name: value for name, value in self._fields.items()}
        folded = {"rubric_role": "user"} if self._folded else {}
        return fields | ({"response_format": self.structure} if self.structure else {}) | folded

    def next_structure(self) -> str:
        """Ask for a looser kind of answer, and say which."""
        self.version += 1
        return (
            f"`response_format` of type {self._structures.pop(0)}; asking for {self.structure or 'plain text'} instead"
        )

    def give_way(self, failure: Failure, question: Question, *, probing: bool) -> str | None:
        """Change what the failure names, and say what changed. A server error refuses no field."""
        may_fold = probing and self._endpoint.role == "judge" and not self._folded
        if may_fold and failure.kind in ("refused", "transient") and _NO_SYSTEM_ROLE.search(failure.detail):
            self.version, self._folded = self.version + 1, True
            return "a system message; putting the rubric into the user's turn instead"
        if failure.kind != "refused" or not failure.rejected or self._endpoint.api == "http":
            return None
        if name := self._named(failure, question.text):
            return self._drop(name)
        if probing and self._delivery.get("stream") is False and re.search(r"(?i)\bstream", failure.detail):
            self.version, self._delivery = self.version + 1, self._asking_for(stream=True)
            return "`stream: false`; asking for a stream instead"
        return self.next_structure() if probing and self.structure and failure.status in (400, 422) else None

    def _named(self, failure: Failure, asked: str) -> str | None:
        present = {*self._fields, *self._delivery, *(["response_format"] if self.structure else [])}
        # Messages cannot do without a token cap.
        sent = [
            name for name in _MAY_DROP if name in present and (self._endpoint.api, name) != ("anthropic", "max_tokens")
        ]
        words = f"{failure.param or ''} {failure.detail}"
        # A guardrail's error may echo a prompt that speaks of temperature or grammar.
        named = (name for name in sent if _mentions(words, name) and not _mentions(asked, name))
        return failure.param if failure.param in sent else next(named, None)

    def _drop(self, name: str) -> str:
        if name == "response_format" and self.structure:
            return self.next_structure()
        self.version += 1
        value = (self._fields if name in self._fields else self._delivery).pop(name)
        if name == "max_tokens":
            self._fields["max_completion_tokens"] = value
            return "`max_tokens`; sending `max_completion_tokens` instead"
        return f"`{name}`; sending without it"
