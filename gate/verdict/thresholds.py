"""Thresholds (`max` and `min`) bound the measured value."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gate.core.policy import MetricKey, Side
from gate.core.summary import CheckStatus
from gate.stats import budget
from gate.stats.paired import Scope
from gate.stats.table import Flags
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding
from gate.verdict.missing import Cause, WorstCase

State = Literal["kept", "broken", "out_of_reach", "unmeasured", "few_labels", "at_risk", "open"]
_STATUS: dict[State, CheckStatus] = {"kept": "pass", "broken": "fail", "out_of_reach": "fail"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Threshold(Finding):
    side: Side
    limit: float
    state: State = "open"
    value: float | None = None
    estimated: bool = False
    """The value is the baseline's for the whole suite, plus the change."""
    risk: tuple[Cause, int] | None = None
    """The prompts without a label that could take it over."""

    def is_broken_by(self, value: float | None) -> bool:
        # A value that equals its threshold must not fail on the last bit of a float.
        return value is not None and (value - self.limit if self.side == "max" else self.limit - value) > 1e-9


def thresholds(evaluation: Evaluation, worst: WorstCase, *, covered: bool) -> Iterator[Threshold]:
    name = worst.scope.table.suite.name
    for (key, side), limit in evaluation.rules.thresholds.items():
        if key.suite == name:
            found = Threshold(status="inconclusive", suite=name, key=key, side=side, limit=limit)
            if name in evaluation.partial:
                found = _on_a_part(evaluation, worst, key, found)
            else:
                found = _on_the_sample(evaluation, worst, key, found, covered=covered)
            waived = evaluation.rules.excuses(key) and found.state != "kept"
            yield replace(found, status="waived" if waived else _STATUS.get(found.state, "inconclusive"))


def _on_the_sample(
    evaluation: Evaluation, worst: WorstCase, key: MetricKey, found: Threshold, *, covered: bool
) -> Threshold:
    table = evaluation.planned(key.suite)
    found = replace(found, value=table.value(key))
    if found.value is None:
        return replace(found, state="unmeasured")
    if found.is_broken_by(found.value):
        sure = covered or found.is_broken_by(table.value(key, ~table.judged, high=found.side == "min"))
        return replace(found, state="broken" if sure else "few_labels")
    if (rows := _could_break_it(evaluation, worst, key, found)) is not None:
        return replace(found, state="at_risk", risk=(worst.main_cause(rows)[0], int(rows.sum())))
    return replace(found, state="kept")


def _could_break_it(evaluation: Evaluation, worst: WorstCase, key: MetricKey, found: Threshold) -> Flags | None:
    table, causes, high = worst.scope.table, worst.causes, found.side == "max"
    inside = np.any([part.within for part in table.parts(key)], axis=0)
    declined = causes["declined"] & inside
    if declined.any() and found.is_broken_by(table.value(key, declined, high=high)):
        return np.asarray(declined)
    # A prompt that the baseline lost too is left to `max_unjudged`.
    missing = worst.missing_now & inside & ~causes["lost_in_baseline"]
    at_worst = table.value(key, missing, high=high)
    if at_worst is None or not found.is_broken_by(at_worst):
        return None
    by_chance = min((missing & causes["lost"]).sum(), (causes["lost_in_baseline"] & table.judged & inside).sum())
    excess = abs(at_worst - (found.value or 0)) * (1 - by_chance / max(missing.sum(), 1))
    return np.asarray(missing) if excess > evaluation.rules.margin_of(table.suite, key) / 2 + 1e-9 else None


def whole_suite_value(evaluation: Evaluation, key: MetricKey) -> float | None:
    """A small sample's own rate is too noisy, so the whole suite's is the baseline's plus the change."""
    table, whole = evaluation.tables[key.suite or ""], evaluation.planned(key.suite)
    before, change = whole.old_value(key), Scope(table, table.paired).shift(key)
    if before is None or change is None:
        return None
    covered = all(whole.has_old[part.within].mean() >= 1 - evaluation.rules.max_unjudged for part in whole.parts(key))
    return before + change.sign * change.size if covered else None


def _on_a_part(evaluation: Evaluation, worst: WorstCase, key: MetricKey, found: Threshold) -> Threshold:
    whole = evaluation.planned(key.suite)
    if found.is_broken_by(whole.value(key, ~whole.judged, high=found.side == "min")):
        return replace(found, state="out_of_reach")
    if not evaluation.run.manifest.auto or (value := whole_suite_value(evaluation, key)) is None:
        return found
    over, total = 1 if found.side == "max" else -1, min(int(part.within.sum()) for part in whole.parts(key))
    room = over * (found.limit - (whole.old_value(key) or 0))
    # A waived slice's prompts still count towards a threshold.
    table, at_worst = evaluation.tables[key.suite or ""], worst.scope.table
    scopes = (Scope(table, table.paired), replace(worst.scope, among=at_worst.judged | at_worst.has_old))
    tallies = [s.tally if s.sign == over else s.tally.mirrored for scope in scopes if (s := scope.shift(key))]
    errors = [tally.errors_under(room, total) for tally in tallies]
    state: State = "broken" if errors[0] < -budget.PROVEN else "kept" if min(errors) > budget.RULED_OUT else "open"
    return replace(found, state=state, value=value, estimated=True)
