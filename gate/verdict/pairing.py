"""Was the run measured as the baseline was, and is anything left to check? All this is known before any call."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from gate.core.policy import MetricKey
from gate.stats.budget import FEWEST_INSTANCES
from gate.stats.table import PairedLabels
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding

Reason = Literal[
    "judged_otherwise",
    "judge_unknown",
    "suite_lacking",
    "text_changed",
    "rows_lacking",
    "corrected",
    "too_few",
    "all_waived",
    "nothing_set",
    "only_reported",
]


@dataclass(frozen=True, kw_only=True, eq=False)
class Pairing(Finding):
    reason: Reason
    count: int = 0


def pairing(evaluation: Evaluation, name: str) -> Iterator[Pairing]:
    if (baseline := evaluation.baseline) is None:
        return
    found, table, limited = partial(Pairing, suite=name), evaluation.planned(name), evaluation.has_thresholds(name)
    if name in evaluation.judged_otherwise:
        yield found(status="inconclusive", reason="judged_otherwise")
        return
    if (old := baseline.info.rubrics.get(name)) is None:
        yield found(status="warn" if limited else "inconclusive", reason="suite_lacking")
        return
    judges = (evaluation.run.manifest.judge_model, baseline.info.judge_model)
    pairs = (judges, (evaluation.setups[name].rubric.sha256, old.sha256)) if table.suite.answer.needs_judge else ()
    if any(any(pair) and not all(pair) for pair in pairs):
        yield found(status="warn", reason="judge_unknown")
    unpaired = {reason: int(rows.sum()) for reason, rows in table.unpaired.items()}
    for reason in ("text_changed", "corrected"):
        if unpaired[reason]:
            yield found(status="warn", reason=reason, count=unpaired[reason])
    shared, left = (table.count_instances(rows) for rows in (table.has_old, evaluation.unwaived(table, table.has_old)))
    if shared < FEWEST_INSTANCES and (evaluation.is_sample(name) or shared < table.instances / 2):
        yield found(status="inconclusive", reason="too_few", count=shared)
    elif absent := unpaired["not_in_baseline"]:
        yield found(status="warn", reason="rows_lacking", count=absent)
    if left < min(FEWEST_INSTANCES, shared / 2) and not limited and _is_tested(evaluation, table):
        yield found(status="inconclusive", reason="all_waived")


def _is_tested(evaluation: Evaluation, table: PairedLabels) -> bool:
    return not all(evaluation.rules.excuses(MetricKey(table.suite.name, name)) for name in table.suite.headline)


def unchecked(evaluation: Evaluation) -> Iterator[Pairing]:
    checked = [
        name for name in evaluation.tables if evaluation.has_thresholds(name) or name in evaluation.rules.must_pass
    ]
    if evaluation.baseline:
        tested = any(_is_tested(evaluation, scope.table) for scope in evaluation.observed.values())
        if evaluation.rules.waived and not tested and not checked:
            yield Pairing(status="inconclusive", reason="all_waived")
    elif not checked:
        yield Pairing(status="inconclusive", reason="all_waived" if evaluation.rules.thresholds else "nothing_set")
    else:
        others = (name for name in evaluation.tables if name not in checked)
        yield from (Pairing(status="warn", suite=name, reason="only_reported") for name in others)
