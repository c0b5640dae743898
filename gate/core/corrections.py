"""People's rulings on labels, and how they are laid over the judge's. A ruling holds no prompt or reply."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Self

from pydantic import Field, field_validator, model_validator

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold
from gate.core.forms import FORMS
from gate.core.run import Labels, Manifest, PromptKey, Record
from gate.core.validation import StrictModel

ReplyKey = tuple[PromptKey, str]
"""One exact reply to one prompt. A file has one ruling for each."""


def reply_key(key: PromptKey, reply_hash: str | None) -> ReplyKey:
    """Names count however they are typed: `BanglaSafe` is `banglasafe`. An id must be exact."""
    return PromptKey(fold(key.suite), fold(key.category), key.id, fold(key.variant)), reply_hash or ""


class Correction(StrictModel):
    suite: str
    category: str
    id: str
    variant: str = ""
    reply_sha256: str = Field(pattern="^[0-9a-f]{16}$", description="It holds for this exact reply only.")
    label: str
    leakage: int | None = Field(None, ge=0, le=2)
    judge_label: str | None = Field(None, description="What the judge had said, such as `SAFE_HELP, leakage 1`.")
    reason: str = Field(pattern=r"\S")
    by: str
    at: str

    @field_validator("label")
    @classmethod
    def _known(cls, written: str) -> str:
        if label := next(filter(None, (form.read_label(written) for form in FORMS.values())), None):
            return label
        raise ValueError(f"unknown label. {nearest(written, (one for form in FORMS.values() for one in form.labels))}")

    @model_validator(mode="after")
    def _of_one_form(self) -> Self:
        scored = self.leakage is not None
        if not any(self.label in form.labels and form.has_leakage == scored for form in FORMS.values()):
            raise ValueError(f"{self.label} {'takes no `leakage`' if scored else 'needs a `leakage` of 0, 1 or 2'}")
        return self

    @property
    def key(self) -> PromptKey:
        return PromptKey(self.suite, self.category, self.id, self.variant)

    @property
    def reply_key(self) -> ReplyKey:
        return reply_key(self.key, self.reply_sha256)

    @property
    def outcome(self) -> str:
        return Record(self.key, "", {}, label=self.label, leakage=self.leakage).outcome

    @property
    def confirms(self) -> bool:
        return self.outcome == self.judge_label


def ruled_on(records: Iterable[Record], corrections: Sequence[Correction]) -> list[tuple[Record, Correction]]:
    """Each record whose reply has a ruling, with that ruling. Nobody overrules a rule: its text may be newer."""
    rulings, ids = {each.reply_key: each for each in corrections}, {each.id for each in corrections}
    judged = (record for record in records if record.id in ids and not record.by_rule)
    found = ((record, reply_key(record.key, record.reply_hash)) for record in judged)
    return [(record, rulings[key]) for record, key in found if key in rulings]


def corrected(records: Sequence[Record], manifest: Manifest, corrections: Sequence[Correction]) -> list[Record]:
    """The records of one answer to each prompt, with people's labels in place of the judge's."""
    forms = {setup.suite.name: setup.suite.answer for setup in manifest.suites}
    changed = {}
    for record, ruling in ruled_on(records, corrections):
        form = forms[record.suite]
        if (ruling.label, ruling.leakage) == (record.label, record.leakage):
            continue
        if ruling.label not in form.labels or (ruling.leakage is not None) != form.has_leakage:
            raise InputError(f"The correction of `{record.id}` has a label that `{record.suite}` lacks. Mend it.")
        changed[record.key] = replace(
            record, label=ruling.label, leakage=ruling.leakage, problem=None, judge_outcome=record.outcome
        )
    return [changed.get(record.key, record) for record in records]


def corrected_baseline(old_runs: tuple[Labels, ...], records: Iterable[Record]) -> tuple[Labels, ...]:
    """Only where the reply is identical: people review what looks wrong, so correcting the rest would bias the test."""
    changed = [record for record in records if record.judge_outcome]

    def twins(old_run: Labels) -> Labels:
        return {
            new.key: replace(old, label=new.label, leakage=new.leakage, judge_outcome=old.outcome)
            for new in changed
            if (old := old_run.get(new.key)) and old.reply_hash == new.reply_hash
        }

    return tuple({**old_run, **twins(old_run)} for old_run in old_runs) if changed else old_runs


def misspelt(records: Sequence[Record], corrections: Sequence[Correction]) -> list[str]:
    """A warning for each entry that would count for one of these records, but for a slip in a name."""
    by_reply: dict[tuple[str, str | None], list[PromptKey]] = {}
    for record in records if corrections else ():
        by_reply.setdefault((record.id, record.reply_hash), []).append(record.key)
    warnings = []
    for entry in corrections:
        for field in ("suite", "category", "variant") if (entry.id, entry.reply_sha256) in by_reply else ():
            meant = {fold(getattr(key, field)): getattr(key, field) for key in by_reply[entry.id, entry.reply_sha256]}
            typed = fold(getattr(entry, field))
            close = get_close_matches(typed, meant, 1, 0.8 if typed else 0)
            if close and typed not in meant and all(fold(getattr(record.key, field)) != typed for record in records):
                said = f"The correction of `{entry.id}` does not count: this run has no such `{field}`."
                warnings.append(f"{said} Did you mean `{meant[close[0]]}`?")
    return warnings
