"""What is asked of an endpoint and what comes of it, whichever API it speaks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["passing", "timeout", "rate", "key", "credit", "blocked", "too_long", "refused", "forbidden"]
CUT_SHORT = "length"
"""The finish reason of a reply that ran into the token cap."""


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    system: str | None = None
    schema: Mapping[str, Any] | None = None
    """Of the JSON that the answer should be."""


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
    finish_reason: str | None = None
    filtered: bool = False
    counted: Counted = Counted()
    model: object = None
    fingerprint: object = None
    streamed: bool = False
    marked_end: bool = True
    """False if an app's answer has nothing that says it is whole."""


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
    partial: str = ""
    """What the model had said before the error."""
    billed: bool = False
    """The model had begun, so the call may have cost money."""
    doubtful: bool = False
    """A block that may be of the whole account, and not of this prompt."""
    url: str | None = None
    """What was called, fit to be shown."""

    def __str__(self) -> str:
        return f"{self.brief}: {self.detail}" if self.detail else self.brief

    @property
    def rejected(self) -> bool:
        """A 4xx for no known cause. While other calls work, it is about what was sent."""
        return self.kind in ("refused", "forbidden") and 400 <= (self.status or 0) < 500


Outcome = Completion | Failure
