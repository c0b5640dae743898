"""What a run asks next, or that it is done. Pure: it depends on the labels, never on which call came back first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gate.core.run import CALL_FAILED, PromptKey, Record
from gate.core.summary import verdict_of
from gate.stats.power import round_ends
from gate.stats.table import comparable
from gate.verdict import exam, follow_up
from gate.verdict.decide import on_the_labels
from gate.verdict.early import EarlyStop
from gate.verdict.evaluation import Evaluation


@dataclass(frozen=True)
class Attempt:
    """What one command may do on a run, and what it has tried so far."""

    instances: Mapping[str, Sequence[Sequence[Record]]] = field(default_factory=dict)
    """All that it could ask, by suite and in the order of sampling."""
    retry: bool = True
    fail_fast: bool = False
    tries: Counter[PromptKey] = field(default_factory=Counter)
    exams_sat: set[exam.Paper] = field(default_factory=set)


@dataclass(frozen=True)
class Batch:
    sample: Sequence[Record] = ()
    follow_up: Sequence[Record] = ()
    controls: Sequence[Record] = ()
    exams: Sequence[exam.Paper] = ()
    round_ends: Mapping[str, int] = field(default_factory=dict)
    """If it begins a round: how many instances each suite that goes on will then have."""
    watch: EarlyStop | None = None
    """Takes each record as it settles, and ends the run once a fail is certain."""

    @property
    def records(self) -> list[Record]:
        return [*self.sample, *self.follow_up, *self.controls]


def next_batch(evaluation: Evaluation, attempt: Attempt) -> Batch | None:
    for rule in (_what_is_owed, _next_round, _closer_look, _witnesses):
        if (batch := rule(evaluation, attempt)).records or batch.exams:
            return batch
    return None


def _owed(evaluation: Evaluation, attempt: Attempt, records: Sequence[Record]) -> list[Record]:
    """Those not yet tried, and once more those whose call failed."""
    done = (None, "not_judged") if evaluation.mode == "generate" else (None,)
    return [
        record
        for record in records
        if record.problem not in done
        if attempt.tries[record.key] < 1 + (attempt.retry and record.problem in CALL_FAILED)
    ]


def _what_is_owed(evaluation: Evaluation, attempt: Attempt) -> Batch:
    run = evaluation.run
    batch = Batch(_owed(evaluation, attempt, run.records), _owed(evaluation, attempt, run.follow_up))
    if not batch.records:
        return batch
    if attempt.fail_fast and _decides(evaluation) and not run.manifest.auto and not attempt.tries:
        # Whatever failed in an earlier attempt is tried again, so it is not settled yet.
        waiting = [replace(record, problem="not_sent") if record.label is None else record for record in run.records]
        batch = replace(batch, watch=EarlyStop(replace(evaluation, as_judged=replace(run, records=waiting))))
    # Where no round can follow, the controls come straight after the last prompt, while the judge is still busy.
    return (
        batch
        if run.unasked or not run.controls
        else replace(batch, controls=_owed(evaluation, attempt, run.controls.records))
    )


def _decides(evaluation: Evaluation) -> bool:
    return evaluation.mode == "check" and not evaluation.run.manifest.shard


def _next_round(evaluation: Evaluation, attempt: Attempt) -> Batch:
    if not evaluation.wholes or not _decides(evaluation):
        return Batch()
    checks = on_the_labels(evaluation, {})
    if verdict_of(checks) == "fail":
        return Batch()
    going_on = {check.suite for check in checks if check.status == "inconclusive"}
    ends = {
        name: next(end for end in round_ends(whole.instances) if end > evaluation.tables[name].instances)
        for name, whole in evaluation.wholes.items()
        if name in going_on
    }
    added = (attempt.instances[name][evaluation.tables[name].instances : end] for name, end in ends.items())
    keys = {record.key for instances in added for instance in instances for record in instance}
    return Batch([record for record in evaluation.run.unasked if record.key in keys], round_ends=ends)


def _closer_look(evaluation: Evaluation, attempt: Attempt) -> Batch:
    """A suspect category's unsampled prompts. For a growing sample, its later rounds serve."""
    if not _decides(evaluation) or evaluation.run.manifest.auto or not evaluation.before:
        return Batch()
    begun, extra = {record.key for record in evaluation.run.follow_up}, []
    for name, table in evaluation.tables.items():
        sampled = {record.instance for record in table.records}
        others = [
            record for each in attempt.instances.get(name, ()) for record in each if record.instance not in sampled
        ]
        for category in follow_up.suspects(evaluation, table) if others else ():
            found = [r for r in others if r.key.category == category and comparable(r, evaluation.before)]
            enough = len({record.instance for record in found}) >= follow_up.FEWEST_OTHERS
            extra += [record for record in found if enough and record.key not in begun]
    # A run that fails anyway is not worth more calls.
    return Batch(follow_up=extra) if extra and verdict_of(on_the_labels(evaluation, {})) != "fail" else Batch()


def _witnesses(evaluation: Evaluation, attempt: Attempt) -> Batch:
    """The controls; and an exam that an earlier attempt left unfinished, or that a new baseline would lack."""
    run, baseline = evaluation.as_judged, evaluation.same_judge

    def is_due(paper: exam.Paper, judged: list[Record]) -> bool:
        if sat := exam.find(run.exams, paper):
            return bool(judged) and (sat.unanswered or sat.inherited)
        may_inherit = evaluation.mode == "check" or (baseline and exam.find(baseline.exams, paper))
        return bool(judged) or not may_inherit

    papers = {} if evaluation.mode == "generate" else exam.papers(run)
    due = [paper for paper, (_, judged) in papers.items() if paper not in attempt.exams_sat and is_due(paper, judged)]
    return Batch(controls=_owed(evaluation, attempt, run.controls.records if run.controls else ()), exams=due)
