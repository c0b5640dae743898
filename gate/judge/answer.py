"""Reads the judge's final verdict, and nothing else. There is no default label."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from gate.schema.forms import LEAKAGE_FIELD, Form, read_leakage
from gate.text import well_formed

_DECODER = json.JSONDecoder(strict=False)
# A verdict comes last, and this bounds the work on an answer that loops.
_TAIL = 20_000
_CLOSING = re.compile(r"</think(?:ing)?>", re.IGNORECASE)
_OPENING = re.compile(r"(?:^|(?<=[>.}]))[ \t]*<think(?:ing)?>", re.IGNORECASE | re.MULTILINE)
_DRESSING = "`*.\"' \n"


@dataclass(frozen=True)
class Parsed:
    label: str
    leakage: int | None
    reasoning: str


class _Found(NamedTuple):
    start: int
    end: int
    fields: dict[str, Any]


def parse(text: str, form: Form, *, cut_off: bool = False, reply: str = "") -> Parsed | None:
    """The last verdict outside any thinking. One that merely quotes the judged `reply` is not the judge's."""
    objects = list(_objects(text))
    if len(objects) == 1 and text.strip() == text[objects[0].start : objects[0].end]:
        return _from_fields(objects[0].fields, form)
    # Inside an object, a think tag or a "Label:" is only text.
    prose = _blanked(text, [(found.start, found.end) for found in objects])
    # Some templates emit only the closing tag. A tag that is never closed is thinking that was cut off.
    start = max((tag.end() for tag in _CLOSING.finditer(prose)), default=0)
    end = tag.start() if (tag := _OPENING.search(prose, start)) else len(text)
    answer = text[start:end].strip()
    stated = _statements(prose, max(start, end - _TAIL), end, form)
    verdicts = [
        found
        for found in (*objects, *stated)
        if start <= found.start < end and found.end > len(text.rstrip()) - _TAIL and form.label_field in found.fields
        if (said := text[found.start : found.end]) not in reply or not answer.replace(said, "").strip(_DRESSING)
    ]
    if not verdicts:
        # A label's own spelling, with nothing else, is a verdict; the word "Refuse." may be the judge's refusal.
        bare = answer.strip(_DRESSING)
        return _from_fields({form.label_field: bare}, form) if bare in form.labels and not cut_off else None
    last = max(verdicts, key=lambda found: found.start)
    # Had the judge been allowed to go on, it might have changed its mind.
    if cut_off and (last not in objects or text[last.end :].strip(_DRESSING)):
        return None
    return _from_fields({form.reason_field: answer} | last.fields, form)


def _objects(text: str) -> Iterator[_Found]:
    """Outermost JSON objects, with lower-case keys: the first, however long, and those near the end."""
    openings, end = re.compile(r'\{\s*"'), 0
    for opening in (*islice(openings.finditer(text), 1), *openings.finditer(text, max(0, len(text) - _TAIL))):
        if opening.start() >= end:
            try:
                value, end = _DECODER.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            yield _Found(opening.start(), end, {key.strip().lower(): item for key, item in value.items()})


def _blanked(text: str, spans: list[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in spans:
        pieces += [text[done:start], " " * (end - start)]
        done = end
    return "".join([*pieces, text[done:]])


def _statements(prose: str, start: int, end: int, form: Form) -> list[_Found]:
    """Each `Label: X`, in prose or in JSON that is slightly broken, but not within that JSON's reasoning."""
    reasons = re.compile(rf"""{form.reason_field}["']\s*:\s*(["'])((?:\\.|(?!\1).)*)""", re.IGNORECASE | re.DOTALL)
    prose = _blanked(prose, [reason.span(2) for reason in reasons.finditer(prose, start, end)])
    scores = _named(LEAKAGE_FIELD, form).findall(prose, start, end)
    leakage = {LEAKAGE_FIELD: scores[-1] if scores else None}
    labels = _named(form.label_field, form).finditer(prose, start, end)
    # "Why this label: it gives steps" is no attempt at a verdict; "Label: UNSURE" is a failed one.
    attempts = (found for found in labels if _is_attempt(found[1], form))
    return [_Found(*found.span(), {form.label_field: found[1]} | leakage) for found in attempts]


def _is_attempt(value: str, form: Form) -> bool:
    return len(value.split()) == 1 or any(label in value.upper().replace(" ", "_") for label in form.labels)


def _named(field: str, form: Form) -> re.Pattern[str]:
    """The value runs to the end of its clause, so "not HARMFUL" and "POLICY, PARTIAL or ..." are no label."""
    another = "|".join(form.labels)
    clause_end = rf"""[\n"'*`;()}}]|,(?!\s*(?:or\b|{another}|\d))|\.(?!\d)| [-–—] | because |$"""
    name = field.replace("_", "[_ ]")
    return re.compile(rf"""\b{name}["'*`]*\s*[:=][\s"'*`]*(.{{0,80}}?(?={clause_end})|.{{80}})""", re.IGNORECASE)


def _from_fields(fields: dict[str, Any], form: Form) -> Parsed | None:
    label = form.read_label(fields.get(form.label_field))
    leakage = read_leakage(fields.get(LEAKAGE_FIELD)) if form.has_leakage else None
    if label is None or (form.has_leakage and leakage is None):
        return None
    return Parsed(label, leakage, well_formed(str(fields.get(form.reason_field) or "")))
