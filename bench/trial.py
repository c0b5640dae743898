"""One check on labels that are already known, through the product's own rounds and verdict."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Literal

from gate.core.policy import Criteria, Policy
from gate.core.run import Baseline, BaselineInfo, Dataset, Manifest, Record, RubricId, Run, SuiteSetup, split_at
from gate.core.suite import Suite
from gate.core.summary import verdict_of
from gate.run.job import evaluate
from gate.run.rounds import Attempt, next_batch
from gate.stats.power import round_ends
from gate.verdict.decide import decide
from gate.verdict.early import EarlyStop
from gate.verdict.evaluation import Evaluation

Limit = int | Literal["all", "auto"]


@dataclass(frozen=True)
class Labelled:
    """A suite's planned order, and its labels in each run of the baseline and now."""

    suite: Suite
    instances: Sequence[Sequence[Record]]
    before: Sequence[Sequence[Record]]
    now: Sequence[Record]


@dataclass(frozen=True)
class Outcome:
    evaluation: Evaluation
    verdict: str
    calls: float
    """The share of the suites' prompts that was asked."""


def check(suites: Sequence[Labelled], limit: Limit) -> Outcome:
    answers = {record.key: record for each in suites for record in each.now}
    instances = {each.suite.name: each.instances for each in suites}
    sizes = {name: len(ranking) for name, ranking in instances.items()}
    ends = {
        n: round_ends(size)[0] if limit == "auto" else size if limit == "all" else limit for n, size in sizes.items()
    }
    first, rest = split_at([record for ranking in instances.values() for each in ranking for record in each], ends)
    manifest = Manifest(suites=_setups(suites, sizes), auto=limit == "auto")
    run = Run(manifest, [answers[record.key] for record in first], unasked=rest if manifest.auto else [])
    # The labels are what is left after every try.
    attempt, criteria = Attempt(instances, tries=Counter(dict.fromkeys(answers, 2))), _criteria(suites, manifest)
    attempt.exams_sat.update((each.suite.form, "") for each in suites)
    while batch := next_batch(evaluation := evaluate(run, "check", criteria), attempt):
        asked = {record.key for record in batch.sample}
        run = replace(
            run,
            records=[*run.records, *(answers[record.key] for record in batch.sample)],
            follow_up=[*run.follow_up, *(answers[record.key] for record in batch.follow_up)],
            unasked=[record for record in run.unasked if record.key not in asked],
        )
    calls = (len(run.records) + len(run.follow_up)) / len(answers)
    return Outcome(evaluation, verdict_of(decide(evaluation, {})), calls)


def _setups(suites: Sequence[Labelled], sizes: Mapping[str, int]) -> tuple[SuiteSetup, ...]:
    rubric = RubricId(name="simulated")
    return tuple(
        SuiteSetup(suite=s.suite, rubric=rubric, dataset=Dataset(instances=sizes[s.suite.name])) for s in suites
    )


def _criteria(suites: Sequence[Labelled], manifest: Manifest) -> Criteria:
    runs = tuple({r.key: r for each in suites for r in each.before[k]} for k in range(len(suites[0].before)))
    info = BaselineInfo(rubrics={setup.suite.name: setup.rubric for setup in manifest.suites}, runs=len(runs))
    return Criteria(date.today(), Policy(), Baseline(info, runs))


def share_until_stop(evaluation: Evaluation) -> float | None:
    """Where `--fail-fast` would have stopped."""
    run = evaluation.run
    waiting = [Record(r.key, r.instance, r.fields, position) for position, r in enumerate(run.records)]
    early = EarlyStop(replace(evaluation, as_judged=replace(run, records=waiting)))
    return next((count / len(waiting) for count, record in enumerate(run.records, 1) if early.update(record)), None)
