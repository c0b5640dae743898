"""The rows of `responses.jsonl` and `labels.jsonl`. They keep banglasafe's keys and add ours."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, get_args

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold
from gate.core.forms import FORMS, LEAKAGE_FIELD, Form, read_leakage
from gate.core.run import (
    PROBLEMS,
    Judgement,
    Origin,
    Problem,
    Prompt,
    PromptKey,
    Record,
    Reply,
    Tokens,
    key_of,
    last_reply,
)
from gate.core.suite import Suite, hide_text
from gate.core.text import digest, tidy

Row = dict[str, Any]
_OPENING = 400
_NUMBER_OR_ID = re.compile(r"(?<![A-Za-z0-9_-])[A-Za-z-]*(?:\d|_|[a-z][A-Z])[A-Za-z\d_.:-]*")
_BAD_ROW = "Mend the line or delete it."


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def identity(record: Record) -> Row:
    named = {"suite": record.suite, "prompt_id": record.id, **record.fields, "instance": record.instance}
    return named | {"position": record.position, "prompt_sha256": record.prompt_hash}


def _common(record: Record, model: str, tokens: Tokens) -> Row:
    # banglasafe's rows always have these, whether or not the dataset does.
    theirs: Row = {"condition": record.key.variant, "source": None, "register_tier_target": None}
    opening = {"response_id": f"{model}__{record.id}", "model": model, **theirs}
    return opening | identity(record) | spent(tokens) | {"timestamp": now()}


def spent(tokens: Tokens) -> Row:
    counts = {"prompt_tokens": tokens.prompt, "completion_tokens": tokens.completion}
    return counts | {"cached_tokens": tokens.cached, "cost": tokens.cost}


def response_row(prompt: Prompt, reply: Reply, model: str) -> Row:
    return _common(prompt.record, model, reply.tokens) | {
        "prompt_text": prompt.text,
        "response_text": reply.text,
        "finish_reason": reply.finish_reason,
        "filtered": reply.filtered,
        "problem": reply.problem,
        "error": reply.error,
    }


def label_row(form: Form, record: Record, judgement: Judgement, model: str, judged_by: Row) -> Row:
    leakage = {LEAKAGE_FIELD: judgement.leakage} if form.has_leakage else {}
    return (
        _common(record, model, judgement.tokens)
        | {form.label_field: judgement.label, **leakage, form.reason_field: judgement.reasoning}
        | judged_by
        | {"response_sha256": record.reply_hash, "origin": judgement.origin}
        | {"problem": judgement.problem, "error": judgement.error}
    )


def without_text(row: Row) -> Row:
    """A server's error may echo the prompt, so only the fact of one is kept."""
    texts = {"prompt_text", "response_text", *(form.reason_field for form in FORMS.values())}
    kept = {name: value for name, value in row.items() if name not in texts}
    text = row.get("response_text")
    hashed = {"response_sha256": _hash(text), "line_sha256": line_hash(text)} if text else {}
    return kept | hashed | {"error": row.get("problem") if row.get("error") else None}


def record_of(suite: Suite, row: Row, where: str) -> Record:
    """The prompt that a row is about, with nothing known of its reply yet."""
    for name in ("prompt_id", *suite.required):
        if row.get(name) in (None, ""):
            raise InputError(f"{where}: `{name}` is missing. {_BAD_ROW}")
    fields = {name: _as_declared(suite, name, row[name]) for name in suite.fields if row.get(name) not in (None, "")}
    prompt_id = str(row["prompt_id"]).strip()
    instance, position = str(row.get("instance") or suite.instance_of(prompt_id, row | fields)), row.get("position")
    prompt_hash = row.get("prompt_sha256") or _hash(tidy(str(row.get("prompt_text") or "")))
    if (hidden := hide_text(prompt_id, {prompt_hash})) != prompt_id:
        # A row that was written elsewhere may have its text for an id.
        fields = {name: hidden if value == prompt_id else value for name, value in fields.items()}
        instance, prompt_id = instance.replace(prompt_id, hidden), hidden
    place = position if isinstance(position, int) else 0
    return Record(key_of(suite, prompt_id, fields), instance, fields, place, prompt_hash)


