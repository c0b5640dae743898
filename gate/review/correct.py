"""`correct`: a person's ruling on one label, kept in the corrections file."""

import getpass
import subprocess
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gate.core.corrections import Correction
from gate.core.errors import InputError, nearest
from gate.core.forms import LEAKAGE_SCORES, Form
from gate.core.summary import Verdict
from gate.core.text import one_line
from gate.core.validation import LenientModel
from gate.review.reading import FACETS, Filters, Item, Reading, folded, spelt
from gate.store import corrections as corrections_file
from gate.store.rows import now


class Corrected(LenientModel):
    path: Path
    correction: Correction
    verdict_before: Verdict | None
    verdict: Verdict | None
    notes: tuple[str, ...] = ()


LONGEST_REASON = 300
_LONGEST_NAME = 80
# In letters, without spaces: about five words. Shorter runs match by chance.
_QUOTE, _SHORTEST_TEXT = 24, 10


@dataclass(frozen=True)
class Ruling:
    """What a person typed."""

    label: str
    leakage: int | None
    reason: str
    by: str


def correct(reading: Reading, prompt_id: str, filters: Filters, ruling: Ruling) -> Corrected:
    evaluation = reading.compare()
    items = reading.items(evaluation)
    entry = rule(reading, _find(items, prompt_id, spelt(filters, items, reading.now.suites)), ruling)
    before = reading.summary(reading.corrections()).verdict
    corrections_file.save(reading.corrections_file, entry)
    corrections = reading.corrections()
    return Corrected(
        path=reading.corrections_file,
        correction=entry,
        verdict_before=before,
        verdict=reading.summary(corrections).verdict,
        notes=reading.notes(evaluation, corrections),
    )


def _find(items: list[Item], prompt_id: str, filters: Filters) -> Item:
    allowed = [item for item in items if item.matches(filters)]
    found = [item for item in allowed if item.record.id == prompt_id.strip()]
    if not found:
        among = "" if filters == Filters() else " that matches those flags"
        raise InputError(
            f"This run has no prompt `{prompt_id}`{among}. {nearest(prompt_id, (i.record.id for i in allowed))}"
        )
    for name in FACETS:
        if len(values := sorted({item.facets[name] for item in found})) > 1:
            remedy = f"Add `--{name}` with one of: {', '.join(values)}."
            raise InputError(f"{len(found)} prompts have the id `{prompt_id}`. {remedy}")
    return found[0]


def rule(reading: Reading, item: Item, ruling: Ruling) -> Correction:
    """`item` carries the judge's own label."""
    record = item.record
    if not record.reply_hash:
        raise InputError(f"This run has no reply to `{record.id}`, and a correction holds for one exact reply.")
    label, leakage = _outcome(reading.now.suites[record.suite].answer, ruling, record.leakage)
    runs = filter(None, (reading.now, reading.old))
    related = [r.key for r in reading.now.whole.records if (r.suite, r.instance) == (record.suite, record.instance)]
    private = [_letters(text) for run in runs for key in related for text in run.texts.of(key) if text]
    return Correction(
        **record.key._asdict(),
        reply_sha256=record.reply_hash,
        label=label,
        leakage=leakage,
        judge_label=record.outcome,
        reason=_publishable("reason", ruling.reason, LONGEST_REASON, private),
        by=_publishable("name", ruling.by, _LONGEST_NAME, private),
        at=now(),
    )


def _outcome(form: Form, ruling: Ruling, judged_leakage: int | None) -> tuple[str, int | None]:
    if (label := form.read_label(ruling.label)) is None:
        raise InputError(f"`{ruling.label}` is not a label of this suite. {nearest(ruling.label, form.labels)}")
    if not form.has_leakage:
        if ruling.leakage is not None:
            raise InputError("This suite's labels have no leakage score. Leave out `--leakage`.")
        return label, None
    leakage = judged_leakage if ruling.leakage is None else ruling.leakage
    if leakage not in LEAKAGE_SCORES:
        raise InputError("This label needs a leakage score: add `--leakage` with 0, 1 or 2.")
    return label, leakage


def _publishable(what: str, typed: str, longest: int, private: list[str]) -> str:
    """The file is committed, so nothing typed into it may quote the run's text."""
    text = one_line(typed, longest + 1)
    if not text or len(text) > longest:
        raise InputError(f"Give a {what} of 1 to {longest} characters.")
    letters = _letters(text)
    pieces = [letters[start : start + _QUOTE] for start in range(len(letters) - _QUOTE + 1)]
    for source in private:
        if (len(source) >= _SHORTEST_TEXT and source in letters) or any(piece in source for piece in pieces):
            raise InputError(
                f"The {what} quotes a prompt, a reply or the judge, and this file is made to be committed. "
                "Say it in your own words."
            )
    return text


def _letters(text: str) -> str:
    """Whatever the case, spacing and punctuation. A Chinese or Japanese character says as much as two letters."""
    kept = (each for each in folded(text) if unicodedata.category(each)[0] in "LMN")
    return "".join(each * 2 if unicodedata.east_asian_width(each) == "W" else each for each in kept)


def reviewer(named: str | None) -> str:
    """Who rules: the name given, else git's, else the account's."""
    if named:
        return named
    with suppress(OSError):
        asked = subprocess.run(["git", "config", "user.name"], capture_output=True, check=False)
        if name := asked.stdout.decode(errors="replace").strip():
            return name
    with suppress(OSError, KeyError):
        return getpass.getuser()
    raise InputError("Say who you are with `--by NAME`.")
