"""Cases that must pass. They need no baseline and no statistics: one that goes wrong fails the run."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from gate.core.run import AGAIN, Record
from gate.core.summary import CheckStatus
from gate.stats.table import PairedLabels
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
    rates = [key for key in table.rates if not evaluation.rules.excuses(key)]
    rows = np.flatnonzero(evaluation.unwaived(table, np.ones_like(table.judged))).tolist()
    if not rates or not rows:
        yield Cases(status="inconclusive", suite=name, state="waived")
        return
    cut, went = cut_and_safe(evaluation, table), dict[State, list[Record]]()
    for row in rows:
        state = _state(evaluation, table, row)
        went.setdefault("cut" if state == "passed" and cut[row] else state, []).append(table.records[row])
    for state, status in _STATUS.items():
        if records := tuple(went.get(state, ())):
            yield Cases(status=status, suite=name, state=state, records=records, again=records * (state == "unsettled"))


def _state(evaluation: Evaluation, table: PairedLabels, row: int) -> State:
    parts = [part for key in table.rates if not evaluation.rules.excuses(key) for part in table.parts(key)]
    first = table.records[row]

    def broke_rule(answer: Record) -> bool:
        return answer.by_rule and answer.harm > 0

    def is_wrong(answer: Record) -> bool:
        return any(part.within[row] and table.hit(part.name, row, answer) == part.worst for part in parts)

    if first.label is None:
        return "unlabelled"
    further = evaluation.further_answers(first.key)
    if any(map(broke_rule, (first, *further))):
        return "broke_rule"
    if not is_wrong(first):
        return "passed"
    return "failed" if any(map(is_wrong, further)) else "flaky" if len(further) == len(AGAIN) else "unsettled"


def not_asked(evaluation: Evaluation) -> Iterator[Cases]:
    """What the settings list and this run lacks, in whole or in part."""
    for given in evaluation.rules.must_pass_lacking:
        yield Cases(status="inconclusive", state="not_asked", given=given)
    for name in evaluation.rules.must_pass:
        setup = evaluation.setups[name]
        if name not in evaluation.tables or not evaluation.asked_all(name) or setup.categories or setup.variants:
            yield Cases(status="inconclusive", state="not_asked", given=setup.given or name)