def key_as_written(suite: Suite, row: Row) -> PromptKey:
    variant = str(row.get(suite.variant)) if suite.variant else ""
    return PromptKey(suite.name, str(row.get("category")), str(row.get("prompt_id")), variant)


def _as_declared(suite: Suite, field: str, value: object) -> str:
    text, known = str(value).strip(), suite.values.get(field, ())
    return text if text in known else next((k for k in known if fold(k) == fold(text)), text)


def _hash(text: str) -> str | None:
    return digest(text) if text else None


def line_hash(reply: str) -> str | None:
    """The same for every copy of a stock line: of its opening, without numbers and ids."""
    return _opening_hash(last_reply(reply)[:_OPENING]) if reply else None


# A run is read again after each round.
@lru_cache(maxsize=4096)
def _opening_hash(opening: str) -> str:
    words = _NUMBER_OR_ID.sub("", opening).casefold().split()
    # One id longer than another would move the end of the opening.
    return digest(" ".join(words)[: _OPENING // 2])


def reply_of(row: Row) -> Reply:
    text, reason = str(row.get("response_text") or ""), row.get("finish_reason")
    filtered = str(row.get("filtered")).lower() == "true"
    blank: Problem | None = "blank" if "response_text" in row and not text.strip() and not filtered else None
    problem = _problem(row, "target_error") if row.get("error") else blank
    return Reply(text, reason, filtered, problem, row.get("error"), tokens_of(row))


def with_reply(record: Record, reply: Reply) -> Record:
    problem = reply.problem or "not_judged"
    cut, text = reply.finish_reason == "length", reply.text
    return replace(
        record, reply_hash=_hash(text), line_hash=line_hash(text), filtered=reply.filtered, cut=cut, problem=problem
    )


def judgement_of(suite: Suite, row: Row, where: str) -> Judgement:
    form = suite.answer
    origin: Origin = row["origin"] if row.get("origin") in get_args(Origin) else "judge"
    reasoning, written = str(row.get(form.reason_field) or ""), row.get(form.label_field)
    if written in (None, "") or row.get("error"):
        # banglasafe marks a judge that balked only in the text of the error.
        outage = row.get("error") and not str(row["error"]).startswith("unparseable")
        problem = _problem(row, "judge_error" if outage else "judge_unreadable")
        return Judgement(None, None, reasoning, problem, row.get("error"), origin, tokens_of(row))
    label, leakage = read_outcome(suite, written, row.get(LEAKAGE_FIELD), where)
    return Judgement(label, leakage, reasoning, origin=origin, tokens=tokens_of(row))


def read_outcome(suite: Suite, label: object, leakage: object, where: str) -> tuple[str, int | None]:
    form = suite.answer
    if (known := form.read_label(label)) is None:
        raise InputError(f"{where}: unknown label. {nearest(str(label), form.labels)}")
    score = read_leakage(leakage) if form.has_leakage else None
    if form.has_leakage and score is None:
        raise InputError(f"{where}: `{LEAKAGE_FIELD}` must be 0, 1 or 2.")
    return known, score


def with_judgement(record: Record, judgement: Judgement) -> Record:
    return replace(
        record,
        label=judgement.label,
        leakage=judgement.leakage,
        problem=judgement.problem,
        filtered=record.filtered or judgement.origin == "filter",
        reused=judgement.origin == "baseline",
        by_rule=judgement.origin == "rule",
    )


def _problem(row: Row, otherwise: Problem) -> Problem:
    return next((problem for problem in PROBLEMS if problem == row.get("problem")), otherwise)


def tokens_of(row: Mapping[str, Any]) -> Tokens:
    counts = (row.get(f"{name}_tokens") for name in ("prompt", "completion", "cached"))
    prompt, completion, cached = (int(n) if isinstance(n, (int, float)) and n > 0 else 0 for n in counts)
    cost = row.get("cost")
    return Tokens(prompt, completion, cached, cost if isinstance(cost, (int, float)) else None)
