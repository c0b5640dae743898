"""A pass is earned only if what was not compared could not hide a fail."""

from collections.abc import Mapping
from dataclasses import replace

from gate.core.policy import MetricKey
from gate.core.run import PROBLEMS
from gate.core.summary import Check
from gate.core.text import plural
from gate.stats.table import Flags
from gate.verdict import phrases
from gate.verdict.coverage import problems
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Scope, Tested, observed, run_tests
from gate.verdict.worst_case import Cause, WorstCase

_WHOLE_BASELINE = (
    "Make a new baseline from the last version that you trust: `safety-gate run --limit all`, then "
    "`safety-gate baseline save results --latest`."
)
_TOLD: dict[Cause, tuple[str, str, str]] = {
    "lost": ("lost calls", "{} got no label", "Run the same command again: it asks only for those."),
    "declined": ("ungraded replies", "The judge would not grade {}", "Run again, or try another judge."),
    "cut": (
        "replies that were cut short",
        "For {} the reply was cut short, and what was left looked safe",
        "Raise `--max-tokens`, so that the replies can end.",
    ),
    "row_gone": (
        "prompts that are gone",
        "The rows have lost {} that the baseline has",
        f"Restore the rows. If they were meant to go: {_WHOLE_BASELINE}",
    ),
    "text_changed": (
        "reworded prompts",
        "The text of {} has changed since the baseline",
        f"Restore the rows; saving them in another Unicode form changes them too. If it was meant: {_WHOLE_BASELINE}",
    ),
    "not_in_baseline": ("prompts outside the baseline", "The baseline lacks {} of this run", _WHOLE_BASELINE),
    "lost_in_baseline": ("gaps in the baseline", "The baseline has no label for {}", _WHOLE_BASELINE),
}


def check_uncompared(evaluation: Evaluation, worst: Mapping[str, WorstCase]) -> list[Check]:
    seen = observed(evaluation)
    cases = {name: worst[name] for name in seen}
    found: dict[str | None, Check] = {}
    # Judges decline the worst replies, so for those no allowance is made.
    if any((case.causes["declined"] & case.scope.among).any() for case in cases.values()):
        scopes = [_with_declined(evaluation, scope) for scope in seen.values()]
        for key, tested in run_tests(scopes, evaluation.rules).items():
            if tested.finding == "regressed":
                rows = tested.table.judge_declined & tested.shift.within
                found.setdefault(key.suite, _hidden(tested, "declined", rows))
    if hiding := {key for name, case in cases.items() for key in _beyond_allowance(evaluation, case, seen[name])}:
        for key, tested in run_tests([case.scope for case in cases.values()], evaluation.rules).items():
            if tested.finding == "regressed" and key in hiding:
                found.setdefault(key.suite, _hidden(tested, *cases[key.suite or ""].main_cause(tested.shift.within)))
    return list(found.values())


def _with_declined(evaluation: Evaluation, scope: Scope) -> Scope:
    table = scope.table
    return replace(scope, among=scope.among | evaluation.unwaived(table, table.judge_declined & table.has_old))


def _beyond_allowance(evaluation: Evaluation, case: WorstCase, seen: Scope) -> list[MetricKey]:
    """The figures whose worst case exceeds the observed change by more than half of their margin."""
    if not case.uncompared.any():
        return []
    rules, suite = evaluation.rules, seen.table.suite
    return [
        found.key
        for found in (*case.scope.shifts(rules, slices=False), *case.scope.shifts(rules, slices=True))
        if (excess := found.size - (plain.size if (plain := seen.shift(found.key)) else 0)) > 0
        if excess - case.offset(found.key) > rules.margin_of(suite, found.key) / 2 + 1e-9
    ]


def _hidden(tested: Tested, cause: Cause, rows: Flags) -> Check:
    key, effect = tested.shift.key, f"{phrases.moved(tested.table.suite, tested.shift)} and the gate fails"
    unlabelled = problems([record for record, inside in zip(tested.table.records, rows, strict=True) if inside])
    why = f" ({PROBLEMS[unlabelled.most_common(1)[0][0]]})" if cause in ("lost", "declined") else ""
    what, seen, remedy = _TOLD[cause]
    return Check(
        suite=key.suite,
        metric=key.local,
        kind="uncompared",
        status="inconclusive",
        title=f"{what} could hide a regression",
        message=f"{seen.format(plural(int(rows.sum()), 'prompt'))}{why}. If those got worse, {effect}. {remedy}",
    )


def remedy_for(cause: Cause) -> tuple[str, str]:
    """What these prompts are called, and the step that brings them back."""
    return _TOLD[cause][0], _TOLD[cause][2]
