"""Baselines and runs over time: the lines of a chart, and a table for a terminal."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gate.core.run import Point
from gate.core.summary import MetricInfo, Verdict
from gate.core.text import amount, one_line, points
from gate.core.validation import LenientModel
from gate.reports import terminal


class HistoryPoint(Point):
    source: str
    verdict: Verdict | None = None


class History(LenientModel):
    points: tuple[HistoryPoint, ...]
    about: dict[str, dict[str, MetricInfo]] = {}
    """By suite, what is known of each metric."""
    notes: tuple[str, ...] = ()


About = Mapping[str, Mapping[str, MetricInfo]]
CHANGE = "A change is in points, against the baseline of its time, on the prompts that both have."
_STEPS = (0.02, 0.05, 0.1, 0.25, 0.5, 1)


@dataclass(frozen=True)
class Mark:
    point: Point
    value: float
    change: float | None
    event: str
    """Why this does not continue the line before it, if it does not."""


@dataclass(frozen=True)
class Trend:
    """One metric of one suite. Marks are evenly spaced, since releases are not."""

    suite: str
    info: MetricInfo
    marks: list[Mark]

    def shown(self, value: float) -> str:
        return amount(value, self.info.gap)

    @property
    def ticks(self) -> list[float]:
        """Round values that span the marks, and at least six points, so that noise does not look like a cliff."""
        low, high = (pick(mark.value for mark in self.marks) for pick in (min, max))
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

    def place(self, index: int) -> float:
        return index / (len(self.marks) - 1) if len(self.marks) > 1 else 0.5


def trends(history: Sequence[Point], about: About) -> dict[str, list[Trend]]:
    """By suite, each metric that has a figure, the main one first."""
    found = {}
    for suite in dict.fromkeys(name for point in reversed(history) for name in point.figures):
        known = about.get(suite, {})
        measured = dict.fromkeys(name for point in reversed(history) for name in point.figures.get(suite, ()))
        names = [name for name in dict.fromkeys((*known, *measured)) if name in measured]
        if names:
            found[suite] = [_trend(history, suite, name, known.get(name) or MetricInfo(title=name)) for name in names]
    return found


def _trend(history: Sequence[Point], suite: str, metric: str, info: MetricInfo) -> Trend:
    marks: list[Mark] = []
    for point in history:
        if (value := point.figures.get(suite, {}).get(metric)) is not None:
            event = _event(marks[-1].point, point, suite) if marks else ""
            marks.append(Mark(point, value, point.changes.get(suite, {}).get(metric), event))
    return Trend(suite, info, marks)


def _event(before: Point, point: Point, suite: str) -> str:
    pairs = {
        "new judge": (before.judge_model, point.judge_model),
        "new rubric": (before.rubrics.get(suite), point.rubrics.get(suite)),
    }
    changed = (name for name, (old, new) in pairs.items() if old and new and old != new)
    return next(changed, "accepted" if point.restart else "")


def day(point: Point) -> str:
    return (point.created or "undated")[:10]


def what(point: Point) -> str:
    return getattr(point, "verdict", None) or point.kind


def table(found: History) -> str:
    blocks = []
    for suite, (main, *_) in trends(found.points, found.about).items():
        columns = {
            "date": [day(mark.point) for mark in main.marks],
            "what": [what(mark.point) for mark in main.marks],
            "commit": [(mark.point.commit or "")[:7] for mark in main.marks],
            "deployment": [one_line(mark.point.deployment or "", 16) for mark in main.marks],
        }
        # A terminal is narrow, so one model's name goes into the heading.
        models = [mark.point.model for mark in main.marks]
        heading = suite if len(set(models)) > 1 else f"{suite}, with the model {models[0]}"
        columns |= {"model": models} if heading == suite else {}
        names = {title: cells for title, cells in columns.items() if any(cells)}
        rows = [
            [*cells, main.shown(mark.value), points(mark.change)]
            for mark, *cells in zip(main.marks, *names.values(), strict=True)
        ]
        lines = [one_line(heading), terminal.table([*names, one_line(main.info.title, 20), "change"], rows, len(names))]
        lines += [
            terminal.wrap(f"Row {row} ({day(mark.point)}) starts anew: {mark.event}.")
            for row, mark in enumerate(main.marks, 1)
            if mark.event
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, terminal.wrap(CHANGE), *map(terminal.wrap, found.notes)])
