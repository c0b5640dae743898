"""Baselines and runs over time: the lines of a chart, and a table for a grid."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from gate.core import assets
from gate.core.run import Point
from gate.core.summary import MetricInfo, Summary, Verdict
from gate.core.text import amount, one_line, plural, points
from gate.core.validation import LenientModel
from gate.reports import grid, view


class HistoryPoint(Point):
    source: str = ""
    verdict: Verdict | None = None
    trusted: bool = True
    """False for a run that was inconclusive, or whose judge or target is in doubt. Its figures are not drawn."""
    overturned: bool = False
    """It failed an earlier check, or would fail on the judge's own labels."""
    corrected: int = 0

    @property
    def day(self) -> str:
        return (self.created or "undated")[:10]

    @property
    def what(self) -> str:
        verdict = f"fail, then {self.verdict or 'no verdict'}" if self.overturned else self.verdict
        return ", ".join(filter(None, (self.kind if self.kind == "baseline" or not verdict else "", verdict)))


class History(LenientModel):
    points: tuple[HistoryPoint, ...]
    about: dict[str, dict[str, MetricInfo]] = {}
    """By suite, what is known of each metric."""
    creep: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


CHANGE = "A change is in points, against the baseline of its time, on the prompts that both have."
_IN_A_LINE = 6
_STEPS = (0.02, 0.05, 0.1, 0.25, 0.5, 1)


def run_point(summary: Summary, point: Point, source: str = "") -> HistoryPoint:
    """A run's figures, with what became of it."""
    verdicts = {summary.corrections.verdict_without, *(check.verdict for check in summary.earlier_checks)}
    return HistoryPoint(
        **dict(point),
        source=source,
        verdict=summary.verdict,
        trusted=summary.trusted and summary.verdict != "inconclusive",
        overturned="fail" in verdicts and summary.verdict != "fail",
        corrected=summary.corrections.labels,
    )


@dataclass(frozen=True)
class Mark:
    point: HistoryPoint
    value: float | None
    change: float | None
    joins: int | None
    """The place of the mark whose line it continues: the last one of its model."""
    event: str
    """Why it starts a new line, if it does."""

    @property
    def remark(self) -> str:
        corrected = f"people corrected {plural(self.point.corrected, 'label')}" if self.point.corrected else ""
        return "; ".join(filter(None, (self.event and f"a new line starts ({self.event})", corrected)))


@dataclass(frozen=True)
class Trend:
    """One metric of one suite. Marks are evenly spaced, since releases are not."""

    info: MetricInfo
    marks: list[Mark]

    def shown(self, mark: Mark) -> str:
        return "no figure" if mark.value is None else amount(mark.value, self.info.gap)

    @cached_property
    def ticks(self) -> list[float]:
        """Round values that span the marks, and at least six points, so that noise does not look like a cliff."""
        values = [mark.value for mark in self.marks if mark.value is not None] or [0]
        low, high = min(values), max(values)
        step = next(step for step in _STEPS if high - low <= 4 * step)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        if (lacking := 3 - (last - first)) > 0:
            first -= lacking // 2
            if 0 <= low <= high <= 1:
                first = min(max(0, first), round(1 / step) - 3)
            last = first + 3
        return [step * each for each in range(first, last + 1)]

    def height(self, value: float) -> float:
        """From 0 at the lowest tick to 1 at the highest."""
        low, *_, high = self.ticks
        return (value - low) / (high - low)

    def place(self, index: float) -> float:
        return index / (len(self.marks) - 1) if len(self.marks) > 1 else 0.5


def trends(history: Sequence[HistoryPoint], about: Mapping[str, Mapping[str, MetricInfo]]) -> dict[str, list[Trend]]:
    """By suite, each metric that has a figure, the main one first."""
    found = {}
    for suite in dict.fromkeys(name for point in reversed(history) for name in (*point.figures, *point.rubrics)):
        known = about.get(suite, {})
        measured = dict.fromkeys(name for point in reversed(history) for name in point.figures.get(suite, ()))
        if names := [name for name in dict.fromkeys((*known, *measured)) if name in measured] or list(known)[:1]:
            found[suite] = [Trend(known.get(n) or MetricInfo(title=n), _marks(history, suite, n)) for n in names]
    return found


def _marks(history: Sequence[HistoryPoint], suite: str, metric: str) -> list[Mark]:
    marks: list[Mark] = []
    last_of: dict[str, int] = {}
    for point in (point for point in history if suite in point.figures or suite in point.rubrics):
        value, change = (figures.get(suite, {}).get(metric) for figures in (point.figures, point.changes))
        if value is None or not point.trusted:
            marks.append(Mark(point, None, None, None, ""))
            continue
        before = last_of.get(point.model)
        event = ("another model" if last_of else "") if before is None else _event(marks[before].point, point, suite)
        last_of[point.model] = len(marks)
        marks.append(Mark(point, value, change, None if event else before, event))
    return marks


def _event(before: Point, point: Point, suite: str) -> str:
    if (
        before.judge_model
        and point.judge_model
        and not assets.cohort().same_judge(before.judge_model, point.judge_model)
    ):
        return "new judge"
    if len({before.rubrics.get(suite), point.rubrics.get(suite)} - {None}) > 1:
        return "new rubric"
    return "accepted" if point.restart else ""


def main_trends(summary: Summary) -> dict[str, Trend]:
    """By suite, the main metric over the baselines and then this run."""
    history = [HistoryPoint(**dict(point)) for point in summary.history[:-1]]
    history += [run_point(summary, point) for point in summary.history[-1:]]
    return {name: Trend(s.about[s.main], _marks(history, name, s.main)) for name, s in summary.suites.items()}


def in_a_line(summary: Summary) -> str:
    """The last baselines that the chart joins, for the suite that a reader meets first."""
    name = next((c.suite for c in view.remarks(summary) if c.suite in summary.suites), None) or next(
        iter(summary.suites)
    )
    trend, rates = main_trends(summary)[name], []
    place = len(trend.marks) - 2 if len(trend.marks) > 1 else None
    while place is not None:
        rates.append(trend.shown(trend.marks[place]))
        place = trend.marks[place].joins
    if len(rates := rates[:_IN_A_LINE]) < 2:
        return ""
    line = " → ".join(reversed(rates))
    return f"{summary.suites[name].title}: {trend.info.title} in the last {len(rates)} baselines: {line}."


def table(found: History) -> str:
    blocks = [grid.wrap(warning, "warn   ") for warning in found.creep]
    for suite, (main, *_) in trends(found.points, found.about).items():
        # A terminal is narrow, so what each point was made from shares a column, and one model goes into the heading.
        models = {mark.point.model for mark in main.marks}
        heading = suite if len(models) > 1 else f"{suite}, with the model {min(models)}"
        rows = []
        for mark in main.marks:
            point = mark.point
            made = filter(None, (point.model * (len(models) > 1), (point.commit or "")[:7], point.deployment))
            rows.append([point.day, point.what, " ".join(made), main.shown(mark), points(mark.change)])
        head = ["date", "what", "release", one_line(main.info.title, 16), "change"]
        remarks = (f"Row {n} ({mark.point.day}): {mark.remark}." for n, mark in enumerate(main.marks, 1) if mark.remark)
        blocks.append("\n".join([grid.wrap(heading), grid.table(head, rows, 3), *map(grid.wrap, remarks)]))
    return "\n\n".join([*blocks, grid.wrap(CHANGE), *map(grid.wrap, found.notes)])
