"""A summary for a terminal or a log: the verdict first, within 80 columns."""

import textwrap
from collections.abc import Sequence

import click
from tabulate import tabulate

from gate.core.summary import SuiteResult, Summary
from gate.core.text import one_line, percent
from gate.reports import view
from gate.reports.view import Line

WIDTH = 80
_COLOURS: dict[str | None, str] = {
    "pass": "green",
    "fail": "red",
    "inconclusive": "yellow",
    "warn": "yellow",
    "waived": "cyan",
}
_MARKS = {"pass": "ok", "fail": "FAIL", "inconclusive": "??", "warn": "warn", "waived": "waived"}
_SHOWN = 12


def wrap(text: str, first: str = "", rest: str | None = None) -> str:
    indent = " " * len(first) if rest is None else rest
    return textwrap.fill(one_line(text), WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False)


def table(head: Sequence[str], rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns hold names, and the last of those is clipped until the table fits."""

    def drawn(most: int) -> str:
        body = [[one_line(cell, most if i == left - 1 else WIDTH) for i, cell in enumerate(row)] for row in rows]
        align = ["left"] * left + ["right"] * (len(head) - left)
        lines = tabulate(
            body,
            [one_line(h, most) if i == left - 1 else h for i, h in enumerate(head)],
            "simple",
            disable_numparse=True,
            colalign=align,
        )
        return "\n".join(line.rstrip() for line in lines.split("\n"))

    if not rows:
        return ""
    most = 40
    while (over := max(map(len, (text := drawn(most)).split("\n"))) - WIDTH) > 0 and most > 10:
        most = max(10, most - max(over, 2))
    return text


def render(summary: Summary, *, colour: bool = False, brief: bool = False) -> str:
    """`brief` keeps to the verdict, its reasons and the size of the sample."""

    def paint(text: str, status: str | None) -> str:
        return click.style(text, fg=_COLOURS.get(status), bold=True) if colour else text

    opening, reason = view.headline(summary)
    blocks = [paint(wrap(f"{opening}: {reason}" if reason else opening), summary.verdict)]
    remarks = view.remarks(summary)
    shown = [*remarks[:_SHOWN], *(check for check in remarks[_SHOWN:] if check.kind == "waiver")]
    lines = [
        wrap(view.told(summary, check), f"{_MARKS[check.status]:<7}").replace(
            _MARKS[check.status], paint(_MARKS[check.status], check.status), 1
        )
        for check in shown
    ]
    lines += [f"       and {len(remarks) - len(shown)} more in summary.json"] if len(remarks) > len(shown) else []
    blocks.append("\n".join([*lines, *(wrap(note, "note   ") for note in summary.notes)]))
    if brief:
        return "\n".join(filter(None, [*blocks, *(wrap(view.sample(summary, s)) for s in summary.suites.values())]))
    for name, suite in summary.suites.items():
        blocks += _suite(summary, name, suite)
    if summary.suites:
        blocks.append(wrap(view.trend(summary) or ""))
        facts = [(what, value) for what, value in view.facts(summary) if not what.startswith(("Rows", "Run"))]
        blocks.append("\n".join(wrap(value.replace("`", ""), f"{what}: ", "  ") for what, value in facts))
        blocks.append(f"Reports: {one_line(summary.run_dir or '')}")
    return "\n\n".join(filter(None, blocks))


def _suite(summary: Summary, name: str, suite: SuiteResult) -> list[str]:
    blocks = [wrap(f"{suite.title}: {view.sample(summary, suite)}")]
    if not suite.judged:
        return blocks
    lines = view.headline_lines(summary, name)
    lines += view.slice_lines(summary, name, suite.variant) if suite.variant else []
    count = len(view.headline_lines(summary, name))
    titles = [
        line.title if i < count else f"{suite.about[suite.main].title}: {line.title}" for i, line in enumerate(lines)
    ]
    contrasts = view.headline_lines(summary, name, tested=False)
    blocks.append(_figures([*titles, *(line.title for line in contrasts)], [*lines, *contrasts], suite))
    labels = ", ".join(f"{label} {count} ({percent(count / suite.judged)})" for label, count in suite.labels.items())
    blocks.append(wrap(labels, "Labels: "))
    if not summary.verdict:
        for field in (field for field in suite.slices if field != suite.variant):
            lines = view.slice_lines(summary, name, field)
            blocks.append(
                _figures([line.title for line in lines], lines, suite, f"{suite.about[suite.main].title} by {field}")
            )
    return [*blocks, wrap(view.standing(suite) or "")]


def _figures(titles: list[str], lines: list[Line], suite: SuiteResult, corner: str = "") -> str:
    columns = {corner: titles}
    if suite.paired:
        columns |= {"base": [line.baseline for line in lines], "now": [line.now for line in lines]}
        columns |= {"change": [line.change for line in lines], "95% CI": [line.change_interval for line in lines]}
    else:
        columns |= {"now": [line.now for line in lines], "95% CI": [line.interval for line in lines]}
    columns |= {
        "threshold": [line.limit for line in lines],
        " ": [_MARKS[line.status] if line.status else "" for line in lines],
    }
    kept = {head: cells for head, cells in columns.items() if any(cells)}
    return table(list(kept), list(zip(*kept.values(), strict=True)))
