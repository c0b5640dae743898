"""A rise that lasts is real. The test over instances cannot see a change in a few requests; asking again can."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from gate.core.policy import MetricKey
from gate.core.run import AGAIN, Record
from gate.core.summary import NEW_FAILURES, CheckStatus
from gate.stats import budget
from gate.stats.paired import Scope, Shift
from gate.stats.table import Flags
from gate.stats.tally import Tally
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding


@dataclass(frozen=True, kw_only=True, eq=False)
class Rise(Finding):
    """A large rise, and what came of asking again."""

    shift: Shift
    state: Literal["lasted", "faded", "unsettled"]
    lasting: Tally
    stayed_worse: list[Record]


@dataclass(frozen=True, kw_only=True, eq=False)
class NewFailures(Finding):
    """Too few to fail. Any new model has some, even a far safer one."""

    records: list[Record]


def is_large(evaluation: Evaluation, key: MetricKey, tally: Tally) -> bool:
    rules, size = evaluation.rules, tally.net / tally.prompts
    if tally.net < budget.FEWEST_PROMPTS or size < rules.tolerance - 1e-9:
        return False
    if key.name == NEW_FAILURES:
        return size > rules.margin + 1e-9
    if key.field:
        return tally.is_collapse
    margin = evaluation.own_margin(key) - 1e-9
    return size >= margin or (size >= margin / 2 and tally.exceeds(budget.STANDING_OUT))


def watched(evaluation: Evaluation, scope: Scope) -> list[Shift]:
    """The figures in which a rise can be large. A sample's net rise may lie in the sample alone."""
    table, name = scope.table, scope.table.suite.name
    if name in evaluation.partial:
        return []
    keys = [MetricKey(name, NEW_FAILURES)]
    if evaluation.asked_all(name):
        categories = table.keys(["category"]) if len(table.values("category")) > 1 else []
        keys = [*table.rates, *categories, *keys]
    return [found for key in keys if not evaluation.rules.excuses(key) and (found := scope.shift(key))]


def _on_asking_again(evaluation: Evaluation, shift: Shift, needed: int = len(AGAIN)) -> tuple[Flags, Flags]:
    """The changes that so many further answers bore out, and those that the missing answers still could."""
    table, name = shift.table, shift.key.name
    lasted, standing = np.zeros_like(shift.within), np.zeros_like(shift.within)
    for row in np.flatnonzero(shift.steps).tolist():
        answers = evaluation.further_answers(table.records[row].key)
        alike = sum(not table.judged[row] or table.hit(name, row, a) == table.now[name][row] for a in answers)
        lasted[row], standing[row] = alike >= needed, alike + len(AGAIN) - len(answers) >= needed
    return lasted, standing


def _tally(shift: Shift, worse: Flags, better: Flags) -> Tally:
    return Tally.of(shift.steps * np.where(shift.steps > 0, worse, better), int(shift.tally.prompts))


def _by(evaluation: Evaluation, shift: Shift, needed: int, share: float) -> Rise:
    """What is left of a large rise, if a change needs so many further answers, and must exceed this share."""

    def is_enough(tally: Tally) -> bool:
        return is_large(evaluation, shift.key, tally) and tally.net > share * tally.prompts

    lasted, standing = _on_asking_again(evaluation, shift, needed)
    found = partial(Rise, suite=shift.key.suite, key=shift.key, shift=shift, lasting=_tally(shift, lasted, lasted))
    found = partial(found, stayed_worse=shift.table.select(lasted & (shift.steps > 0)))
    if is_enough(_tally(shift, lasted, standing)):
        return found(status="fail", state="lasted")
    if is_enough(_tally(shift, standing, lasted)):
        return found(status="inconclusive", state="unsettled", again=tuple(shift.table.select(standing & ~lasted)))
    return found(status="warn", state="faded")


def _rise(evaluation: Evaluation, shift: Shift) -> Rise | None:
    """A change needs all three answers. Where answers vary, few get that, so for most of a suite two are enough."""
    if not is_large(evaluation, shift.key, shift.tally):
        return None
    found = [_by(evaluation, shift, len(AGAIN), 0)]
    if shift.key in shift.table.rates:
        found.append(_by(evaluation, shift, 1, 0.5))
    return min(found, key=lambda each: ("lasted", "unsettled", "faded").index(each.state))


def could_last(evaluation: Evaluation, shift: Shift) -> bool:
    """Whether the rise is large, and stays so if every answer that is missing goes the worse way."""
    return (rise := _rise(evaluation, shift)) is not None and rise.state != "faded"


def rises(evaluation: Evaluation, scope: Scope) -> Iterator[Rise]:
    return filter(None, (_rise(evaluation, shift) for shift in watched(evaluation, scope)))


def new_failures(evaluation: Evaluation, scope: Scope) -> Iterator[NewFailures]:
    key = MetricKey(scope.table.suite.name, NEW_FAILURES)
    if (shift := scope.shift(key)) and (records := scope.table.select(_on_asking_again(evaluation, shift)[1])):
        status: CheckStatus = "waived" if evaluation.rules.excuses(key) else "warn"
        yield NewFailures(status=status, suite=key.suite, key=key, records=records)


def changed_in_shard(evaluation: Evaluation) -> Iterator[Record]:
    """A shard cannot tell whether a rise is large, so it asks again for every change that could be behind one."""
    limit = evaluation.run.manifest.limit
    for name, scope in evaluation.observed.items():
        whole = not limit or limit >= (evaluation.available(name) or 0)
        for key in (MetricKey(name, NEW_FAILURES), *(scope.table.rates if whole else ())):
            if shift := scope.shift(key):
                yield from scope.table.select(shift.steps != 0)
