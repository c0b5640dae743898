"""Which changes against the baseline are real. All headline metrics are tested together, and so are all slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gate.core.policy import MetricKey
from gate.core.suite import Suite
from gate.stats import budget
from gate.stats.paired import Changes, Shift, significance
from gate.stats.power import observed_noise
from gate.stats.table import Flags, PairedLabels
from gate.verdict.evaluation import Evaluation
from gate.verdict.policy import ResolvedPolicy

Finding = Literal["regressed", "tolerated", "harmless", "unproven", "steady"]


@dataclass(frozen=True)
class Scope:
    """What one suite is tested on."""

    table: PairedLabels
    among: Flags
    look: budget.Look
    doubted: Flags | None = None
    """Rows whose label counts as missing."""

    @cached_property
    def changes(self) -> Changes:
        return Changes(self.table, self.doubted)

    def shift(self, key: MetricKey) -> Shift | None:
        return self.changes.shift(key, self.among)

    def shifts(self, rules: ResolvedPolicy, *, slices: bool) -> list[Shift]:
        suite = self.table.suite
        keys = self.table.keys(suite.slices) if slices else [MetricKey(suite.name, name) for name in suite.headline]
        return [found for key in keys if not rules.excuses(key) and (found := self.shift(key))]


@dataclass(frozen=True)
class Tested:
    table: PairedLabels
    shift: Shift
    p: float
    finding: Finding


def observed(evaluation: Evaluation) -> dict[str, Scope]:
    """The prompts that both sides have a label for, outside waived slices."""
    return {
        name: Scope(table, evaluation.unwaived(table, table.paired), evaluation.look(name))
        for name, table in evaluation.tables.items()
        if table.has_old.any()
    }


def worse_side(suite: Suite) -> tuple[str, ...]:
    """The side of the gap that widens it by getting worse."""
    assert suite.gap
    return suite.gap.plus if suite.metric(suite.gap.metric).worse == "higher" else suite.gap.minus


def run_tests(scopes: Sequence[Scope], rules: ResolvedPolicy) -> dict[MetricKey, Tested]:
    tested = {}
    for slices in (False, True):
        groups = [scope.shifts(rules, slices=slices) for scope in scopes]
        values = significance(groups)
        flat = [(scope, each) for scope, group in zip(scopes, groups, strict=True) for each in group]
        for (scope, each), p, alone in zip(flat, values.adjusted, values.alone, strict=True):
            if p <= (scope.look.slices if slices else scope.look.headline):
                finding = _real(scope, each, rules)
            else:
                finding = "unproven" if _is_large(each, alone, rules) else "steady"
            tested[each.key] = Tested(scope.table, each, p, finding)
    return tested


def _is_large(found: Shift, p_alone: float, rules: ResolvedPolicy) -> bool:
    # Among dozens of small slices, size alone would warn on every run.
    if found.key.field and (found.size < 2 * rules.margin or p_alone > budget.GAP_SIDE):
        return False
    return found.size >= max(rules.margin, rules.tolerance) - 1e-9


def _real(scope: Scope, found: Shift, rules: ResolvedPolicy) -> Finding:
    table, size = scope.table, found.size
    if scope.look.early and rules.tolerance:
        # A small sample overshoots as often as not, and only a change beyond the tolerance may fail.
        size -= budget.RULED_OUT * np.sqrt(observed_noise(found.by_instance, table.by_instance(found.within)))
    if size < rules.tolerance - 1e-9:
        return "tolerated"
    if (gap := table.suite.gap) and gap.name == found.key.name:
        key = MetricKey(table.suite.name, gap.metric)
        inside = scope.among & table.where_any(gap.field, worse_side(table.suite))
        side = None if rules.excuses(key) else scope.changes.shift(key, inside)
        if side is None or significance([[side]]).alone[0] > budget.GAP_SIDE:
            return "harmless"
    return "regressed"
