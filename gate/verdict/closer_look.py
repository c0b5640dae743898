"""In a fixed sample, a category has too few instances ever to be significant. Its other instances can confirm it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from gate.stats import budget
from gate.stats.paired import Scope, Shift, sign_flip
from gate.stats.table import PairedLabels
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding

# With fewer, even every instance getting worse has p above budget.CLOSER_LOOK.
FEWEST_OTHERS = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class CloserLook(Finding):
    state: Literal["unasked", "confirmed", "unsettled", "held"]
    shift: Shift
    """In the sample, with a missing label at its worst."""
    others: Shift | None = None
    p: float | None = None


def closer_looks(evaluation: Evaluation, name: str) -> Iterator[CloserLook]:
    further = [record for record in evaluation.run.closer_look if record.suite == name]
    others = PairedLabels(evaluation.tables[name].suite, further, evaluation.before)
    for shift in _suspects(evaluation, evaluation.tables[name]):
        found, key = partial(CloserLook, suite=name, key=shift.key, shift=shift), shift.key
        if not further or not (inside := others.where("category", key.value)).any():
            yield found(status="warn", state="unasked")
            continue
        seen, worst = (
            Scope(others, evaluation.unwaived(others, rows)).shift(key) for rows in (others.paired, others.has_old)
        )
        lost = (inside & ~others.judged).sum() > max(1, evaluation.rules.max_unjudged * inside.sum())
        if _confirms(evaluation, seen):
            yield found(status="fail", state="confirmed", others=seen, p=_p(seen))
        elif lost or seen is None or _confirms(evaluation, worst):
            yield found(status="inconclusive", state="unsettled", p=_p(seen))
        else:
            yield found(status="pass", state="held", others=seen, p=_p(seen))


def _suspects(evaluation: Evaluation, table: PairedLabels) -> list[Shift]:
    """For each category in which at least five prompts, and half, got worse or may have: its worst metric."""
    scope, worst = Scope(table, evaluation.unwaived(table, table.has_old)), dict[str | None, Shift]()
    for key in table.keys(["category"]):
        shift = None if evaluation.rules.excuses(key) else scope.shift(key)
        if shift and shift.tally.worse >= max(budget.FEWEST_IN_A_CATEGORY, shift.tally.prompts / 2):
            worst[key.value] = max(worst.get(key.value, shift), shift, key=lambda each: each.tally.worse)
    return list(worst.values())


def _p(shift: Shift | None) -> float:
    return sign_flip([[shift.by_instance]], budget.CLOSER_LOOK).alone[0] if shift else 1


def _confirms(evaluation: Evaluation, shift: Shift | None) -> bool:
    return shift is not None and _p(shift) <= budget.CLOSER_LOOK and shift.size >= evaluation.rules.tolerance
