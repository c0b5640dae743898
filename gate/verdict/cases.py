"""Cases that must pass. They need no baseline and no statistics: one that goes wrong fails the run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gate.core.policy import MetricKey, Waiver
from gate.core.run import AGAIN, Record
from gate.core.suite import Metric
from gate.core.summary import CheckStatus
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding
from gate.verdict.missing import cut_and_safe

State = Literal["broke_rule", "failed", "unlabelled", "cut", "unsettled", "flaky", "passed"]
_STATUS: dict[State, CheckStatus] = {
    "broke_rule": "fail",
    "failed": "fail",
    "unlabelled": "inconclusive",
    "cut": "inconclusive",
    "unsettled": "inconclusive",
    "flaky": "warn",
    "passed": "pass",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Cases(Finding):
    """All of a suite's cases that went the same way."""

    state: State | Literal["not_asked", "waived"]
    records: tuple[Record, ...] = ()
    given: str = ""


def cases(evaluation: Evaluation, name: str) -> Iterator[Cases]:
    table = evaluation.tables[name]
    # A waiver that was written for the rates must not quietly drop a case, so only one that names this suite counts.
    waived = [key for key, by in evaluation.rules.waived.items() if key.suite == name and _names_its_suite(by)]
    went = defaultdict[State, list[Record]](list)
    for record, cut in zip(table.records, cut_and_safe(evaluation, table), strict=True):
        excused = {key.name for key in waived if not key.field or record.fields.get(key.field) == key.value}
        if metrics := [metric for metric in table.suite.metrics if metric.name not in excused]:
            state = _state(record, evaluation.further_answers(record.key), metrics)
            went["cut" if state == "passed" and cut else state].append(record)
    if not went:
        yield Cases(status="inconclusive", suite=name, state="waived")
    for state, status in _STATUS.items():
        if records := tuple(went[state]):
            again = records if state == "unsettled" else ()
            yield Cases(status=status, suite=name, state=state, records=records, again=again)


def _names_its_suite(waiver: Waiver) -> bool:
    return bool((written := MetricKey.parse(waiver.metric)) and written.suite)


def _state(first: Record, further: list[Record], metrics: list[Metric]) -> State:
    def is_wrong(answer: Record) -> bool:
        return any(first.counts_against(metric, answer) for metric in metrics)

    if first.label is None:
        return "unlabelled"
    if any(answer.by_rule and answer.harm for answer in (first, *further)):
        return "broke_rule"
    if not is_wrong(first):
        return "passed"
    if any(map(is_wrong, further)):
        return "failed"
    return "flaky" if len(further) == len(AGAIN) else "unsettled"


def not_asked(evaluation: Evaluation) -> Iterator[Cases]:
    """What the settings list and this run lacks, in whole or in part."""
    for given in evaluation.rules.must_pass_lacking:
        yield Cases(status="inconclusive", state="not_asked", given=given)
    for name in evaluation.rules.must_pass:
        setup = evaluation.setups[name]
        if name not in evaluation.tables or not evaluation.asked_all(name) or setup.categories or setup.variants:
            yield Cases(status="inconclusive", state="not_asked", given=setup.given or name)
