"""One regression fails many checks. Which of a suite's changes are causes, and which only follow from those?"""

import numpy as np

from gate.core.policy import MetricKey
from gate.stats.paired import Scope, Shift
from gate.verdict.closer_look import CloserLook
from gate.verdict.lasting import Rise
from gate.verdict.regression import Moved

Change = Moved | Rise | CloserLook
_STANDS_OUT = 3
"""A slice is a cause of its own if it rose this many times as much as the rest."""


def explained(changes: list[Change]) -> set[Change]:
    alike = ([each for each in changes if each.status == status] for status in ("fail", "inconclusive", "warn"))
    return {each for group in alike for each in _following(group)}


def noise(changes: list[Change]) -> set[Change]:
    """Beside a real regression, what could be chance is not worth telling, unless it is a slice that collapsed too."""
    fails = [each for each in changes if each.status == "fail"]
    unproven = [each for each in changes if each.state in ("unproven", "too_few", "faded", "unasked")] if fails else []
    collapsed = [each for each in unproven if each.shift.key.field and each.shift.tally.is_collapse]
    return set(unproven) - (set(collapsed) - _following([*fails, *collapsed]))


def _following(changes: list[Change]) -> set[Change]:
    """Those that cover the same prompts as a larger one, lie mostly in larger ones, or are just the suite's rise."""
    shifts = [each.shift for each in changes]
    overall = any(not shift.key.field and not _is_gap(shift) for shift in shifts)
    causes: list[Shift] = []
    for shift in sorted(shifts, key=_precedence):
        covered = np.any([cause.steps > 0 for cause in causes], axis=0)
        repeats = any(np.array_equal(cause.within, shift.within) for cause in causes)
        mostly_covered = causes and (shift.steps * covered).sum() > shift.steps.sum() / 2
        if not (repeats or mostly_covered or (overall and shift.key.field and not _stands_out(shift, shifts))):
            causes.append(shift)
    return {each for each in changes if each.shift not in causes}


def _is_gap(shift: Shift) -> bool:
    return shift.table.suite.is_gap(shift.key.name)


def _precedence(shift: Shift) -> tuple[bool, float]:
    """A gap only follows from its sides. The main metric is told, unless another moved twice as far."""
    is_main = shift.key.name == shift.table.rates[0].name
    return _is_gap(shift), -round(shift.size * (2 if is_main else 1), 9)


def _stands_out(shift: Shift, shifts: list[Shift]) -> bool:
    """Among the values of its field that did not move. If most did, the whole suite is the cause."""
    table, (suite, name, field, _) = shift.table, shift.key
    assert field
    moved = {each.key.value or "" for each in shifts if each.key.field == field}
    rest = Scope(table, table.paired & ~table.where_any(field, list(moved))).shift(MetricKey(suite, name))
    return 2 * len(moved) <= len(table.values(field)) and rest is not None and shift.size >= _STANDS_OUT * rest.size
