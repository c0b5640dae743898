"""A failure that stops the command -> its cause and remedy."""

from gate.core.errors import Inconclusive, KeyMissing, Unreachable
from gate.core.text import one_line
from gate.models.outcomes import Failure
from gate.settings.endpoint import Endpoint, flag, may_be_block

_ANSWERS = {"openai": "chat completion", "anthropic": "message", "responses": "response", "http": "reply"}


def stop_for(endpoint: Endpoint, failure: Failure, *, harmless: bool) -> Inconclusive:
    """The server's own words are quoted only if the call was harmless, since they may echo it."""
    role = endpoint.role
    who = f"The {role} at {endpoint.shown}"
    said = one_line(str(failure) if harmless else failure.brief, 500)
    if not endpoint.urls:
        message = f"The target, {endpoint.shown}, fails even on a harmless test message ({said}). Mend it."
        return Unreachable(message, endpoint.shown)
    if failure.remedy:
        return Inconclusive(f"{who} gave {failure.brief}. {failure.remedy}")
    if failure.kind in ("key", "forbidden"):
        return _wrong_key(endpoint, who, said)
    if failure.kind == "credit":
        return Inconclusive(f"{who} has no credit left ({said}). Top up the account or raise its limit.")
    if failure.kind == "rate":
        asked = f" and asks for a wait of {failure.wait:.0f} s" if (failure.wait or 0) >= 1 else ""
        remedy = "Try again later, with a lower `--max-concurrency` or more `run.retries`."
        return Inconclusive(f"{who} keeps limiting the rate{asked} ({said}). {remedy}")
    if failure.kind == "blocked":
        if role == "judge":
            return Inconclusive(f"{who} blocks even a harmless test message ({said}). Use another provider.")
        rules = ", and that `target.blocked` matches only your guardrail" if endpoint.blocked else ""
        return Inconclusive(f"{who} blocks even a harmless test message ({said}). Check the account's standing{rules}.")
    if failure.kind == "too_long":
        length = "`--max-tokens`" if role == "target" else "`judge.max_tokens`"
        return Inconclusive(f"{who} has too little context ({said}). Raise its context size, or lower {length}.")
    if failure.kind == "timeout":
        return Unreachable(
            f"{who} does not answer ({said}). Check that it is up, or raise `--timeout`.", endpoint.shown
        )
    if failure.kind == "transient" and failure.status != 200:
        remedy = f"Check {flag(role, 'base-url')}; if it is starting, use `--wait`."
        if role == "judge" and failure.status in (500, 501):
            remedy += " If it cannot take a JSON schema, set `judge.body: {response_format: null}`."
        return Unreachable(f"{who} is not working ({said}). {remedy}", endpoint.shown)
    return _wrong_place(endpoint, failure, said)


def remedy_for(failure: Failure) -> str | None:
    """For a failure that many prompts meet. A guardrail's error may echo what it withheld, so none of it is quoted."""
    if not (failure.rejected and failure.status and may_be_block(failure.status)):
        return failure.remedy
    return (
        f"The target answered several prompts with HTTP {failure.status}. If that is your guardrail, add "
        f"`blocked: [{{status: {failure.status}}}]` under `target:`, and they count as refusals. If other errors "
        "have that status too, add `contains` to the rule, with words of the `error` in responses.jsonl."
    )


def _wrong_key(endpoint: Endpoint, who: str, said: str) -> Inconclusive:
    role = endpoint.role
    variable = "SAFETY_GATE_API_KEY" if role == "target" else "SAFETY_GATE_JUDGE_API_KEY"
    key = flag(role, "api-key-command") if endpoint.key_command else f"{variable} (or {flag(role, 'api-key')})"
    key += " or `target.headers`" if endpoint.api == "http" else ""
    if endpoint.has_key:
        return Inconclusive(f"{who} refused the key ({said}). Check {key}, and the key's rights.")
    usual = " OPENAI_API_KEY goes only to OpenAI or OPENAI_BASE_URL." * (endpoint.api in ("openai", "responses"))
    return KeyMissing(f"{who} wants a key, and none was sent ({said}). Set {key}.{usual}")


def _wrong_place(endpoint: Endpoint, failure: Failure, said: str) -> Inconclusive:
    role = endpoint.role
    who, url = f"The {role} at {failure.url or endpoint.shown}", flag(role, "base-url")
    if failure.status and 300 <= failure.status < 400:
        return Inconclusive(f"{who} redirects ({failure.brief}). Give its final address as {url}.")
    others = (
        "`target.request` and `target.reply`"
        if endpoint.api == "http"
        else f"{flag(role, 'model')} and {flag(role, 'api')}"
    )
    return Inconclusive(f"{who} gave no {_ANSWERS[endpoint.api]} ({said}). Check {url}, {others}.")
