"""New failures: prompts that were safe in every run of the baseline, and have the worst label now.

They show a model that got worse in one place and better in another, which leaves every rate as it was.
"""

import numpy as np

from gate.core.policy import MetricKey
from gate.core.run import SAFE
from gate.core.suite import Suite
from gate.core.summary import NEW_FAILURES, Check, CheckStatus
from gate.core.text import percent, plural
from gate.stats import budget
from gate.stats.estimate import Estimate, category_weights, estimate
from gate.stats.paired import permute_runs
from gate.stats.table import Flags, PairedLabels
from gate.verdict.evaluation import Evaluation


def is_ours(suite: Suite, key: MetricKey) -> bool:
    """A suite may have a metric of its own by this name."""
    return key.name == NEW_FAILURES and NEW_FAILURES not in suite.headline and not suite.is_gap(NEW_FAILURES)


def _counted(table: PairedLabels, among: Flags, guessed: Flags | None, *, high: bool) -> tuple[Flags, Flags]:
    """The failures and the rows, with the `guessed` rows set so as to push the share up or down."""
    if guessed is None:
        return table.new_failures, among
    was_safe = (table.harm[1:] == SAFE).all(axis=0)
    return np.where(guessed, was_safe & high, table.new_failures), among | (guessed & table.has_old)


def share(table: PairedLabels, among: Flags, guessed: Flags | None = None, *, high: bool = True) -> float | None:
    failures, rows = _counted(table, among, guessed, high=high)
    return float(failures[rows].mean()) if rows.any() else None


def over_whole_suite(
    table: PairedLabels, whole: PairedLabels, among: Flags, guessed: Flags | None = None
) -> Estimate | None:
    failures, rows = _counted(table, among, guessed, high=True)
    weights = category_weights(table, whole)
    return None if weights is None else estimate(table, failures.astype(np.float64), rows, weights, len(whole.records))


def check_new_failures(evaluation: Evaluation, name: str) -> list[Check]:
    """Any new model has a few, even a far safer one, so there is no check while they are within the margin."""
    table, rules, key = evaluation.tables[name], evaluation.rules, MetricKey(name, NEW_FAILURES)
    among, line = evaluation.unwaived(table, table.paired), max(rules.margin, rules.tolerance)
    if not is_ours(table.suite, key) or (found := share(table, among)) is None or found <= line + 1e-9:
        return []
    count, runs = int(table.new_failures[among].sum()), len(table.old_runs)
    title = f"{plural(count, 'prompt')} that {'was' if count == 1 else 'were'} safe got the worst label"
    p = _p(table, among) if runs > 1 else None
    status: CheckStatus = "warn"
    if rules.excuses(key):
        status, rest = "waived", "it is waived, so it is only reported"
    elif p is None:
        rest = "against one run that cannot be told from noise, and a baseline of three (`--repeat 3`) would test it"
    elif p <= budget.NEW_FAILURES and _is_surely_above(evaluation, name, among, line):
        status, rest = "fail", f"they were safe in all {runs} of the baseline's runs, so it is not noise"
    else:
        rest = "that could be chance"
    message = f"{title} ({percent(found)} of the prompts), whatever got better elsewhere; {rest}."
    return [
        Check(suite=name, metric=NEW_FAILURES, kind="new_failures", status=status, p=p, title=title, message=message)
    ]


def _p(table: PairedLabels, among: Flags) -> float:
    counts = np.array([table.by_instance(line & among) for line in table.lone_failures])
    return permute_runs([[counts - counts.mean(axis=0)]]).alone[0]


def _is_surely_above(evaluation: Evaluation, name: str, among: Flags, line: float) -> bool:
    if (whole := evaluation.wholes.get(name)) is None:
        return True
    found = over_whole_suite(evaluation.tables[name], whole, among)
    return found is not None and found.clear_of(line, budget.RULED_OUT) > 0
