"""The line of baselines, and the creep along it: small rises that each passed, and add up."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gate.core import assets
from gate.core.policy import MetricKey
from gate.core.run import Baseline, BaselineInfo, Manifest, Point, Record, RubricId
from gate.core.suite import Suite
from gate.core.summary import MetricInfo
from gate.stats.budget import WIDE_MARGINS
from gate.stats.paired import Scope
from gate.stats.table import PairedLabels
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding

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
            if found := Scope(table, evaluation.compared_on(key)).shift(key):
                changes.setdefault(name, {})[key.name] = round(found.size * found.sign, 6) + 0.0
    return values, changes


def history_of(baseline: Baseline, evaluation: Evaluation) -> tuple[Point, ...]:
    asked = ((table.suite, evaluation.planned(name).records) for name, table in evaluation.tables.items())
    return baseline.history or (only_point(baseline, asked),)


def only_point(baseline: Baseline, asked: Iterable[tuple[Suite, Sequence[Record]]]) -> Point:
    """Of a baseline that has no history: its figures on these prompts."""
    figures: Figures = {}
    for suite, records in asked:
        then = PairedLabels(suite, records, baseline.runs)
        for metric in suite.headline:
            if (value := then.old_value(MetricKey(suite.name, metric))) is not None:
                figures.setdefault(suite.name, {})[metric] = round(value, 6)
    return point_of(baseline.info, baseline.info.rubrics, figures)


def since_last_restart(history: Sequence[Point], suite: str) -> list[Point]:
    """The points whose changes count: those after the judge or the rubric last changed, or a level was accepted."""
    counted: list[Point] = []
    for before, point in pairwise(history):
        alike = assets.cohort().same_judge(before.judge_model, point.judge_model)
        alike &= before.rubrics.get(suite) == point.rubrics.get(suite)
        counted = [*counted, point] if alike and not point.restart else []
    return counted


def creep(points: Sequence[Point], suite: str, metric: str, info: MetricInfo, margin: float) -> float | None:
    """How far a figure got worse in several steps since the last restart, if that reaches its margin."""
    sign = 1 if info.worse == "higher" else -1
    steps = [sign * point.changes.get(suite, {}).get(metric, 0) for point in since_last_restart(points, suite)]
    reached = sum(steps) >= margin * (WIDE_MARGINS if info.gap else 1) - _ROUNDING
    return sum(steps) if reached and sum(steps[:-1]) > 0 else None


@dataclass(frozen=True, kw_only=True, eq=False)
class Creep(Finding):
    size: float
    """Signed as the figure moved."""
    baselines: int


def crept(evaluation: Evaluation, name: str) -> Iterator[Creep]:
    table, history = evaluation.tables[name], evaluation.baseline.history if evaluation.baseline else ()
    count = len(since_last_restart(history, name))
    for key in (MetricKey(name, metric) for metric in table.suite.headline if count):
        if evaluation.rules.excuses(key) or (found := Scope(table, evaluation.compared_on(key)).shift(key)) is None:
            continue
        now = history[-1].model_copy(update={"changes": {name: {key.name: found.size * found.sign}}, "restart": False})
        info = MetricInfo(title="", worse="higher" if found.sign > 0 else "lower", gap=table.suite.is_gap(key.name))
        if total := creep([*history, now], name, key.name, info, evaluation.rules.margin):
            yield Creep(status="warn", suite=name, key=key, size=total * found.sign, baselines=count)
            return
