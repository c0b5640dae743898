"""A conversation as the one text that is hashed, stored and judged."""

import re
from collections.abc import Sequence

from gate.core.run import Turn


def transcript(turns: Sequence[Turn]) -> str:
    """A baseline holds this text's hash, so its spelling must never change."""
    parts, number = [], 0
    for role, text in turns:
        number += role == "user"
        parts.append(f"[turn {number}, {role}]\n{text}")
    return "\n\n".join(parts)


def is_transcript(text: str) -> bool:
    return bool(re.match(r"\[turn [01], (system|user|assistant)\]\n", text))
