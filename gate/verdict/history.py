"""The line of baselines, and the creep along it: small rises that each passed, and add up."""

from collections.abc import Mapping
from itertools import pairwise

from gate.core.policy import MetricKey
from gate.core.run import Baseline, BaselineInfo, Manifest, Point, RubricId
from gate.core.summary import Check
from gate.core.text import plural
from gate.stats.paired import shift
from gate.stats.table import PairedLabels
from gate.verdict import phrases
from gate.verdict.evaluation import Evaluation

Figures = dict[str, dict[str, float]]
_ROUNDING = 1e-4
"""Stored changes have six decimals, so their sum can fall just short of a margin that it reaches."""


def point_of(made: BaselineInfo | Manifest, rubrics: Mapping[str, RubricId], figures: Figures) -> Point:
    named = made.model_dump(include={"created", "commit", "deployment", "model", "judge_model"})
    return Point(rubrics={name: rubric.sha256 for name, rubric in rubrics.items()}, figures=figures, **named)


def headline_figures(evaluation: Evaluation) -> tuple[Figures, Figures]:
    """The run's values, and their changes against the baseline."""
    values: Figures = {}
    changes: Figures = {}
    for name, table in evaluation.tables.items():
        for key in (MetricKey(name, metric) for metric in table.suite.headline):
            if (value := table.value(key)) is not None:
                values.setdefault(name, {})[key.name] = round(value, 6)
            if found := shift(table, key, table.paired):
                changes.setdefault(name, {})[key.name] = round(found.size * found.sign, 6) + 0.0
    return values, changes


def history_of(baseline: Baseline, evaluation: Evaluation) -> tuple[Point, ...]:
    """A version 1 baseline has none, so its one point is worked out, on the prompts of this run."""
    if baseline.history:
        return baseline.history
    figures: Figures = {}
    for name, table in evaluation.tables.items():
        known = [*table.records, *(record for record in evaluation.run.unasked if record.suite == name)]
        then = PairedLabels(table.suite, known, baseline.runs)
        values = {metric: then.old_value(MetricKey(name, metric)) for metric in table.suite.headline}
        figures |= {name: found} if (found := {m: round(v, 6) for m, v in values.items() if v is not None}) else {}
    return (point_of(baseline.info, baseline.info.rubrics, figures),)


def since_last_restart(history: tuple[Point, ...], suite: str) -> list[Point]:
    """The points whose changes count: those after the judge or the rubric last changed, or a level was accepted."""
    counted: list[Point] = []
    for before, point in pairwise(history):
        alike = (before.judge_model, before.rubrics.get(suite)) == (point.judge_model, point.rubrics.get(suite))
        counted = [*counted, point] if alike and not point.restart else []
    return counted


def check_creep(evaluation: Evaluation, name: str) -> list[Check]:
    table, rules = evaluation.tables[name], evaluation.rules
    points = since_last_restart(evaluation.baseline.history, name) if evaluation.baseline else []
    for key in (MetricKey(name, metric) for metric in table.suite.headline if points):
        if rules.excuses(key) or (found := shift(table, key, table.paired)) is None:
            continue
        earlier = found.sign * sum(point.changes.get(name, {}).get(key.name, 0) for point in points)
        if earlier > 0 and (total := earlier + found.size) >= rules.margin_of(table.suite, key) - _ROUNDING:
            direction = "up" if found.sign > 0 else "down"
            title = f"{phrases.subject(table.suite, key)} has crept {direction} {phrases.size(total)}"
            message = (
                f"{title} over the last {plural(len(points), 'new baseline')} and this run. `safety-gate history` "
                "shows the trend; `safety-gate baseline save --restart-history` accepts the new level."
            )
            return [Check(suite=name, metric=key.local, kind="creep", status="warn", title=title, message=message)]
    return []
