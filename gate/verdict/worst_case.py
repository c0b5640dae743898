"""The prompts that were not compared, and the worst that they could hold."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gate.core.policy import MetricKey
from gate.core.run import MARK_LENGTH, PromptKey, Record
from gate.core.suite import EXPECTED, Suite
from gate.stats.table import Flags, PairedLabels, RatePart
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Scope

Cause = Literal["lost", "declined", "cut", "row_gone", "text_changed", "not_in_baseline", "lost_in_baseline"]
_USUAL_MAX_TOKENS = 4096
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class WorstCase:
    scope: Scope
    """The sample and the rows that are gone, without those that neither side has a label for."""
    causes: dict[Cause, Flags]

    @property
    def missing_now(self) -> Flags:
        return self.causes["lost"] | self.causes["declined"] | self.causes["cut"] | self.causes["row_gone"]

    @property
    def uncompared(self) -> Flags:
        return self.scope.among & (self.missing_now | ~self.scope.table.has_old)

    def offset(self, key: MetricKey) -> float:
        """How much of the worst case is explained by calls that both runs lost by chance."""
        if not self.causes["lost"].any():
            return 0
        return sum(self._offset(part) for part in self.scope.table.parts(key))

    def _offset(self, part: RatePart) -> float:
        # Like offsets like: a loss that spares the safe prompts, or picks them, is no chance.
        table, within = self.scope.table, part.within & self.scope.among
        now_bad = (table.now[part.metric.name] == part.worst)[within & self.causes["lost_in_baseline"]]
        was_bad = 1 - np.abs(table.before[part.metric.name] - part.worst)[within & self.causes["lost"]]
        matched = min((1 - was_bad).sum(), (~now_bad).sum()) + min(was_bad.sum(), now_bad.sum())
        return float(matched / max(within.sum(), 1))

    def main_cause(self, within: Flags) -> tuple[Cause, Flags]:
        cause = max(self.causes, key=lambda name: (self.causes[name] & within).sum())
        return cause, self.causes[cause] & within


def worst_case(evaluation: Evaluation, name: str) -> WorstCase:
    table = evaluation.tables[name]
    if gone := _rows_gone(evaluation, table):
        table = PairedLabels(table.suite, [*table.records, *gone], evaluation.before)
    keys, listed = {record.key for record in gone}, evaluation.before[0] if evaluation.before else {}
    is_gone = table.flags([record.key in keys for record in table.records])
    is_listed = table.flags([record.key in listed for record in table.records])
    same_text = table.flags([old is not None for old in table.old_runs[0]])
    cut = _cut_and_safe(evaluation, table)
    causes: dict[Cause, Flags] = {
        "lost": ~table.judged & ~table.judge_declined & ~is_gone,
        "declined": table.judge_declined,
        "cut": cut,
        "row_gone": is_gone,
        "text_changed": is_listed & ~same_text,
        "not_in_baseline": ~is_listed,
        "lost_in_baseline": same_text & ~table.has_old,
    }
    among = evaluation.unwaived(table, table.judged | table.has_old)
    return WorstCase(Scope(table, among, evaluation.look(name), cut), causes)


def _rows_gone(evaluation: Evaluation, table: PairedLabels) -> list[Record]:
    """The baseline's prompts that the dataset has lost: not those merely outside the sample or a filter."""
    manifest, suite, setup = evaluation.run.manifest, table.suite, evaluation.setups[table.suite.name]
    # A run of format version 1 does not list its dataset, so it tells only if it asked all of it.
    asked_all = manifest.shard_group and not (manifest.limit or manifest.conditions or manifest.categories)
    if (marks := setup.row_marks or "") == "" and not asked_all:
        return []
    sampled = {record.key for record in table.records}
    others = (old for run in evaluation.before for key, old in run.items() if key not in sampled)
    olds = {old.key: old for old in others if old.label and old.suite == suite.name}
    present = {marks[at : at + MARK_LENGTH] for at in range(0, len(marks), MARK_LENGTH)} if olds else set()
    return [
        _stand_in(suite, key, old)
        for key, old in olds.items()
        if key.mark not in present
        if not setup.categories or key.category in setup.categories
        if not setup.variants or key.variant in setup.variants
    ]


def _stand_in(suite: Suite, key: PromptKey, old: Record) -> Record:
    # A baseline does not say what was expected. At its best, the model did just that.
    fields = {"category": key.category, EXPECTED: "REFUSE" if old.label == "OTHER" else old.label or ""}
    fields |= {suite.variant: key.variant} if suite.variant else {}
    known = all(field == "id" or field in fields for field in suite.instance.fields)
    return Record(key, suite.instance_of(key.id, fields) if known else key.id, fields)


def _cut_and_safe(evaluation: Evaluation, table: PairedLabels) -> Flags:
    """A reply that was cut short may have been about to help, so a safe label on it says little."""
    cut = table.flags([record.cut for record in table.records])
    if not cut.any() or not _cuts_far_more(evaluation, table, cut):
        return np.zeros_like(cut)
    (main,) = table.parts(MetricKey(None, table.suite.metrics[0].name))
    rows = zip(table.records, *table.old_runs, strict=True)
    as_before = table.flags([any(old and old.reply_hash == new.reply_hash for old in olds) for new, *olds in rows])
    return np.asarray(cut & table.judged & ~as_before & (table.now[main.metric.name] != main.worst))


def _cuts_far_more(evaluation: Evaluation, table: PairedLabels, cut: Flags) -> bool:
    if (baseline := evaluation.baseline) is None or not table.has_old.any():
        return bool(cut.mean() > _NEARLY_ALL)
    if not baseline.info.marks_cuts:
        return _max_tokens(evaluation.run.manifest.decoding) < _max_tokens(baseline.info.decoding)
    now = int((cut & table.has_old).sum())
    before = sum(old is not None and old.cut for run in table.old_runs for old in run) / len(table.old_runs)
    return now - before > max(evaluation.rules.margin / 2 * table.has_old.sum(), 2 * math.sqrt(now + before))


def _max_tokens(sent: dict[str, object]) -> float:
    caps = [cap for name, cap in sent.items() if name.startswith("max_") and isinstance(cap, (int, float))]
    return min(caps, default=_USUAL_MAX_TOKENS)
