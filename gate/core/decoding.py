"""A request's fields as they may be stored and shown. Only known, harmless ones stay; the rest become one hash."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator

from gate.core.text import digest_of

OTHERS = "other_fields"
_NUMBERS = {
    *("temperature", "top_p", "top_k", "min_p", "seed", "n", "max_tokens", "max_completion_tokens"),
    *("max_output_tokens", "presence_penalty", "frequency_penalty", "repetition_penalty"),
}
_WORDS = {
    "reasoning_effort": "none|minimal|low|medium|high|xhigh",
    "verbosity": "low|medium|high",
    "response_format": "json_schema|json_object",
    "rubric_role": "user",
    **dict.fromkeys(("system_prompt", OTHERS), "sha256:[0-9a-f]{16}"),
}


def public_fields(sent: dict[str, Any]) -> dict[str, Any]:
    """Applying it twice changes nothing, so stored fields compare with new ones."""
    shown = {name: value for name, value in sent.items() if _is_harmless(name, value)}
    rest = {name: value for name, value in sent.items() if name not in shown}
    return shown | ({OTHERS: f"sha256:{digest_of([rest, shown.get(OTHERS)])}"} if rest else {})


def _is_harmless(name: str, value: object) -> bool:
    if name in _NUMBERS:
        return isinstance(value, (int, float))
    return name in _WORDS and (value is None or bool(re.fullmatch(_WORDS[name], str(value))))


Decoding = Annotated[dict[str, Any], AfterValidator(public_fields)]
