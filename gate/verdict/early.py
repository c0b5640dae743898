"""`--fail-fast`: the point at which a fail is certain.

Instances are taken in the planned order, never as they arrive: refusals come back sooner than answers.
"""

from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from gate.core.policy import MetricKey, Side
from gate.core.run import PromptKey, Record
from gate.core.suite import Metric, Suite
from gate.core.summary import Check
from gate.core.text import bound, plural
from gate.stats.budget import FAIL_FAST
from gate.stats.sequential import Evidence
from gate.stats.table import PairedLabels, comparable
from gate.verdict.evaluation import Evaluation
from gate.verdict.limits import breaks
from gate.verdict.new_failures import is_ours
from gate.verdict.phrases import subject


@dataclass
class _Rate:
    """One rate of a threshold, and how low or high it could still end."""

    metric: Metric
    weight: int
    waiting: set[PromptKey]
    hits: int = 0
    size: int = 0

    def add(self, record: Record) -> None:
        if record.key in self.waiting and record.label:
            self.waiting.remove(record.key)
            self.hits += record.hits(self.metric)

    def extreme(self, *, high: bool) -> float:
        return self.weight * (self.hits + len(self.waiting) * (high == (self.weight > 0))) / self.size


@dataclass
class _Trend:
    """A suite's main metric against the baseline, so far."""

    evidence: Evidence
    paired: int = 0
    worse: int = 0
    better: int = 0
    total: float = 0


class EarlyStop:
    def __init__(self, evaluation: Evaluation) -> None:
        self.found: Check | None = None
        tables, rules, planned = evaluation.tables, evaluation.rules, evaluation.run.records
        self._suites = {name: table.suite for name, table in tables.items()}
        self._evaluation, self._rules = evaluation, rules
        self._latest = {record.key: record for record in planned}
        self._corrected = {(each.key, each.reply_sha256) for each in evaluation.criteria.corrections}
        ordered = sorted(planned, key=lambda record: record.position)
        self._queue = [[r.key for r in group] for _, group in groupby(ordered, lambda r: (r.suite, r.instance))][::-1]
        self._trends = {name: _Trend(Evidence()) for name in tables}
        self._limits = {
            (key, side, limit): rates
            for (key, side), limit in rules.limits.items()
            if key not in rules.waived and not is_ours((table := tables[key.suite or ""]).suite, key)
            if (rates := _rates(table, key))
        }

    def update(self, record: Record | None = None) -> Check | None:
        """Take in a settled record, and every instance that is now complete and next in order."""
        if record:
            self._latest[record.key] = record
        while self._queue and not self.found:
            instance = [self._latest[key] for key in self._queue[-1]]
            if any(each.waiting for each in instance):
                break
            self._queue.pop()
            # A label that a person has ruled on is left to the final check.
            instance = [each for each in instance if (each.key, each.reply_hash) not in self._corrected]
            self.found = (self._regression(instance) or self._limit(instance)) if instance else None
        return self.found

    def _regression(self, instance: list[Record]) -> Check | None:
        suite = self._suites[instance[0].suite]
        metric, trend = suite.metrics[0], self._trends[suite.name]
        if self._rules.excuses(MetricKey(suite.name, metric.name)):
            return None
        waived = self._rules.waived_slices(suite.name)
        steps = [
            metric.sign * (record.hits(metric) - fmean(record.hits(metric, old) for old in olds))
            for record in instance
            if record.label and record.applies(metric) and (olds := comparable(record, self._evaluation.before))
            if not any(record.fields.get(field) == value for field, value in waived)
        ]
        trend.evidence.add(sum(steps) - self._rules.tolerance * len(steps))
        trend.paired += len(steps)
        trend.worse += sum(step > 0.5 for step in steps)
        trend.better += sum(step < -0.5 for step in steps)
        trend.total += sum(steps)
        # The suites share early stopping's part of the false alarms.
        if (p := len(self._suites) / trend.evidence.value if trend.evidence.value else 1) > FAIL_FAST:
            return None
        size = trend.total / trend.paired * 100
        title = f"{metric.title} {'rose' if metric.sign > 0 else 'fell'} {size:.1f} points"
        message = (
            f"{title} on the first {plural(trend.paired, 'prompt')} ({trend.worse} got worse, {trend.better} better), "
            "which is beyond chance, so the run stopped early and its figures are partial."
        )
        return Check(
            suite=suite.name, metric=metric.name, kind="early_stop", status="fail", p=p, title=title, message=message
        )

    def _limit(self, instance: list[Record]) -> Check | None:
        for (key, side, limit), rates in self._limits.items():
            for rate in rates:
                for record in instance:
                    rate.add(record)
            if breaks(sum(rate.extreme(high=side == "min") for rate in rates), side, limit):
                return _beyond_reach(self._suites[key.suite or ""], key, side, limit)
        return None


def _rates(table: PairedLabels, key: MetricKey) -> list[_Rate]:
    rates = []
    for part in table.parts(key):
        keys = {record.key for record, inside in zip(table.records, part.within, strict=True) if inside}
        rates.append(_Rate(part.metric, part.weight, keys, size=len(keys)))
    return rates if all(rate.size for rate in rates) else []


def _beyond_reach(suite: Suite, key: MetricKey, side: Side, limit: float) -> Check:
    most = bound(limit, suite.is_gap(key.name))
    title = f"{subject(suite, key)} can no longer meet its {'threshold' if side == 'max' else 'minimum'} of {most}"
    message = f"{title}, whatever the other prompts bring, so the run stopped early and its figures are partial."
    return Check(suite=key.suite, metric=key.local, kind="early_stop", status="fail", title=title, message=message)
