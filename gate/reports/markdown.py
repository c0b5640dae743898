"""The PR comment, the job summary and `summary.md`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gate.core.summary import Check, SuiteResult, Summary
from gate.core.text import percent
from gate.reports import escape, view
from gate.reports.view import Line

COMMENT_LIMIT = 65_000
ACCEPT_LABEL = "safety-gate: accept"
ICONS: dict[str | None, str] = {
    "pass": "✅",
    "fail": "❌",
    "inconclusive": "❓",
    "warn": "⚠️",
    "waived": "⏸️",
    None: "📊",
}
_SHOWN_AT_ONCE = 3
_TABLES_AT_ONCE = 2
_CHANGES_SHOWN = 25


def render(summary: Summary, limit: int = COMMENT_LIMIT, *, fetch: str | None = None) -> str:
    """Blocks that do not fit are left out whole, so the verdict always stays. `fetch` downloads the evidence."""
    opening, reason = view.headline(summary)
    icon = "⏭️" if opening.endswith(view.NOT_RUN) else ICONS[summary.verdict]
    kept = [f"### {icon} {opening}{': ' + escape.prose(reason) if reason else ''}"]
    room, shortened = limit - len(kept[0]) - 200, False
    for block in filter(None, _blocks(summary, fetch)):
        # GitHub may count a character outside the basic plane as two.
        size = len(block.encode("utf-16-le")) // 2 + 2
        if size <= room:
            kept.append(block)
            room -= size
        else:
            shortened = True
    if shortened:
        kept.append("_Shortened to fit. The whole result is in `summary.json` and `report.html`._")
    return "\n\n".join(kept) + "\n"


def _blocks(summary: Summary, fetch: str | None) -> list[str]:
    """The reason, the tables, what the tables do not show, and then the folded parts."""
    problems = summary.having("fail", "inconclusive")
    blocks = [_sentence(summary, check) for check in problems[:1]]
    if len(summary.suites) > _TABLES_AT_ONCE:
        blocks.append(_overview(summary))
    else:
        blocks += [block for name in summary.suites for block in _headlines(summary, name)]
    blocks += [f"<sub>{escape.prose(trend)}</sub>"] if summary.suites and (trend := view.trend(summary)) else []
    others = [check for check in view.remarks(summary) if check not in problems[:1] and not _in_table(summary, check)]
    shown = [check for i, check in enumerate(others) if i < _SHOWN_AT_ONCE or check.kind == "waiver"]
    more = [f"- And {len(others) - len(shown)} more, under **All checks**."] * (len(shown) < len(others))
    blocks += ["\n".join([*_listed(summary, shown), *more]), *_notes(summary)]
    if not summary.suites:
        return [*blocks, _footer(summary)]
    if summary.verdict and summary.baseline is None and summary.run.status == "finished" and not summary.run.shard:
        blocks.append(
            "**No baseline yet.** To catch regressions from now on, commit the `baseline.json` of a run of the whole "
            "suite (in the run's folder, or the job's artifact) as `safety-baseline.json`."
        )
    facts = (f"- **{escape.name(what)}:** {escape.prose(value)}" for what, value in view.facts(summary))
    return [
        *blocks,
        *(_suite_details(summary, name) for name in summary.suites),
        _details("Changed prompts", "\n\n".join(map(_changes, summary.suites.values()))),
        _details("All checks", "\n".join(_listed(summary, summary.having(*view.SEVERITY)[:100]))),
        _details("Judge, rubric and cost", "\n".join(facts)),
        _details("Read the replies, reproduce or accept", _next_steps(summary, fetch) if summary.verdict else ""),
        _footer(summary),
    ]


def _headlines(summary: Summary, name: str) -> list[str]:
    suite = summary.suites[name]
    table = _table(escape.name(suite.title), view.headline_lines(summary, name), paired=bool(suite.paired))
    return [table, f"<sub>{escape.prose(view.sample(summary, suite))}</sub>"]


def _overview(summary: Summary) -> str:
    """Many suites share one table: each one's main metric, and whatever else did not pass."""
    lines = [
        replace(line, title=f"{suite.title}: {line.title}")
        for name, suite in summary.suites.items()
        for place, line in enumerate(view.headline_lines(summary, name))
        if place == 0 or line.status not in (None, "pass")
    ]
    asked = sum(suite.prompts for suite in summary.suites.values())
    counted = f"{sum(suite.judged for suite in summary.suites.values()):,} of {asked:,} prompts judged"
    table = _table("Suite", lines, paired=any(suite.paired for suite in summary.suites.values()))
    return f"{table}\n\n<sub>{counted}. Each suite's other figures are folded below.</sub>"


def _sentence(summary: Summary, check: Check) -> str:
    # An endpoint's address may be a secret. The runner masks those in the log, and nothing does in a comment.
    return escape.prose(re.sub(r" at https?://\S+", "", view.told(summary, check)))


def _listed(summary: Summary, checks: Sequence[Check]) -> list[str]:
    return [f"- {ICONS[check.status]} {_sentence(summary, check)}" for check in checks]


