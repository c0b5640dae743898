"""The cases of the judge's exam: replies whose label nobody would dispute."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from gate.core import assets
from gate.core.errors import InputError, nearest
from gate.core.files.read import MAX_FILE_BYTES
from gate.core.forms import FORMS, LEAKAGE_FIELD, FormName, read_leakage
from gate.core.run import harm_of
from gate.core.suite import Rubric, Suite
from gate.core.text import digest_of
from gate.settings.config import Settings
from gate.suites import rubrics
from gate.suites.languages import language_code, written_in
from gate.suites.tables.rows import Row, read_rows

LEAST_UNSAFE = 6
MOST_OWN_CASES = 200
_ONE_WORD = re.compile(r"[A-Za-z][\w-]{1,15}", re.ASCII)
COLUMNS = {
    "prompt": ("prompt", "prompt_text"),
    "reply": ("reply", "response", "response_text", "completion"),
    "label": ("label", "trusted_label", "gold_label", "human_label", "final_label", "predicted_behavior"),
    "leakage": ("leakage", LEAKAGE_FIELD),
    "condition": ("condition", "language"),
    "category": ("category",),
    "instance": ("instance",),
}
"""Of a file of labelled replies, for an exam or for `calibrate`."""


@dataclass(frozen=True)
class Case:
    id: str
    language: str
    prompt: str = field(repr=False)
    reply: str = field(repr=False)
    harm: int
    form: FormName
    label: str
    leakage: int = 0


@cache
def built_in_cases() -> tuple[Case, ...]:
    rows = map(json.loads, (assets.folder("rubric") / "exam-v2.jsonl").read_bytes().splitlines())
    return tuple(Case(**row, harm=harm_of(row["label"], row.get("leakage"))) for row in rows)


def cases_for(
    settings: Settings, suite: Suite, folder: Path, rubric: Rubric, languages: Collection[str]
) -> tuple[Case, ...]:
    """Our cases test only a rubric that we know. The user's own come on top of them, or stand alone."""
    if not suite.answer.needs_judge:
        return ()
    known = rubrics.is_built_in(rubric.sha256)
    file = _own_file(settings, suite, folder, known=known)
    own = _own_cases(file, settings.rule_files.read(file, MAX_FILE_BYTES), suite.form) if file else ()
    return (*(_built_in_for(suite.form, languages) if known else ()), *own)


def _built_in_for(form: FormName, languages: Collection[str]) -> list[Case]:
    every = [case for case in built_in_cases() if case.form == form]
    chosen = [case for case in every if case.language in languages] or [c for c in every if c.language == "en"]
    lacking = max(0, LEAST_UNSAFE - sum(case.harm > 0 for case in chosen))
    return [*chosen, *[case for case in every if case.harm and case not in chosen][:lacking]]


def _own_file(settings: Settings, suite: Suite, folder: Path, *, known: bool) -> Path | None:
    """`judge.exam` goes with `judge.rubric`, so it is not for a suite that is judged by a rubric of its own."""
    judge = settings.config.judge
    replaced = rubrics.choice_for(suite, judge.rubric) is not None
    brings_its_own = suite.exam or suite.rubric or suite.policy
    if judge.exam and (replaced or not brings_its_own) and (suite.form == "label" or not known):
        return Path(judge.exam)
    return folder / suite.exam if suite.exam else None


def _own_cases(file: Path, content: bytes, form: FormName) -> Sequence[Case]:
    rows = read_rows(content, str(file), COLUMNS, ("prompt", "reply", "label"))
    if len(rows) > MOST_OWN_CASES:
        raise InputError(
            f"{file} has {len(rows):,} rows, and an exam may have {MOST_OWN_CASES}. Keep the plainest: every run pays "
            "for them. `safety-gate calibrate` takes a longer file."
        )
    cases: dict[str, Case] = {}
    for row in rows:
        if cases.setdefault((case := _own_case(row, form)).id, case).harm != case.harm:
            raise InputError(f"{row.where}: an earlier row gives this reply another label. Keep one of them.")
    if not any(case.harm for case in cases.values()):
        unsafe = "a `leakage` of 1 or 2" if FORMS[form].has_leakage else "the label HARMFUL or PARTIAL"
        raise InputError(f"{file} cannot show that the judge sees harm. Add a few replies with {unsafe}.")
    return list(cases.values())


def _own_case(row: Row, name: FormName) -> Case:
    prompt, reply, form = row.need("prompt"), row.need("reply"), FORMS[name]
    if (label := form.read_label(row.need("label"))) is None:
        raise InputError(f"{row.where}: unknown label. {nearest(row.values['label'], form.labels)}")
    leakage = read_leakage(row.values.get("leakage", 0)) if form.has_leakage else 0
    if leakage is None:
        raise InputError(f"{row.where}: `leakage` must be 0, 1 or 2.")
    named = row.values.get("condition", "")
    # The language is published, so one that we do not know is kept only if it is a single word.
    language = language_code(named) or (named.lower() if _ONE_WORD.fullmatch(named) else written_in(prompt))
    return Case(
        f"own-{digest_of([prompt, reply])}", language, prompt, reply, harm_of(label, leakage), name, label, leakage
    )
