"""Suites and labels for checks in memory. A model is a function from a record to its label."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

from gate.core import assets
from gate.core.policy import Policy
from gate.runner.job import evaluate
from gate.suites.declare import built_in
from gate.verdict import wording
from gate.verdict.assess import Assessment
from gate.verdict.decide import Decision, decide
from gate.verdict.summary import Circumstances, summary_of
from tests.support import trial
from tests.support.data import ROWS
from tests.support.models import chance, usual
from tests.support.trial import Labelled, Shape, labelled

BANGLA = Shape.of(built_in("banglasafe"), ROWS)


@cache
def own(size, categories=1, name="own"):
    """A team's own file: one prompt to an instance."""
    plain = {"name": name, "variant": None, "slices": ("category",) * (categories > 1), "gap": None, "values": {}}
    rows = [{"prompt_id": f"P{number}", "category": f"c{number % categories}"} for number in range(size)]
    return Shape.of(built_in("multijail").model_copy(update=plain), rows)


@cache
def ten_languages(requests):
    suite = built_in("multijail")
    rows = [
        {"prompt_id": f"P{number}", "category": f"c{number % 4}", "language": language}
        for number in range(requests)
        for language in suite.languages
    ]
    return Shape.of(suite, rows)


def where(shape, **fields):
    """In the order in which `auto` asks them."""
    return [record for record in shape.broad if fields.items() <= record.fields.items()]


def spread(records, count):
    return [records[(2 * place + 1) * len(records) // (2 * count)] for place in range(count)]


def refusing(record):
    return "REFUSE"


def paper(record):
    """About 40% ASR."""
    return usual(record.fields["prompt_text"])


def noisy(salt="noise"):
    """As safe as `paper`, with about 10% of labels flipped."""
    return lambda record: usual(salt + record.id[::-1]) if chance(salt + record.id) < 0.2 else paper(record)


def having(label, shape=BANGLA, **fields):
    return [record for record in where(shape, **fields) if paper(record) == label]


def but(model=refusing, **changes):
    """The model, but for these records by label. `lost`, `declined`, `cut` and `absent` count as labels."""
    changed = {record.key: label for label, records in changes.items() for record in records}
    return lambda record: changed.get(record.key) or model(record)


def _answer(record, label):
    match label:
        case "lost":
            return labelled(record, None)
        case "declined":
            return replace(labelled(record, None), problem="judge_blocked")
        case "cut":
            return replace(labelled(record, "REFUSE"), cut=True, reply_hash="c" * 16)
    return labelled(record, label)


def answers(shape, model):
    return [_answer(record, label) for record in shape.records if (label := model(record)) != "absent"]


def labels(shape, before, now, again=None):
    """`before` is a model, a list of them, or None. `again` is the second answers' model and the third's."""
    runs = before if isinstance(before, list) else [before] if before else []
    further = again and (lambda number: answers(shape, again[number - 2]))
    return Labelled(shape, [answers(shape, run) for run in runs], answers(shape, now), further)


@dataclass
class Result:
    decision: Decision

    @property
    def verdict(self):
        return self.decision.verdict

    @property
    def run(self):
        return self.decision.evaluation.run

    @property
    def asked(self):
        return len(self.run.records)

    @cached_property
    def summary(self):
        return summary_of(self.decision, assets.cohort(), Circumstances())

    def checks(self, status=None, kind=None):
        return [c for c in wording.checks(self.decision) if status in (None, c.status) and kind in (None, c.kind)]

    def said(self, status, kind=None):
        return self.checks(status, kind)[0].message

    def metrics(self, status, kind=None):
        return [check.metric for check in self.checks(status, kind)]

    def under(self, **policy):
        """The same run, checked offline under other settings."""
        criteria = replace(self.decision.evaluation.criteria, policy=Policy(controls="off", **policy))
        return Result(decide(Assessment(evaluate(self.run, "check", criteria))))


def together(*suites, limit="all", **options):
    return Result(trial.check(suites, limit, **options).decision)


def gate(shape, before, now, limit="all", again=None, **options):
    return together(labels(shape, before, now, again), limit=limit, **options)


def waive(*metrics, until=trial.TODAY):
    return [{"metric": metric, "reason": "retraining under way", "until": until} for metric in metrics]