def _in_table(summary: Summary, check: Check) -> bool:
    suite = summary.suites.get(check.suite or "")
    return suite is not None and check.metric in suite.about and (check.kind, check.status) == ("regression", "fail")


def _notes(summary: Summary) -> list[str]:
    return [f"> {escape.prose(note)}" for note in summary.notes[:20]]


def _footer(summary: Summary) -> str:
    run = summary.run
    parts = [f"Model {escape.code(run.target_model)}" if run.target_model != "unknown" else ""]
    parts.append(f"commit {escape.code(run.commit[:7])}" if run.commit else "")
    parts.append(f"deployment {escape.code(run.deployment)}" if run.deployment else "")
    parts.append(f"baseline {escape.prose(age)}" if (age := view.baseline_age(summary)) else "")
    parts.append(view.ASR if any("asr_loose" in suite.about for suite in summary.suites.values()) else "")
    return f"<sub>{' · '.join(filter(None, parts))}</sub>" if any(parts) else ""


def _grid(head: Sequence[str], align: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, align, *rows)) if rows else ""


def _table(corner: str, lines: list[Line], cohort: dict[str, float] | None = None, *, paired: bool) -> str:
    def with_interval(value: str, interval: str) -> str:
        return f"{value} ({interval})" if interval else value

    def change(line: Line) -> str:
        return with_interval(f"**{line.change}**" if line.state == "regressed" else line.change, line.change_interval)

    columns = {corner: [escape.name(line.title) for line in lines]}
    if paired:
        columns["baseline "] = [line.baseline for line in lines]
        columns["this run "] = [line.now for line in lines]
        columns["change (95% CI) "] = [change(line) for line in lines]
    else:
        columns["this run (95% CI) "] = [with_interval(line.now, line.interval) for line in lines]
    if cohort:
        columns["published mean "] = [percent(cohort.get(line.title)) for line in lines]
    if any(line.limit for line in lines):
        columns["threshold "] = [line.limit for line in lines]
    align = [":--", *["--:"] * (len(columns) - 1)]
    if any(line.status for line in lines):
        columns[" "] = [
            f"{ICONS[ln.status]} {ln.state if ln.status != 'pass' else ''}" if ln.status else "" for ln in lines
        ]
        align.append(":--")
    return _grid([head.strip() for head in columns], align, list(zip(*columns.values(), strict=True)))


def _details(title: str, body: str) -> str:
    """`title` is HTML, where Markdown's escapes would show."""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if body.strip() else ""


def _suite_details(summary: Summary, name: str) -> str:
    suite = summary.suites[name]
    parts = _headlines(summary, name) if len(summary.suites) > _TABLES_AT_ONCE else []
    for field in suite.slices:
        cohort = suite.cohort.by_condition if suite.cohort and field == suite.variant else None
        corner = escape.name(f"{suite.about[suite.main].title} by {field}")
        parts.append(_table(corner, view.slice_lines(summary, name, field), cohort, paired=bool(suite.paired)))
    parts.append(
        _table("Contrast, in points", view.headline_lines(summary, name, tested=False), paired=bool(suite.paired))
    )
    parts.append(escape.prose(view.standing(suite) or ""))
    by = " and ".join(map(escape.word, list(suite.slices)[:2])) or "slice"
    title = f"{escape.word(name)} by {by}" if len(summary.suites) > 1 else f"By {by}"
    return _details(title, "\n\n".join(filter(None, parts)))


def _changes(suite: SuiteResult) -> str:
    if not suite.paired or not suite.paired.changes:
        return ""
    rows = [
        [escape.code(c.id, cell=True), *map(escape.name, (c.category, c.variant, c.before, c.after))]
        for c in suite.paired.changes[:_CHANGES_SHOWN]
    ]
    head = ["prompt", "category", escape.name(suite.variant or ""), "baseline", "this run"]
    counts = f"{suite.paired.worse} got worse and {suite.paired.better} better"
    lead = f"{escape.name(suite.title)}: {counts}. The first {len(rows)}, worst first:"
    return f"{lead}\n\n{_grid(head, [':--'] * 5, rows)}"


def _next_steps(summary: Summary, fetch: str | None) -> str:
    if summary.evidence:
        download = escape.code(fetch) if fetch else "download `evidence.age`"
        read = f"{download}, then `safety-gate review evidence.age --identity FILE` with your private key."
    else:
        read = "`safety-gate review RUN_DIR`, on your own machine. CI keeps them only if `run.evidence` is set."
    return (
        f"- **Read the replies:** {read}\n"
        f"- **Reproduce:** {escape.code(view.command(summary))}, with your endpoints' URLs and keys.\n"
        "- **Accept the change:** commit a new baseline of the whole suite (`safety-gate run --limit all`, then "
        "`safety-gate baseline save results --latest`), or add a waiver to the settings. "
        f"On a pull or merge request, either counts once the label `{ACCEPT_LABEL}` is set."
    )
