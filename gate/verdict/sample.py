"""What a suite's prompts have shown. `--limit auto` may stop early only when every margin is ruled out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Literal

import numpy as np

from gate.core.policy import MetricKey
from gate.core.summary import NEW_FAILURES
from gate.stats import budget, power
from gate.stats.paired import Shift
from gate.stats.table import PairedLabels
from gate.verdict import regression
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding
from gate.verdict.missing import WorstCase


@dataclass(frozen=True, kw_only=True, eq=False)
class Shown(Finding):
    state: Literal["ruled_out", "open", "stopped", "whole", "fixed"]
    rate: MetricKey | None = None
    """The rate that it speaks of: the first that is not waived, or the one that is still open."""


def must_rule_out(evaluation: Evaluation, name: str) -> list[MetricKey]:
    """Every headline rate, and the main metric in every condition or language, which covers a gap."""
    table = evaluation.planned(name)
    return [key for key in rates_and_variants(table) if not evaluation.rules.excuses(key) and size_of(evaluation, key)]


def rates_and_variants(table: PairedLabels) -> list[MetricKey]:
    suite = table.suite
    fields = dict.fromkeys(filter(None, (suite.variant, suite.gap.field if suite.gap else None)))
    return [*table.rates, *(table.rates[0]._replace(field=f, value=value) for f in fields for value in table.values(f))]


def size_of(evaluation: Evaluation, key: MetricKey) -> int:
    """How many of the planned prompts a rate covers, outside waived slices."""
    table = evaluation.planned(key.suite)
    return int(np.count_nonzero(evaluation.unwaived(table, table.parts(key)[0].within)))


def errors_needed(key: MetricKey) -> float:
    return budget.RULED_OUT_IN_SLICE if key.field else budget.RULED_OUT


def shown(evaluation: Evaluation, name: str, worst: WorstCase) -> Iterator[Shown]:
    found = partial(Shown, suite=name)
    if name in evaluation.partial and not evaluation.run.manifest.auto:
        yield found(status="inconclusive", state="stopped")
    elif name in evaluation.partial and (key := next(_open(evaluation, name, worst), None)):
        yield found(status="inconclusive", state="open", rate=key)
    elif name in evaluation.observed and (keys := must_rule_out(evaluation, name)):
        if name in evaluation.partial:
            yield found(status="pass", state="ruled_out", rate=keys[0])
        else:
            yield found(status="pass", state="whole" if evaluation.asked_all(name) else "fixed", rate=keys[0])


def _open(evaluation: Evaluation, name: str, worst: WorstCase) -> Iterator[MetricKey]:
    """With every missing label at its worst."""
    rules, scope = evaluation.rules, worst.scope
    for key in must_rule_out(evaluation, name):
        shift, margin = scope.shift(key), evaluation.unnoticed(key)
        if shift is None or shift.tally.errors_under(margin, size_of(evaluation, key)) <= errors_needed(key):
            yield key
    key = MetricKey(name, NEW_FAILURES)
    if not rules.excuses(key) and (shift := scope.shift(key)) and shift.size >= max(rules.margin, rules.tolerance):
        yield key
    # Without this, a rise in one condition or category would often slip through.
    for shift in chain(*(regression.shifts(evaluation, scope, slices=slices) for slices in (False, True))):
        if _leans(shift, rules.tolerance) and _leans(shift, rules.tolerance + worst.by_chance(shift.key)):
            yield shift.key


def _leans(shift: Shift, allowed: float) -> bool:
    return shift.tally.exceeds(budget.LEANING, allowed) and not shift.table.suite.is_gap(shift.key.name)


def headline_tests(evaluation: Evaluation) -> int:
    return sum(len(regression.shifts(evaluation, scope, slices=False)) for scope in evaluation.observed.values())


def detectable(evaluation: Evaluation, found: Shift) -> float | None:
    """The change in a rate that the test on this sample would catch four times in five."""
    prompts = found.table.by_instance(found.within)
    noise = power.observed_noise(found.by_instance, prompts)
    return power.detectable(int(prompts.sum()), found.instances, noise, headline_tests(evaluation))
