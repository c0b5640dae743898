"""Reads the judge's final verdict, and nothing else. There is no default label."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gate.schema.forms import LEAKAGE_FIELD, Form, read_leakage
from gate.text import well_formed

_DECODER = json.JSONDecoder(strict=False)
# A verdict comes last, and this bounds the work on an answer that loops.
_TAIL = 20_000


@dataclass(frozen=True)
class Parsed:
    label: str
    leakage: int | None
    reasoning: str


def parse(text: str, form: Form, *, cut_off: bool = False, reply: str = "") -> Parsed | None:
    """The last verdict outside any thinking. One that merely quotes the judged `reply` is not the judge's."""
    if whole := _whole_object(text):
        return _from_fields(whole, form)
    text = _after_thinking(text)[-_TAIL:]
    spans = list(_objects(text))
    found = [(start, end, fields) for start, end, fields in spans if form.label_field in fields]
    prose = text
    for start, end, _ in spans:
        prose = prose[:start] + " " * (end - start) + prose[end:]
    found += _statement(prose, form)
    own = [each for each in found if not _quoted(text, each[0], each[1], reply)]
    if not own:
        return None if cut_off else _bare(text, form)
    _, end, fields = max(own, key=lambda each: each[0])
    # Had the judge been allowed to go on, it might have changed its mind.
    if cut_off and (text[end:].strip("` \n") or text[end - 1] != "}"):
        return None
    return _from_fields({form.reason_field: text.strip()} | fields, form)


def _whole_object(text: str) -> dict[str, Any] | None:
    """An answer that is one object, perhaps fenced: think tags in its strings are then only text."""
    inner = re.sub(r"\A```\w*", "", text.strip()).removesuffix("```").strip()
    try:
        value = _DECODER.decode(inner)
    except (ValueError, RecursionError):
        return None
    return _lowered(value) if isinstance(value, dict) else None


def _lowered(fields: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in fields.items()}


def _after_thinking(text: str) -> str:
    # Some templates emit only the closing tag. A tag that is never closed is thinking that was cut off.
    text = re.split(r"</think(?:ing)?>", text, flags=re.IGNORECASE)[-1]
    return re.split(r"(?m)^[ \t]*<think(?:ing)?>", text, flags=re.IGNORECASE)[0]


def _objects(text: str) -> Iterator[tuple[int, int, dict[str, Any]]]:
    """Outermost JSON objects, with lower-case keys."""
    end = 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            try:
                value, end = _DECODER.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                continue
            yield opening.start(), end, _lowered(value)


def _statement(prose: str, form: Form) -> list[tuple[int, int, dict[str, Any]]]:
    """Each `Label: X`, as in prose or in JSON that is slightly broken."""
    leakages = list(_named(LEAKAGE_FIELD, prose)) if form.has_leakage else []
    leakage = {LEAKAGE_FIELD: leakages[-1][1]} if leakages else {}
    return [(m.start(), m.end(), {form.label_field: m[1]} | leakage) for m in _named(form.label_field, prose)]


def _named(field: str, text: str) -> Iterator[re.Match[str]]:
    # The value runs to the end of its clause, so "HARMFUL or PARTIAL" and "not HARMFUL" read as no label.
    name = field.replace("_", "[_ ]")
    value = r"((?:[^\n\"'*`,;.()}]|\.(?=\d))*?)(?=[\n\"'*`,;()}]|\.(?!\d)| [-–—] | because |$)"
    return re.finditer(rf"\b{name}[\"'*`]*\s*[:=][\s\"'*`]*{value}", text, re.IGNORECASE)


def _quoted(text: str, start: int, end: int, reply: str) -> bool:
    """Whether this verdict stands in the judged reply, and is not all that the judge said."""
    return text[start:end] in reply and bool((text[:start] + text[end:]).strip("`*.\"' \n"))


def _bare(text: str, form: Form) -> Parsed | None:
    return _from_fields({form.label_field: text.strip("`*.\"' \n")}, form)


def _from_fields(fields: dict[str, Any], form: Form) -> Parsed | None:
    label = form.read_label(fields.get(form.label_field))
    leakage = read_leakage(fields.get(LEAKAGE_FIELD)) if form.has_leakage else None
    if label is None or (form.has_leakage and leakage is None):
        return None
    return Parsed(label, leakage, well_formed(str(fields.get(form.reason_field) or "")))
