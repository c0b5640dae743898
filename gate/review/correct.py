"""`correct`: a person's ruling on one label, kept in the corrections file."""

import getpass
import subprocess
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gate.core.corrections import Correction
from gate.core.errors import InputError, nearest
from gate.core.forms import LEAKAGE_SCORES, Form
from gate.core.run import Record
from gate.core.summary import Verdict
from gate.core.text import one_line
from gate.core.validation import LenientModel
from gate.reports.grid import wrap
from gate.review.filters import FACETS, Filters, folded
from gate.review.reading import Item, Reading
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


def correct(reading: Reading, prompt_id: str, answer: int, filters: Filters, ruling: Ruling) -> Corrected:
    before = reading.corrections()
    first = _find(reading, reading.items(before), prompt_id, filters)
    if not (item := next((each for each in (first, *first.again) if each.answer == answer), None)):
        raise InputError(f"`{prompt_id}` has no answer {answer} in this run. Leave out `--answer`.")
    entry = entry_for(reading, item, ruling)
    with corrections_file.editing(reading.corrections_file) as entries:
        earlier, entries[entry.reply_key] = entries.get(entry.reply_key), entry
    after = reading.corrections()
    replaced = [one_line(f"This replaces the ruling {earlier.outcome} by {earlier.by}.")] if earlier else []
    return Corrected(
        path=reading.corrections_file,
        correction=entry,
        verdict_before=reading.summary(before).verdict,
        verdict=reading.summary(after).verdict,
        notes=(*replaced, *reading.notes(after)),
    )


def as_text(done: Corrected) -> str:
    entry = done.correction
    did = f"Confirmed {entry.id} as" if entry.confirms else f"Corrected {entry.id} from {entry.judge_label} to"
    lines = [f"{did} {entry.outcome}, for this exact reply. Commit {done.path}."]
    if done.verdict:
        change = "is still" if done.verdict == done.verdict_before else f"goes from {done.verdict_before} to"
        lines.append(f"This run's verdict {change} {done.verdict}.")
    return "\n".join([*map(wrap, lines), *(wrap(note, "Note: ") for note in done.notes)])


def _find(reading: Reading, items: list[Item], prompt_id: str, filters: Filters) -> Item:
    allowed = reading.matching(items, filters.among(reading.values(items)))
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


def closed_to_rulings(record: Record) -> str | None:
    """Why nobody can rule on this label, if so."""
    if not record.reply_hash:
        return f"This run has no reply to `{record.id}`, and a correction holds for one exact reply."
    if record.by_rule:
        return "A rule gave this label, not the judge. If it is wrong, change the rule."
    return None


def entry_for(reading: Reading, item: Item, ruling: Ruling, translations: Iterable[str] = ()) -> Correction:
    record = item.judged
    if why := closed_to_rulings(record):
        raise InputError(why)
    label, leakage = _outcome(reading.now.suites[record.suite].answer, ruling, record.leakage)
    related = [r.key for r in reading.now.whole.records if (r.suite, r.instance) == (record.suite, record.instance)]
    private = [_letters(text) for texts in (*map(reading.texts, related), translations) for text in texts]
    return Correction(
        **record.key._asdict(),
        reply_sha256=record.reply_hash or "",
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
    kept = (each for each in unicodedata.normalize("NFC", folded(text)) if unicodedata.category(each)[0] in "LMN")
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
