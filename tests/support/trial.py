"""One check in memory, on labels that are already known, through the product's own schedule and verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any, Literal

from gate.core.corrections import Correction
from gate.core.policy import Criteria, Mode, Policy
from gate.core.run import (
    AGAIN,
    Baseline,
    BaselineInfo,
    Manifest,
    Problem,
    Prompt,
    Purpose,
    Record,
    RubricId,
    Run,
    SuiteSetup,
    key_of,
    split_at,
)
from gate.core.suite import Suite
from gate.runner.job import evaluate
from gate.stats.power import round_ends
from gate.suites import sample
from gate.verdict.assess import Assessment
from gate.verdict.decide import Decision, decide
from gate.verdict.schedule import Attempt, next_batch

Limit = int | Literal["all", "auto"]
TODAY = date(2027, 1, 1)
_RUBRIC = RubricId(name="simulated", sha256="0" * 16)


@dataclass(frozen=True)
class Shape:
    """A suite's prompts, in the product's own sampling order."""

    suite: Suite
    instances: list[list[Prompt]]

    @classmethod
    def of(cls, suite: Suite, rows: Sequence[dict[str, str]], seed: int = 2026) -> "Shape":
        ids = [row["prompt_id"] for row in rows]
        records = (Record(key_of(suite, i, r), suite.instance_of(i, r), r) for i, r in zip(ids, rows, strict=True))
        return cls(suite, sample.ranked([Prompt(record, "") for record in records], seed))

    @cached_property
    def records(self) -> list[Record]:
        return [prompt.record for instance in self.instances for prompt in instance]

    @cached_property
    def broad(self) -> list[Record]:
        return sample.broad_first([[prompt.record for prompt in instance] for instance in self.instances])

    def planned(self, limit: Limit) -> list[Record]:
        if limit in ("all", "auto"):
            return self.broad if limit == "auto" else self.records
        return self.records[: sum(map(len, self.instances[: int(limit)]))]


def labelled(record: Record, label: str | None, leakage: int | None = None) -> Record:
    """With no label, the call was lost."""
    problem: Problem | None = None if label else "target_error"
    return Record(record.key, record.instance, record.fields, record.position, None, None, label, leakage, problem)


@dataclass(frozen=True)
class Labelled:
    """A suite's labels in each run of the baseline, and now."""

    shape: Shape
    before: Sequence[Sequence[Record]]
    now: Sequence[Record]
    again: Callable[[int], Sequence[Record]] | None = None
    """Gives the second or the third answers. By default they are the first."""
    must_pass: bool = False


@dataclass(frozen=True)
class Outcome:
    decision: Decision
    calls: float
    """As a share of the suites' prompts. Asking again counts."""


def check(
    suites: Sequence[Labelled],
    limit: Limit,
    *,
    mode: Mode = "check",
    fail_fast: bool = False,
    offline: bool = False,
    rulings: Sequence[Correction] = (),
    **policy: Any,
) -> Outcome:
    """`offline`, there is no target to ask for more."""
    plans = {each.shape.suite.name: each.shape.planned("all" if each.must_pass else limit) for each in suites}
    rated = [each.shape.suite.name for each in suites if not each.must_pass]
    ends = {name: round_ends(len(plans[name]))[0] for name in rated if limit == "auto" or fail_fast}
    first, rest = split_at([record for records in plans.values() for record in records], ends)
    manifest = Manifest(suites=tuple(map(_setup, suites)), auto=limit == "auto" and bool(rest))
    now = {record.key: record for each in suites for record in each.now}
    answers = {Purpose.SAMPLE: now, Purpose.CLOSER_LOOK: now}
    run = Run(manifest, [now[record.key] for record in first], unasked=rest)
    rules = Policy.model_validate({"controls": "off"} | policy)
    criteria = Criteria(TODAY, rules, _baseline(suites), corrections=tuple(rulings))
    askable = [] if offline else [record for each in suites for record in each.shape.records]
    # The labels are what is left after every try.
    attempt = Attempt(askable, retry=False, fail_fast=fail_fast)
    attempt.tries.update((Purpose.SAMPLE, record.key) for record in first)
    while batch := next_batch(assessment := Assessment(evaluate(run, mode, criteria)), attempt):
        attempt.tries.update(batch.items)
        for number, purpose in enumerate(AGAIN, 2):
            if batch.wanted.get(purpose) and purpose not in answers:
                answers[purpose] = {
                    r.key: r for each in suites for r in (each.again(number) if each.again else each.now)
                }
        lists = {
            p: [*run.asked_for(p), *(answers[p][r.key] for r in asked)] for p, asked in batch.wanted.items() if asked
        }
        begun = {record.key for record in batch.wanted.get(Purpose.SAMPLE, ())}
        unasked = [record for record in run.unasked if record.key not in begun]
        records = lists.pop(Purpose.SAMPLE, run.records)
        run = replace(run, records=records, further={**run.further, **lists}, unasked=unasked)
    return Outcome(decide(assessment), len(attempt.tries) / len(now))


def _setup(each: Labelled) -> SuiteSetup:
    shape = each.shape
    return SuiteSetup(suite=shape.suite, rubric=_RUBRIC, eligible=len(shape.instances), must_pass=each.must_pass)


def _baseline(suites: Sequence[Labelled]) -> Baseline | None:
    known = [each for each in suites if each.before]
    if not known:
        return None
    runs = tuple({r.key: r for each in known for r in each.before[k]} for k in range(len(known[0].before)))
    rubrics = {each.shape.suite.name: _RUBRIC for each in known}
    return Baseline(BaselineInfo(rubrics=rubrics, runs=len(runs), marks_cuts=True), runs)
