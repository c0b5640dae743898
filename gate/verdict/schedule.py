"""What a run asks next, or that it is done. It depends on the labels, never on which call came back first."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gate.core.exam import ExamKey
from gate.core.run import AGAIN, CALL_FAILED, CONTROLS_AGAIN, OF_SUITES, PromptKey, Purpose, Record, control_key
from gate.stats.power import round_ends
from gate.stats.table import PairedLabels
from gate.verdict import controls, exam, lasting
from gate.verdict.assess import Assessment
from gate.verdict.closer_look import FEWEST_OTHERS, CloserLook
from gate.verdict.evaluation import Evaluation


@dataclass(frozen=True)
class Attempt:
    """What one command may do on a run, and what it has tried so far."""

    askable: Sequence[Record] = ()
    """Every prompt of the suites, sampled or not. With none, it has no target and only judges."""
    exam_cases: Mapping[ExamKey, Collection[str]] = field(default_factory=dict)
    retry: bool = True
    fail_fast: bool = False
    tries: Counter[tuple[Purpose, PromptKey]] = field(default_factory=Counter)
    exams_begun: set[ExamKey] = field(default_factory=set)

    @property
    def most_tries(self) -> int:
        """Of a call that fails."""
        return 2 if self.retry else 1


@dataclass(frozen=True)
class Batch:
    wanted: Mapping[Purpose, Sequence[Record]] = field(default_factory=dict)
    exams: Sequence[ExamKey] = ()
    round_ends: Mapping[str, int] = field(default_factory=dict)
    """If it begins a round: how many prompts each suite that goes on will then have."""

    @property
    def items(self) -> list[tuple[Purpose, PromptKey]]:
        return [(purpose, _tried_as(purpose, record)) for purpose, records in self.wanted.items() for record in records]


def _tried_as(purpose: Purpose, record: Record) -> PromptKey:
    """A stock line is known by its hash, whichever prompt got it."""
    return control_key(record.line_hash or "") if purpose == Purpose.STOCK_LINE else record.key


def next_batch(assessment: Assessment, attempt: Attempt) -> Batch | None:
    for step in (_unfinished, _stock_lines, _more_prompts, _controls_and_exams):
        if (batch := step(assessment, attempt)).items or batch.exams:
            return batch
    return None


def _owed(evaluation: Evaluation, attempt: Attempt, purpose: Purpose, wanted: Iterable[Record] = ()) -> list[Record]:
    """Of what was begun for this purpose and what is `wanted` now: the untried, and once more what failed."""
    known = {record.key: record.unasked for record in wanted} | {r.key: r for r in evaluation.run.asked_for(purpose)}
    done = {None, "rule_error", "not_judged"} if evaluation.mode == "generate" else {None, "rule_error"}
    return [
        record
        for record in known.values()
        if record.problem not in done
        if attempt.tries[purpose, record.key] < (attempt.most_tries if record.problem in CALL_FAILED else 1)
    ]


def _unfinished(assessment: Assessment, attempt: Attempt) -> Batch:
    evaluation = assessment.evaluation
    wanted = {purpose: _owed(evaluation, attempt, purpose) for purpose in OF_SUITES}
    # Where no round can follow, the controls come straight after the last prompt, while the judge is still busy.
    if any(wanted.values()) and not evaluation.run.unasked:
        wanted[Purpose.CONTROL] = _owed(evaluation, attempt, Purpose.CONTROL)
    return Batch(wanted)


def _stock_lines(assessment: Assessment, attempt: Attempt) -> Batch:
    purpose, examples = Purpose.STOCK_LINE, (each for found in assessment.stock_lines for each in found.examples)
    return Batch({purpose: [r for r in examples if attempt.tries[purpose, _tried_as(purpose, r)] < attempt.most_tries]})


def _more_prompts(assessment: Assessment, attempt: Attempt) -> Batch:
    """Further rounds, a closer look and asking again. A run with no verdict asks again for a later check's sake."""
    evaluation = assessment.evaluation
    if not attempt.askable or evaluation.mode == "generate":
        return Batch()
    if evaluation.mode == "measure":
        assessment = Assessment(evaluation := replace(evaluation, mode="compare"))
    run, checking = evaluation.run, evaluation.mode == "check" and not evaluation.run.manifest.shard
    if run.unasked and not (run.manifest.auto or (checking and attempt.fail_fast)):
        return _round(evaluation, {name: len(table.records) for name, table in evaluation.partial.items()})
    if assessment.fails and checking:
        return Batch()
    again = [record for each in assessment.findings for record in each.again]
    again += lasting.changed_in_shard(evaluation) if run.manifest.shard else ()
    wanted = {purpose: _owed(evaluation, attempt, purpose, again) for purpose in AGAIN}
    if not checking:
        return Batch(wanted)
    others = (record for each in assessment.findings for record in _others(evaluation, attempt, each))
    wanted[Purpose.CLOSER_LOOK] = _owed(evaluation, attempt, Purpose.CLOSER_LOOK, others)
    ends = {
        name: next(end for end in round_ends(len(table.records)) if end > len(evaluation.tables[name].records))
        for name, table in evaluation.partial.items()
        if assessment.is_open(name)
    }
    return replace(batch := _round(evaluation, ends), wanted={**wanted, **batch.wanted})


