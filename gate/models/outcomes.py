"""What is asked of an endpoint and what comes of it, whichever API it speaks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from gate.core.run import ToolCall, Turn

Kind = Literal["transient", "timeout", "rate", "key", "credit", "blocked", "too_long", "capped", "refused", "forbidden"]
CUT_SHORT = "length"
"""The finish reason of a reply that ran into the token cap."""


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    system: str | None = None
    schema: Mapping[str, Any] | None = None
    """Of the JSON that the answer should be."""
    history: tuple[Turn, ...] = ()
    session: str | None = None
    """By default, each try has a new one."""
    ending: frozenset[str] = frozenset()
    """An app's answer is whole only if one of these marks closes it."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        return [{"role": role, "content": text} for role, text in (*self.history, ("user", self.text))]


class Ending(NamedTuple):
    """How one stream of an app ended."""

    marks: frozenset[str] = frozenset()
    may_vary: bool = False


@dataclass(frozen=True, slots=True)
class Counted:
    """Token counts as the server gave them. Any may be absent."""

    prompt: int | None = None
    """With the cached ones."""
    completion: int | None = None
    """With the thinking."""
    cached: int = 0
    written: int = 0
    cost: float | None = None


@dataclass(frozen=True, slots=True)
class Completion:
    text: str
    """All that left the model, with its tool calls written out."""
    finish_reason: str | None = None
    filtered: bool = False
    counted: Counted = Counted()
    model: object = None
    fingerprint: object = None
    raw: str = field(default="", repr=False)
    """The text without the calls. No secret is hidden in it, or in them."""
    calls: tuple[ToolCall, ...] = field(default=(), repr=False)
    closing: frozenset[str] = frozenset()
    """The marks of an app's events, from the last text on."""
    ending: Ending | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    kind: Kind
    brief: str
    """The status and code: safe to show."""
    detail: str = ""
    """The server's words, which may echo the prompt."""
    status: int | None = None
    param: str | None = None
    wait: float | None = None
    partial: Completion | None = None
    """What the model had said before the error."""
    billed: bool = False
    """The model had begun, so the call may have cost money."""
    doubtful: bool = False
    """A block that may be of the whole account, and not of this prompt."""
    url: str | None = None
    """What was called, fit to be shown."""
    remedy: str | None = None
    """The step that would mend it, if that is known. Safe to show."""

    def __str__(self) -> str:
        return f"{self.brief}: {self.detail}" if self.detail else self.brief

    @property
    def rejected(self) -> bool:
        """A 4xx for no known cause. While other calls work, it is about what was sent."""
        return self.kind in ("refused", "forbidden") and 400 <= (self.status or 0) < 500


Outcome = Completion | Failure
