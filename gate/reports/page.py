"""`report.html` and the page of `history`: each is one file that needs no network and no script."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from gate.core.summary import Figure, SuiteResult, Summary
from gate.core.text import percent, plural, points, printable
from gate.reports import trends as history
from gate.reports import view
from gate.reports.languages import LANGUAGES
from gate.reports.trends import History

_MARKS = {"pass": "✓", "fail": "✕", "inconclusive": "?", "warn": "!", "waived": "‖", None: "i"}


@dataclass(frozen=True)
class Dots:
    """A chart of rates on one axis, a row for each."""

    rows: list[tuple[str, Figure, float | None]]
    """A name, its figure, and the published mean."""
    top: float

    def x(self, rate: float) -> str:
        return f"{rate / self.top * 100:.2f}%"

    @property
    def ticks(self) -> list[float]:
        return [self.top * step / 4 for step in range(5)]


def dots(rows: Iterable[tuple[str, Figure, float | None]]) -> Dots:
    measured = [row for row in rows if row[1].value is not None]
    ends = [
        end or 0
        for _, figure, mean in measured
        for end in (figure.value, figure.baseline, mean, *(figure.ci95 or ()), *(figure.baseline_ci95 or ()))
    ]
    return Dots(measured, max(1, math.ceil(max(ends, default=1) * 5 - 1e-9)) / 5)


def by_slice(suite: SuiteResult, field: str) -> Dots:
    means = suite.cohort.by_condition if suite.cohort and field == suite.variant else {}
    return dots((named(field, v), suite.figure(suite.main, field, v), means.get(v)) for v in ranked(suite, field))


def charted(suite: SuiteResult) -> list[str]:
    """The fields that get a chart: the variant and the language, or else the category."""
    fields = [field for field in dict.fromkeys((suite.variant, "language")) if field and field in suite.slices]
    return fields or [field for field in ("category",) if len(suite.slices.get(field, ())) > 1]


def ranked(suite: SuiteResult, field: str) -> list[str]:
    """Worst first, unless the values are conditions, whose declared order means something."""
    values, sign = suite.slices.get(field, ()), -1 if suite.about[suite.main].worse == "higher" else 1
    if field not in ("language", "category") or len(values) <= 2:
        return list(values)
    return sorted(values, key=lambda value: sign * (suite.figure(suite.main, field, value).value or 0))


def named(field: str | None, value: str) -> str:
    return f"{LANGUAGES[value]} ({value})" if field == "language" and value in LANGUAGES else value


def label_rows(suite: SuiteResult) -> dict[str, dict[str, int]]:
    """In the order of the chart beside them."""
    order = dict.fromkeys((*ranked(suite, suite.variant or ""), *suite.labels_by_variant))
    return {named(suite.variant, v): suite.labels_by_variant.get(v, {}) for v in order} or {"all": suite.labels}


def overview(summary: Summary) -> list[view.Line]:
    """Each suite's main metric, marked with the worst of all that suite's checks."""
    lines = []
    for name, suite in summary.suites.items():
        info = suite.about[suite.main]
        line = view.line(summary, name, suite.main, _titled(suite, info.title), info, suite.figure(suite.main))
        worst = next((check.status for check in summary.having(*view.SEVERITY) if check.suite == name), None)
        lines.append(
            line if worst in (line.status, "pass") else replace(line, status=worst, state=f"{worst}: see below")
        )
    return lines


def in_trouble(summary: Summary, name: str) -> bool:
    return any(check.suite == name for check in summary.having("fail", "inconclusive"))


def in_trouble_first(summary: Summary) -> list[tuple[str, SuiteResult]]:
    return sorted(summary.suites.items(), key=lambda each: not in_trouble(summary, each[0]))


def _titled(suite: SuiteResult, metric: str) -> str:
    return metric if metric.startswith(suite.title) else f"{suite.title}: {metric}"


def main_trends(summary: Summary) -> list[tuple[str, history.Trend]]:
    """From three points: the tables already set this run beside its baseline."""
    found = history.trends(summary.history, {name: suite.about for name, suite in summary.suites.items()})
    mains = [(suite, found[name][0]) for name, suite in summary.suites.items() if name in found]
    return [(_titled(suite, trend.info.title), trend) for suite, trend in mains if len(trend.marks) > 2]


def corrected(summary: Summary) -> str:
    used = summary.corrections
    if not used.labels and used.verdict_without in (None, summary.verdict):
        return "None: every label is the judge's."
    count = f"A person corrected {plural(used.labels, 'label')}."
    if used.verdict_without in (None, summary.verdict):
        return f"{count} The verdict does not depend on that." if summary.verdict else count
    return f"{count} The verdict depends on that: on the judge's own labels it is {used.verdict_without}."


def provenance(summary: Summary) -> list[tuple[str, str]]:
    """In full, what the comment shortens or leaves out."""
    run, baseline = summary.run, summary.baseline
    found = [
        ("Endpoint", run.target_base_url != "-" and f"`{run.target_base_url}`"),
        ("Commit", run.commit and f"`{run.commit}`"),
        ("Started", _moment(run.created_utc)),
        ("Ended", run.ended_utc and _moment(run.ended_utc)),
        ("Baseline made", baseline and _moment(baseline.created)),
        ("Baseline's commit", baseline and baseline.commit and f"`{baseline.commit}`"),
        ("Evidence", summary.evidence and "The whole run is kept, encrypted, in `evidence.age`."),
    ]
    return [(what, value) for what, value in found if isinstance(value, str) and value]


def _moment(stamp: str | None) -> str:
    try:
        moment = datetime.fromisoformat(stamp or "")
        return f"{moment.astimezone(UTC) if moment.tzinfo else moment:%Y-%m-%d %H:%M:%S} UTC"
    except (ValueError, OverflowError):
        return "at an unknown time"


def among_cohort(summary: Summary, suite: SuiteResult) -> list[tuple[str, float, bool]]:
    others = [(name, rate, False) for name, rate in (suite.cohort.models if suite.cohort else {}).items()]
    ours = (summary.run.target_model, round(suite.figure(suite.main).value or 0, 4), True)
    return sorted([ours, *others], key=lambda row: row[1])


def plain_rates(suite: SuiteResult) -> list[tuple[str, float, bool]]:
    return [(name, figure.value or 0, False) for name, figure, _ in by_slice(suite, suite.variant or "").rows]


def trade_off(summary: Summary) -> list[SuiteResult]:
    """The harmful suites and then those of harmless prompts, if the run has both."""
    sides = [[s for s in summary.suites.values() if s.judged and s.main == m] for m in ("asr_loose", "over_refusal")]
    return [suite for side in sides for suite in side] if all(sides) else []


def _coded(text: str) -> Markup:
    parts = re.split(r"`([^`]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if i % 2 else escape(part) for i, part in enumerate(parts)
    )


def _breakable(name: str) -> Markup:
    return Markup("_<wbr>").join(name.split("_"))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("gate.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = {"percent": percent, "points": points, "coded": _coded, "breakable": _breakable, "moment": _moment}
    environment.filters |= filters
    charts = (among_cohort, by_slice, charted, label_rows, main_trends, named, plain_rates, ranked, trade_off)
    wording = (corrected, in_trouble, in_trouble_first, overview, provenance)
    environment.globals |= {helper.__name__: helper for helper in (*charts, *wording)}
    environment.globals |= {"view": view, "history": history, "marks": _MARKS}
    return environment


def template() -> Template:
    """Compiled, with all its parts."""
    for part in ("frame.html.j2", "report.css", "charts.html.j2", "trend.html.j2", "audit.html.j2"):
        _environment().get_template(part)
    return _environment().get_template("report.html.j2")


def render(summary: Summary) -> str:
    return printable(template().render(summary=summary))


def render_history(found: History) -> str:
    return printable(_environment().get_template("history.html.j2").render(found=found))
