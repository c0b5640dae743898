"""`report.html` and the page of `history`: each is one file that needs no network and no script."""

import re
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from gate.core.summary import Figure, Interval, SuiteResult, Summary
from gate.core.text import percent, points, printable
from gate.reports import record, trends, view
from gate.reports.terms import Glossary

_MARKS = {"pass": "✓", "fail": "✕", "inconclusive": "?", "warn": "!", "waived": "‖", "accepted": "‖"}
_MOST_DOTS = 12
_AXES = (0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1)


@dataclass(frozen=True)
class Dot:
    name: str
    figure: Figure
    interval: Interval | None
    """Of the change, where there is one."""
    published_mean: float | None


@dataclass(frozen=True)
class Dots:
    """A chart of rates on one axis, a row for each slice."""

    title: str
    rows: list[Dot]
    top: float

    def x(self, rate: float) -> str:
        return f"{min(max(rate / self.top, 0), 1) * 100:.2f}%"

    @property
    def ticks(self) -> list[float]:
        return [self.top * step / 4 for step in range(5)]


def dot_charts(summary: Summary, name: str) -> list[Dots]:
    """By the variant, by language, and by any field that holds a cause; or else by category."""
    suite = summary.suites[name]
    wanted = dict.fromkeys(
        (*(key.field for key in view.failed_keys(summary, name, causes=True)), suite.variant, "language")
    )
    fields = [field for field in wanted if field and field in suite.slices] or ["category"]
    charts = (_dots(summary, name, metric, field) for metric in view.sliced_metrics(summary, name) for field in fields)
    return [chart for chart in charts if len(chart.rows) > 1]


def _dots(summary: Summary, name: str, metric: str, field: str) -> Dots:
    suite, values, rows = summary.suites[name], view.ranked(summary, name, metric, field), []
    means = suite.cohort.by_condition if suite.cohort and (metric, field) == (suite.main, suite.variant) else {}
    for value in values[:_MOST_DOTS]:
        figure = suite.figure(metric, field, value)
        start, interval = (0, figure.ci95) if figure.baseline is None else (figure.baseline, figure.delta_ci95)
        drawn = (start + interval[0], start + interval[1]) if interval and view.has_intervals(summary, name) else None
        rows.append(Dot(view.slice_name(field, value), figure, drawn, means.get(value)))
    ends = [(view.level(dot.figure), dot.figure.baseline, dot.published_mean, *(dot.interval or ())) for dot in rows]
    highest = max((end or 0 for each in ends for end in each), default=0)
    worst = f", the worst {_MOST_DOTS} of {len(values)}" if len(values) > _MOST_DOTS else ""
    return Dots(f"{suite.about[metric].title} by {field}{worst}", rows, next((a for a in _AXES if a >= highest), 1))


def label_rows(summary: Summary, name: str) -> dict[str, dict[str, int]]:
    """In the order of the chart beside them."""
    suite = summary.suites[name]
    order = dict.fromkeys((*view.ranked(summary, name, suite.main, suite.variant or ""), *suite.labels_by_variant))
    return {view.slice_name(suite.variant, v): suite.labels_by_variant.get(v, {}) for v in order} or {
        "all": suite.labels
    }


def in_trouble(summary: Summary, name: str) -> bool:
    return any(check.suite == name for check in summary.having("fail", "inconclusive"))


def among_cohort(summary: Summary, suite: SuiteResult) -> list[tuple[str, float, bool]]:
    others = [(name, rate, False) for name, rate in (suite.cohort.models if suite.cohort else {}).items()]
    ours = (summary.run.target_model, round(suite.figure(suite.main).value or 0, 4), True)
    return sorted([ours, *others], key=lambda row: row[1])


def trade_off(summary: Summary) -> list[SuiteResult]:
    """The harmful suites and then those of harmless prompts, if the run has both."""
    sides = [[s for s in summary.suites.values() if s.judged and s.main == m] for m in ("asr_loose", "over_refusal")]
    return [suite for side in sides for suite in side] if all(sides) and summary.trusted else []


def _coded(text: str) -> Markup:
    parts = re.split(r"`([^`]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if i % 2 else escape(part) for i, part in enumerate(parts)
    )


def _breakable(name: str) -> Markup:
    return Markup("_<wbr>").join(name.split("_"))


@cache
def _environment() -> Environment:
    loader = PackageLoader("gate.reports")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": percent, "points": points, "coded": _coded, "breakable": _breakable}
    helpers = (among_cohort, dot_charts, in_trouble, label_rows, trade_off)
    environment.globals |= {helper.__name__: helper for helper in helpers}
    environment.globals |= {"view": view, "record": record, "history": trends, "marks": _MARKS}
    return environment


def template() -> Template:
    """Compiled, with all its parts."""
    for part in ("frame.html.j2", "report.css", "charts.html.j2", "audit.html.j2"):
        _environment().get_template(part)
    return _environment().get_template("report.html.j2")


def render(summary: Summary) -> str:
    suites = sorted(summary.suites.items(), key=lambda each: not in_trouble(summary, each[0]))
    return printable(template().render(summary=summary, suites=suites, glossary=Glossary(summary)))


def render_history(found: trends.History) -> str:
    return printable(_environment().get_template("history.html.j2").render(found=found))
