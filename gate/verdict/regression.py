"""Which changes against the baseline are real. All headline metrics are tested together, and so are all slices."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from gate.core.policy import MetricKey
from gate.core.suite import Suite
from gate.core.summary import NEW_FAILURES, CheckStatus
from gate.stats import budget
from gate.stats.paired import Scope, Shift, significance
from gate.stats.power import observed_noise
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding

State = Literal["regressed", "tolerated", "other_side", "too_few", "unproven", "steady", "waived"]
"""`other_side`: a gap widened, but its worse side did not. `too_few`: too large to pass on so small a sample."""
_STATUS: dict[State, CheckStatus] = {
    "regressed": "fail",
    "too_few": "inconclusive",
    "steady": "pass",
    "waived": "waived",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Moved(Finding):
    shift: Shift
    state: State
    p: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class SlicesHeld(Finding):
    count: int
    p: float


def shifts(evaluation: Evaluation, scope: Scope, *, slices: bool) -> list[Shift]:
    """The figures that are tested."""
    suite = scope.table.suite
    keys = scope.table.keys(suite.slices) if slices else [MetricKey(suite.name, name) for name in suite.headline]
    return [found for key in keys if not evaluation.rules.excuses(key) and (found := scope.shift(key))]


def run_tests(evaluation: Evaluation, scopes: Collection[Scope]) -> list[Moved]:
    tested = []
    for slices in (False, True):
        groups = [(scope, shifts(evaluation, scope, slices=slices)) for scope in scopes]
        looks = {scope: evaluation.look(scope.table.suite.name) for scope in scopes}
        allowed = {scope: look.slices if slices else look.headline for scope, look in looks.items()}
        values = significance([group for _, group in groups], max(allowed.values(), default=0))
        flat = [(scope, shift) for scope, group in groups for shift in group]
        for (scope, shift), p, alone in zip(flat, values.adjusted, values.alone, strict=True):
            state = _real(evaluation, scope, shift) if p <= allowed[scope] else _chance(evaluation, shift, alone)
            tested.append(_moved(shift, state, p))
    return tested


def _moved(shift: Shift, state: State, p: float | None = None) -> Moved:
    return Moved(status=_STATUS.get(state, "warn"), suite=shift.key.suite, key=shift.key, shift=shift, state=state, p=p)


def worse_side(suite: Suite) -> tuple[str, ...]:
    """The side of the gap that widens it by getting worse."""
    assert suite.gap
    return suite.gap.plus if suite.metric(suite.gap.metric).worse == "higher" else suite.gap.minus


def _real(evaluation: Evaluation, scope: Scope, found: Shift) -> State:
    table, rules = scope.table, evaluation.rules
    if found.size < rules.tolerance - 1e-9:
        return "tolerated"
    if evaluation.look(table.suite.name).early and rules.tolerance:
        # A small sample overshoots as often as not, and only a change beyond the tolerance may fail.
        noise = observed_noise(found.by_instance, table.by_instance(found.within))
        if found.size - budget.RULED_OUT * np.sqrt(noise) < rules.tolerance:
            return "unproven"
    if (gap := table.suite.gap) and gap.name == found.key.name:
        key = MetricKey(table.suite.name, gap.metric)
        inside = replace(scope, among=scope.among & table.where_any(gap.field, worse_side(table.suite)))
        side = None if rules.excuses(key) else inside.shift(key)
        if side is None or significance([[side]], budget.GAP_SIDE).alone[0] > budget.GAP_SIDE:
            return "other_side"
    return "regressed"


def _chance(evaluation: Evaluation, found: Shift, p_alone: float) -> State:
    key, rules, size = found.key, evaluation.rules, found.size + 1e-9
    if size < rules.tolerance:
        return "steady"
    if key.field:
        # Among dozens of small slices, size alone would warn on every run.
        stands_out = size >= 2 * rules.margin and (p_alone <= budget.GAP_SIDE or found.tally.is_collapse)
        return "unproven" if stands_out else "steady"
    margin = rules.margin if found.table.suite.is_gap(key.name) else evaluation.own_margin(key)
    in_sample = key == found.table.rates[0] and evaluation.is_sample(key.suite or "")
    if in_sample and size >= 2 * margin and found.tally.net >= budget.FEWEST_PROMPTS:
        return "too_few"
    return "unproven" if size >= margin else "steady"


def worth_telling(evaluation: Evaluation, name: str, tested: list[Moved]) -> Iterator[Finding]:
    """Of one suite's tests: every headline metric, the slices that stand out, and what is waived."""
    table, slices = evaluation.tables[name], [each for each in tested if each.shift.key.field]
    whole = evaluation.asked_all(name)
    for each in tested:
        # On a handful of a sample's instances nothing can fail, so nothing is shown as passed.
        enough = not each.shift.key.field and (each.shift.instances >= budget.FEWEST_INSTANCES or whole)
        if each.state != "steady" or enough:
            yield each
    for key in (key for key in evaluation.rules.waived if key.suite == name and key.name != NEW_FAILURES):
        if found := Scope(table, evaluation.compared_on(key)).shift(key):
            yield _moved(found, "waived")
    if slices and not any(each.state == "regressed" for each in slices):
        count = len({each.shift.key[2:] for each in slices})
        yield SlicesHeld(status="pass", suite=name, count=count, p=min(each.p or 0 for each in slices))
