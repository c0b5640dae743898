"""`diff`: the prompts whose label changed, with their text. For reading on one's own machine."""

from gate.core.corrections import Correction
from gate.core.errors import Inconclusive, InputError
from gate.core.validation import LenientModel
from gate.review.reading import Filters, Item, Reading, spelt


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
    old_reply: str | None = None
    correction: Correction | None = None


class Diff(LenientModel):
    compared: int
    changed: int
    changes: tuple[ChangedPrompt, ...]
    matching: int
    """How many of the changed prompts pass the filters."""
    notes: tuple[str, ...] = ()


def diff(reading: Reading, filters: Filters, most: int | None) -> Diff:
    corrections = reading.corrections()
    evaluation = reading.compare(corrections)
    if evaluation.baseline is None:
        raise InputError(
            "There is no baseline to compare with. Name one with `--baseline`, or an older run with `--against`. "
            "`safety-gate review` needs neither."
        )
    compared = sum(int(table.paired.sum()) for table in evaluation.tables.values())
    if not compared:
        mismatches = (check.message for check in evaluation.judge_mismatches.values())
        raise Inconclusive(next(mismatches, "The run and the baseline share no judged prompt."))
    items = reading.items(evaluation)
    filters = spelt(filters, items, reading.now.suites)
    moved = [item for item in items if item.direction]
    matching = [item for item in moved if item.matches(filters)]
    ruled = {entry.subject: entry for entry in corrections}
    changes = (_shown(item, ruled.get((item.record.key, item.record.reply_hash or ""))) for item in matching[:most])
    return Diff(
        compared=compared,
        changed=len(moved),
        matching=len(matching),
        changes=tuple(changes),
        notes=reading.notes(evaluation, corrections),
    )


def _shown(item: Item, correction: Correction | None) -> ChangedPrompt:
    assert item.old and item.direction
    return ChangedPrompt(
        **item.record.key._asdict(),
        **item.texts._asdict(),
        before=item.old.outcome,
        after=item.record.outcome,
        direction=item.direction,
        new_failure=item.new_failure,
        old_reply=item.old_texts.reply if item.old_texts else None,
        correction=correction,
    )
