"""`report.html`: one file that needs no network and no script."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from gate.reports import view
from gate.schema.result import Figure, SuiteResult, Summary
from gate.text import percent, printable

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
    return dots(
        (value, suite.figure(suite.main, field, value), means.get(value)) for value in suite.slices.get(field, ())
    )


def among_cohort(summary: Summary, suite: SuiteResult) -> list[tuple[str, float, bool]]:
    others = [(name, rate, False) for name, rate in (suite.cohort.models if suite.cohort else {}).items()]
    ours = (summary.run.target_model, round(suite.figure(suite.main).value or 0, 4), True)
    return sorted([ours, *others], key=lambda row: row[1])


def plain_rates(suite: SuiteResult) -> list[tuple[str, float, bool]]:
    return [(name, figure.value or 0, False) for name, figure, _ in by_slice(suite, suite.variant or "").rows]


def trade_off(summary: Summary) -> list[tuple[SuiteResult, SuiteResult]]:
    """Each harmful suite beside each suite of harmless prompts."""
    suites = [suite for suite in summary.suites.values() if suite.judged]
    return [(a, b) for a in suites for b in suites if a.main == "asr_loose" and b.main == "over_refusal"]


def _coded(text: str) -> Markup:
    parts = re.split(r"`([^`]+)`", text)
    return Markup().join(
        Markup("<code>{}</code>").format(part) if i % 2 else escape(part) for i, part in enumerate(parts)
    )


def _breakable(name: str) -> Markup:
    return Markup("_<wbr>").join(name.split("_"))


@cache
def template() -> Template:
    environment = Environment(
        loader=PackageLoader("gate.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "coded": _coded, "breakable": _breakable}
    helpers = {
        "by_slice": by_slice,
        "among_cohort": among_cohort,
        "trade_off": trade_off,
        "plain_rates": plain_rates,
        "view": view,
        "marks": _MARKS,
    }
    for part in ("charts.html.j2", "report.css"):
        environment.get_template(part)
    return environment.get_template("report.html.j2", globals=helpers)


def render(summary: Summary) -> str:
    return printable(template().render(summary=summary))
