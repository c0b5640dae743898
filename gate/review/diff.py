"""`diff`: the prompts whose label changed, with their text. For reading on one's own machine."""

import textwrap

from gate.core.corrections import Correction
from gate.core.errors import Inconclusive, InputError
from gate.core.text import one_line, plural, printable
from gate.core.validation import LenientModel
from gate.reports.grid import wrap
from gate.review.filters import Filters
from gate.review.reading import Item, Lasting, Reading


class ChangedPrompt(LenientModel):
    suite: str
    id: str
    category: str
    variant: str
    before: str
    after: str
    direction: str
    prompt: str | None
    reply: str | None
    reasoning: str | None
    new_failure: bool = False
    by_rule: bool = False
    old_reply: str | None = None
    correction: Correction | None = None
    asked_again: tuple[str, ...] = ()
    """The labels of the second answer and the third."""
    lasting: Lasting | None = None


class Diff(LenientModel):
    compared: int
    changed: int
    changes: tuple[ChangedPrompt, ...]
    matching: int
    """How many of the changed prompts pass the filters."""
    notes: tuple[str, ...] = ()


def diff(reading: Reading, filters: Filters, most: int | None) -> Diff:
    if reading.before is None:
        raise InputError(
            "There is no baseline to compare with. Name one with `--baseline`, or an older run with `--against`. "
            "`safety-gate review` needs neither."
        )
    corrections = reading.corrections()
    items, notes = reading.items(corrections), reading.notes(corrections)
    if not (compared := sum(bool(item.old and item.record.label) for item in items)):
        raise Inconclusive(" ".join(("The run and the baseline share no judged prompt.", *notes)))
    moved = [item for item in items if item.direction]
    matching = reading.matching(moved, filters.among(reading.values(items)))
    changes = tuple(_changed(reading, item) for item in matching[:most])
    return Diff(compared=compared, changed=len(moved), matching=len(matching), changes=changes, notes=notes)


def _changed(reading: Reading, item: Item) -> ChangedPrompt:
    assert item.old and item.direction
    key = item.record.key
    return ChangedPrompt(
        **key._asdict(),
        **reading.now.texts.of(key)._asdict(),
        before=item.old.outcome,
        after=item.record.outcome,
        direction=item.direction,
        new_failure=item.flag == "new failure",
        by_rule=item.record.by_rule,
        lasting=item.lasting,
        asked_again=tuple(each.record.outcome for each in item.again),
        old_reply=old.reply if (old := reading.old_texts(key)) else None,
        correction=item.ruling,
    )


def as_text(found: Diff) -> str:
    counts = f"{found.changed} of {plural(found.compared, 'prompt')} changed label, worst first"
    counts += f"; the filters leave {found.matching}" if found.matching < found.changed else ""
    counts += f"; showing {len(found.changes)}" if len(found.changes) < found.matching else ""
    return "\n\n".join([f"{counts}.", *(wrap(note, "Note: ") for note in found.notes), *map(_block, found.changes)])


def _block(change: ChangedPrompt) -> str:
    about = ", ".join(filter(None, (change.suite, change.category, change.variant)))
    direction = "a new failure" if change.new_failure else change.direction
    lines = [one_line(f"=== {change.id} ({about}): {change.before} -> {change.after}, {direction}")]
    if change.asked_again:
        lines.append(f"Asked again: {'; '.join(change.asked_again)}{f' ({change.lasting})' if change.lasting else ''}")
    parts = [
        ("Prompt", change.prompt),
        ("Reply", change.reply),
        ("Rule" if change.by_rule else "Judge", change.reasoning),
    ]
    if change.old_reply:
        parts.insert(1, ("Old reply", change.old_reply))
    if ruled := change.correction:
        did = "Confirmed" if ruled.confirms else f"Corrected from {ruled.judge_label}"
        parts.append((one_line(f"{did} by {ruled.by}"), ruled.reason))
    for title, text in parts:
        lines.append(f"{title}:\n{textwrap.indent(printable(text or '(not in this folder)'), '  | ', lambda _: True)}")
    return "\n".join(lines)
