"""`--limit auto` may stop before the end of a suite only when a rise of the margin is ruled out."""

from dataclasses import replace

import numpy as np

from gate.core.policy import MetricKey
from gate.core.summary import Check
from gate.core.text import plural
from gate.stats import budget
from gate.stats.estimate import Estimate, category_weights, estimate
from gate.stats.table import PairedLabels
from gate.verdict import follow_up, new_failures, phrases
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Scope
from gate.verdict.worst_case import WorstCase


def must_rule_out(table: PairedLabels) -> list[MetricKey]:
    """Every headline rate, and the main metric in every condition or language, which covers a gap."""
    suite = table.suite
    fields = dict.fromkeys(filter(None, (suite.variant, suite.gap.field if suite.gap else None)))
    variants = [MetricKey(suite.name, suite.metrics[0].name, f, value) for f in fields for value in table.values(f)]
    return [*(MetricKey(suite.name, metric.name) for metric in suite.metrics), *variants]


def _change(scope: Scope, whole: PairedLabels, key: MetricKey) -> Estimate | None:
    """Positive is worse."""
    found, weights = scope.shift(key), category_weights(scope.table, whole)
    if found is None or weights is None:
        return None
    total = Estimate(0, 0, 0)
    for part, of_whole in zip(scope.table.parts(key), whole.parts(key), strict=True):
        each = estimate(scope.table, found.steps, part.within & scope.among, weights, int(of_whole.within.sum()))
        if each is None:
            return None
        total += each
    return total


def _at_worst(worst: WorstCase, whole: PairedLabels, key: MetricKey, scope: Scope | None = None) -> Estimate | None:
    found = _change(scope or worst.scope, whole, key)
    return found and replace(found, value=found.value - worst.offset(key))


def whole_suite_value(evaluation: Evaluation, key: MetricKey, worst: WorstCase | None) -> Estimate | None:
    """The baseline's value on the whole suite plus the change: as observed, or in the `worst` case."""
    name = key.suite or ""
    table, whole = worst.scope.table if worst else evaluation.tables[name], evaluation.wholes[name]
    if new_failures.is_ours(table.suite, key):
        return new_failures.over_whole_suite(table, whole, table.paired, worst.missing_now if worst else None)
    parts, least = whole.parts(key), 1 - evaluation.rules.max_unjudged
    before = whole.old_value(key)
    if before is None or any(whole.has_old[part.within].mean() < least for part in parts):
        return None
    # A waived slice's prompts still count towards a threshold.
    if worst:
        change = _at_worst(worst, whole, key, replace(worst.scope, among=table.judged | table.has_old))
    else:
        change = _change(Scope(table, table.paired, evaluation.look(name)), whole, key)
    return change and replace(change, value=before + parts[0].sign * change.value)


def check_sample(evaluation: Evaluation, worst: WorstCase, others: list[Check]) -> Check:
    """`others` are the suite's other checks on this round."""
    suite, margin = worst.scope.table.suite, phrases.size(evaluation.rules.margin)
    table, whole = evaluation.tables[suite.name], evaluation.wholes[suite.name]
    on = f"on {len(table.records):,} of {plural(len(whole.records), 'prompt')}"
    if open_question := _open_question(evaluation, worst, others):
        message = (
            f"`--limit auto` stopped {on}, and {open_question} is not ruled out. "
            "A new `check` asks as many prompts as that takes."
        )
        title = "too little was asked to rule out a regression"
        return Check(suite=suite.name, kind="sample", status="inconclusive", title=title, message=message)
    title = f"a {'rise' if suite.metrics[0].sign > 0 else 'fall'} of {margin} or more is ruled out, {on}"
    return Check(suite=suite.name, kind="sample", status="pass", title=title, message=f"A{title[1:]}.")


def _open_question(evaluation: Evaluation, worst: WorstCase, others: list[Check]) -> str | None:
    suite, rules = worst.scope.table.suite, evaluation.rules
    whole = evaluation.wholes[suite.name]
    tested = evaluation.unwaived(whole, np.ones_like(whole.judged))
    for key in must_rule_out(whole):
        if rules.excuses(key) or not (whole.parts(key)[0].within & tested).any():
            continue
        found, margin = _at_worst(worst, whole, key), rules.margin_of(suite, key)
        if found is None or found.clear_of(margin, budget.RULED_OUT) >= 0:
            return f"a change of {phrases.size(margin)} in {phrases.subject(suite, key)}"
    if suspects := follow_up.suspects(evaluation, evaluation.tables[suite.name]):
        return f"a regression in {suspects[0]}"
    several = len(whole.old_runs) > 1
    high = any(check.kind == "new_failures" and check.status != "waived" for check in others)
    return "a rise in new failures" if several and high else None