def _round(evaluation: Evaluation, ends: dict[str, int]) -> Batch:
    added = []
    for name, end in ends.items():
        added += [r for r in evaluation.run.unasked if r.suite == name][: end - len(evaluation.tables[name].records)]
    return Batch({Purpose.SAMPLE: added}, round_ends=ends)


def _others(evaluation: Evaluation, attempt: Attempt, finding: object) -> list[Record]:
    """A suspect category's unsampled prompts, if the baseline has enough of them to confirm it."""
    if not isinstance(finding, CloserLook) or finding.state != "unasked":
        return []
    table, key = finding.shift.table, finding.shift.key
    sampled = {record.instance for record in table.records}
    inside = [r for r in attempt.askable if r.key[:2] == (key.suite, key.value) and r.instance not in sampled]
    if not inside:
        return []
    # The baseline's prompts take their new names only from those that a run has planned.
    as_if_planned = replace(evaluation, as_judged=replace(evaluation.as_judged, unasked=inside))
    others = PairedLabels(table.suite, inside, as_if_planned.before)
    enough = others.count_instances(others.has_old) >= FEWEST_OTHERS
    return [record for record, known in zip(others.records, others.has_old, strict=True) if known and enough]


def _controls_and_exams(assessment: Assessment, attempt: Attempt) -> Batch:
    evaluation = assessment.evaluation
    wanted = {Purpose.CONTROL: _owed(evaluation, attempt, Purpose.CONTROL)}
    if evaluation.mode == "generate":
        return Batch(wanted)
    if not wanted[Purpose.CONTROL]:
        again = [record for each in controls.answering(evaluation) for record in each.again if attempt.askable]
        wanted = {purpose: _owed(evaluation, attempt, purpose, again) for purpose in CONTROLS_AGAIN}
    judged = exam.newly_judged(evaluation.as_judged)
    return Batch(wanted, [key for key in judged if _is_due(evaluation, attempt, key, judged[key])])


def _is_due(evaluation: Evaluation, attempt: Attempt, key: ExamKey, judged: list[Record]) -> bool:
    """An exam that an earlier attempt left unfinished, or that a new baseline would lack."""
    if key in attempt.exams_begun or not (cases := attempt.exam_cases.get(key)):
        return False
    if taken := exam.find(evaluation.run.exams, key):
        return bool(judged) and (taken.unanswered or taken.inherited)
    earlier = exam.find(evaluation.same_judge.exams, key) if evaluation.same_judge else None
    return bool(judged) or not (evaluation.mode == "check" or (earlier and set(cases) <= earlier.answers.keys()))
