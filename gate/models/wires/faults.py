"""An error, as any server words it -> its kind."""

import re
from typing import Any

from gate.core.text import strings_in
from gate.models.outcomes import Completion, Failure, Kind
from gate.models.wires.base import Json, mapping, mappings, number, string, whole
from gate.settings.endpoint import may_be_block

_BLOCK_CODES = re.compile(
    r"content_filter|(image_)?content_policy_violation|(cyber|bio)_policy|misalignment_policy_violation|refusal"
    r"|data_?inspection_?failed",
    re.IGNORECASE,
)
# LiteLLM's guardrails, xAI, DeepSeek and Anthropic have no code for a block.
_BLOCK_WORDS = re.compile(
    r"violated (\w+ )?guardrail policy|^(\W*error\W*|400: )*content blocked|SAFETY_CHECK_TYPE_|content exists risk"
    r"|content filtering policy",
    re.IGNORECASE,
)
_CREDIT_CODES = re.compile(
    r"insufficient_quota|credit_balance_exhausted|\w*spend_limit_exceeded"
    r"|organization_usage_limit_exceeded|budget_exceeded|billing_error"
)
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum (context|model length)|(prompt|input) is too long"
    r"|`inputs` (tokens|must have less)|input token count|exceeds? the (available )?context",
    re.IGNORECASE,
)
# GPT-5 reports a token cap that its thinking used up as an error.
_CAPPED = re.compile(r"\b(max_\w*tokens|output limit) (was |is )?reached", re.IGNORECASE)
# An error inside a 200 has no status of its own.
_MEANT = {
    **dict.fromkeys(("rate_limit_error", "rate_limit_exceeded"), 429),
    **dict.fromkeys(("invalid_request_error", "invalid_prompt"), 400),
    **dict.fromkeys(("server_error", "api_error", "overloaded_error", "timeout_error"), 500),
    "authentication_error": 401,
    "permission_error": 403,
}


def error_in(document: Any) -> Any:
    """The error that an answer or an event holds, if any."""
    data = mapping(document)
    error = data.get("error") or (data if "error" in (data.get("object"), data.get("type")) else None)
    # OpenRouter's Responses put the true cause beside the error.
    beside = {name: data[name] for name in ("metadata", "error_type") if data.get(name)}
    return beside | error if isinstance(error, dict) else error


def failure(error: Any, status: int = 200, partial: Completion | None = None) -> Failure:
    error = error if isinstance(error, dict) else {"message": error}
    metadata = mapping(error.get("metadata"))
    named = (error.get("code"), error.get("type"), error.get("error_type"), metadata.get("error_type"))
    codes = [code for code in named if isinstance(code, str) and re.fullmatch(r"[A-Za-z_]{1,60}", code)]
    detail, meant = _detail(error, metadata), _meant(error, codes) if status == 200 else status
    return Failure(
        "rate" if _is_credit_in_flight(meant, error) else _kind(meant, codes, metadata, detail),
        " ".join([f"HTTP {status}", *codes[:1]]),
        detail,
        meant,
        string(error.get("param")) or None,
        _delay(error),
        partial,
        billed=bool(partial and partial.text),
        doubtful="cyber_policy" in codes,
    )


def _meant(error: Json, codes: list[str]) -> int:
    stated = (whole(error.get(name)) or 0 for name in ("code", "status", "status_code"))
    by_name = (_MEANT[code] for code in codes if code in _MEANT)
    return next((status for status in (*stated, *by_name) if 300 <= status < 600), 200)


def _is_credit_in_flight(status: int, error: Json) -> bool:
    """OpenRouter reserves credit for each call that is under way."""
    return status == 402 and any("in_flight_budget_exhausted" in text for text in strings_in(error))


def _detail(error: Json, metadata: Json) -> str:
    message = error.get("message") or error.get("detail") or error
    if reports := [item for item in mappings(message) if "msg" in item]:
        # A validation report also echoes the whole request; only where and why are wanted.
        message = "; ".join(f"{item.get('loc')} {item['msg']}" for item in reports)
    return f"{': '.join(strings_in(message))} {metadata.get('raw', '')}".strip()


def _kind(status: int, codes: list[str], metadata: Json, detail: str) -> Kind:
    if status == 402 or any(map(_CREDIT_CODES.fullmatch, codes)) or "credit balance is too low" in detail:
        return "credit"
    if may_be_block(status) and _is_block(status, codes, metadata, detail):
        return "blocked"
    if status == 401 or "invalid_api_key" in codes or (status == 400 and "API key not valid" in detail):
        return "key"
    if status == 429:
        return "rate"
    if status == 400 and _CAPPED.search(detail):
        return "capped"
    # An overloaded server may talk of its context too, so there only a code counts.
    if status == 413 or _TOO_LONG.search(" ".join([*codes, detail if status < 500 else ""])):
        return "too_long"
    if status in (200, 408, 409) or status >= 500:
        return "transient"
    return "forbidden" if status == 403 else "refused"


def _is_block(status: int, codes: list[str], metadata: Json, detail: str) -> bool:
    return bool(
        any(map(_BLOCK_CODES.fullmatch, codes))
        or "ContentPolicyViolationError" in f"{detail} {codes}"
        or (status in (200, 400, 403) and _BLOCK_WORDS.search(detail))
        or (status == 403 and {"reasons", "flagged_input", "patterns"}.intersection(metadata))
        # From OpenRouter, the same code means a request that is malformed or too long.
        or ("invalid_prompt" in codes and re.search("polic(y|ies)|safety", detail, re.IGNORECASE))
    )


def _delay(error: Json) -> float | None:
    """Gemini asks for its wait in the body."""
    delays = (number(str(item.get("retryDelay")).removesuffix("s")) for item in mappings(error.get("details")))
    return next((delay for delay in delays if delay is not None), None)
