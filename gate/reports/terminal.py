"""A summary for a terminal or a log: the verdict first, within 80 columns."""

import shlex

import click

from gate.core.summary import Summary
from gate.core.text import one_line, percent
from gate.reports import record, trends, view
from gate.reports.grid import table, wrap
from gate.reports.terms import Glossary

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow", "warn": "yellow", "waived": "cyan"}
_MARKS = {"pass": "ok", "fail": "FAIL", "inconclusive": "??", "warn": "warn", "waived": "waived"}
_FINDINGS_AT_ONCE = 12


def render(summary: Summary, *, colour: bool = False, brief: bool = False) -> str:
    """`brief` keeps to the verdict, its reasons and the size of the sample."""

    def paint(text: str, status: str | None) -> str:
        return click.style(text, fg=_COLOURS.get(status or ""), bold=True) if colour else text

    opening, reason = view.headline(summary)
    shown, more = view.first_findings(summary, _FINDINGS_AT_ONCE)
    lines = []
    for check in shown:
        mark = _MARKS[check.status]
        lines.append(paint(mark, check.status) + wrap(view.told(summary, check), f"{mark:<7}").removeprefix(mark))
    lines += [f"       and {more} more in summary.json"] * bool(more)
    lines += [wrap(note, "note   ") for note in (*[view.NOT_TRUSTED] * (not summary.trusted), *summary.notes)]
    blocks = [paint(wrap(f"{opening}: {reason}" if reason else opening), summary.verdict), "\n".join(lines)]
    if brief or not summary.suites:
        return "\n".join(filter(None, [*blocks, *(wrap(view.sample(summary, name)) for name in summary.suites)]))
    blocks += [block for name in summary.suites for block in _suite(summary, name)]
    blocks += [wrap(trends.in_a_line(summary)), wrap(Glossary(summary).explain(*blocks[:2]))]
    facts = [(what, value) for what, value in record.facts(summary) if not what.startswith(("Rows", "Run"))]
    blocks.append("\n".join(wrap(value.replace("`", ""), f"{what}: ", "  ") for what, value in facts))
    folder = one_line(summary.run_dir or "")
    blocks.append(
        f"Reports: {folder}" + f"\nNext: safety-gate review {shlex.quote(folder)}" * (summary.verdict == "fail")
    )
    return "\n\n".join(filter(None, blocks))


def _suite(summary: Summary, name: str) -> list[str]:
    suite = summary.suites[name]
    blocks = [wrap(f"{suite.title}: {view.sample(summary, name)}")]
    if not suite.judged:
        return blocks
    blocks.append(
        _figures("", [*view.headline_lines(summary, name), *view.headline_lines(summary, name, tested=False)])
    )
    for metric in view.sliced_metrics(summary, name)[:1]:
        for field in (field for field in suite.slices if field == suite.variant or not summary.verdict):
            rows = view.slice_lines(summary, name, metric, field)
            blocks.append(_figures(f"{suite.about[metric].title} by {field}", rows))
    if summary.trusted and suite.form != "rules":
        labels = (f"{label} {count} ({percent(count / suite.judged)})" for label, count in suite.labels.items())
        blocks.append(wrap(", ".join(labels), "Labels: "))
    return [*blocks, wrap(view.standing(suite))]


def _figures(corner: str, rows: list[view.Row]) -> str:
    columns = {
        "base": [row.baseline for row in rows],
        "now": [row.now for row in rows],
        "change": [row.change for row in rows],
        "95% CI": [row.change_interval or row.interval for row in rows],
        "threshold": [row.limit for row in rows],
        " ": [_MARKS[row.status] if row.status else "" for row in rows],
    }
    kept = {head: cells for head, cells in columns.items() if "".join(cells).strip("-")}
    return table([corner, *kept], list(zip((row.title for row in rows), *kept.values(), strict=True)))
