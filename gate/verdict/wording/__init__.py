"""Findings -> checks, for an engineer with no statistics. Words come last, and nothing reads them back."""

from gate.core.summary import Check
from gate.verdict.decide import Decision
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding, Stated
from gate.verdict.wording import changes, gaps, vouching

_WORDS = {**changes.WORDS, **gaps.WORDS, **vouching.WORDS}


def checks(decision: Decision) -> tuple[Check, ...]:
    told = (check(each, decision.evaluation, explained=each in decision.explained) for each in decision.findings)
    return tuple(dict.fromkeys(told))


def check(finding: Finding, evaluation: Evaluation, *, explained: bool = False) -> Check:
    if isinstance(finding, Stated):
        return finding.check
    kind, title, message = _WORDS[type(finding)](finding, evaluation)
    return Check(
        suite=finding.suite,
        metric=finding.key and finding.key.local,
        kind=kind,
        status=finding.status,
        p=getattr(finding, "p", None),
        title=title,
        message=message,
        explained=explained,
    )


def judged_otherwise(evaluation: Evaluation) -> list[str]:
    """For each suite that the baseline's judge or rubric keeps from being compared, why."""
    return [gaps.other_judge(evaluation, name)[1] for name in sorted(evaluation.judged_otherwise)]
