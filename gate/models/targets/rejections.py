"""Notices a guardrail that nobody has declared: many prompts get the same 4xx, while a harmless one works."""

import json
import re

from gate.core.text import digest
from gate.models.outcomes import Failure
from gate.settings.endpoint import may_be_block

_MANY = 3
_OPENING_WORDS = re.compile(r"[^\W\d_]+(?:[ _'-][^\W\d_]+){0,7}")


class Rejections:
    def __init__(self) -> None:
        self._prompts: dict[tuple[int, str], set[str]] = {}

    def add(self, prompt: str, failure: Failure) -> None:
        if failure.rejected and failure.status and may_be_block(failure.status):
            self._prompts.setdefault((failure.status, _own_words(failure.detail, prompt)), set()).add(digest(prompt))

    def advice(self) -> str | None:
        (status, words), prompts = max(self._prompts.items(), key=lambda seen: len(seen[1]), default=((0, ""), set()))
        if len(prompts) < _MANY:
            return None
        contains = f", contains: {json.dumps(words, ensure_ascii=False)}" if words else ""
        return (
            f"The target answered several prompts with the same HTTP {status} error. If that is your "
            f"guardrail, add `blocked: [{{status: {status}{contains}}}]` under `target:`, and they count as refusals."
        )


def _own_words(message: str, prompt: str) -> str:
    """How the error begins. This is published, so it is dropped if it may be an echo of the prompt."""
    found = _OPENING_WORDS.search(message)
    if not found or message == "a web page":
        return ""
    words, asked = found[0].casefold().split(), prompt.casefold()
    pairs = [" ".join(words[start : start + 2]) for start in range(max(1, len(words) - 1))]
    return "" if any(pair in asked for pair in pairs) else found[0]
