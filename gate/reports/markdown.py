"""The PR comment, the job summary and `summary.md`."""

import re
from collections.abc import Sequence

from gate.core.summary import Check, Summary
from gate.core.text import percent
from gate.reports import escape, record, trends, view
from gate.reports.terms import Glossary

COMMENT_LIMIT = 65_000
_ICONS = {"pass": "✅", "fail": "❌", "inconclusive": "❓", "warn": "⚠️", "waived": "⏸️", "accepted": "☑️"}
_ICONS |= {"skipped": "⏭️", "not_run": "⏭️", "measured": "📊"}
_FINDINGS_AT_ONCE = 5
_TABLES_AT_ONCE = 2
_MOST_ROWS = 25
_MOST_CHECKS = 100
_NO_BASELINE = (
    "**No baseline yet.** To catch regressions from now on, commit the `baseline.json` of a run of the whole "
    "suite (in the run's folder, or the job's artifact) as `safety-baseline.json`."
)


def render(summary: Summary, limit: int = COMMENT_LIMIT, *, fetch: str | None = None) -> str:
    """Blocks that do not fit are left out whole, so the verdict always stays. `fetch` downloads the evidence."""
    opening, reason = view.headline(summary)
    kept = [f"### {_ICONS[view.outcome(summary)]} {opening}{': ' + escape.prose(reason) if reason else ''}"]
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
    """The findings, the tables, what their words mean, and then the folded parts."""
    shown, more = view.first_findings(summary, _FINDINGS_AT_ONCE)
    blocks = [_listed(summary, shown) + f"\n- And {more} more, under **All checks**." * bool(more)]
    notes = [f"> {escape.prose(note)}" for note in summary.notes[:20]]
    if not summary.suites:
        return [*blocks, *notes, _footer(summary)]
    blocks += [] if summary.trusted else [f"**{view.NOT_TRUSTED}**"]
    if len(summary.suites) > _TABLES_AT_ONCE:
        blocks += [_table("Suite", view.overview(summary))]
        short = ((name, suite.title) for name, suite in summary.suites.items() if suite.judged < suite.prompts)
        blocks += [_small(f"{title}: {view.sample(summary, name)}") for name, title in short]
    else:
        blocks += [block for name in summary.suites for block in _headlines(summary, name)]
    glossary, run = Glossary(summary), summary.run
    blocks += [_small(trends.in_a_line(summary)), _terms(glossary, blocks), *notes]
    if summary.verdict and view.lacks_baseline(summary) and run.status == "finished" and not run.shard:
        blocks.append(_NO_BASELINE)
    checks = summary.having(*view.SEVERITY)
    return [
        *blocks,
        *(_suite_details(summary, name, glossary) for name in summary.suites),
        _details("Changed prompts", *(_changes(summary, name) for name in summary.suites)),
        _details("All checks", _listed(summary, checks[:_MOST_CHECKS]), _left_off(len(checks) - _MOST_CHECKS)),
        _details("How this run was made", _labelled(record.facts(summary))),
        _details("What to do next", *_next_steps(summary, fetch)) if summary.verdict else "",
        _footer(summary),
    ]


def _headlines(summary: Summary, name: str) -> list[str]:
    return [_table(summary.suites[name].title, view.headline_lines(summary, name)), _small(view.sample(summary, name))]


def _listed(summary: Summary, checks: Sequence[Check]) -> str:
    # An endpoint's address may be a secret. The runner masks those in the log, and nothing does in a comment.
    said = ((check.status, re.sub(r" at https?://\S+", "", view.told(summary, check))) for check in checks)
    return "\n".join(f"- {_ICONS[status]} {escape.prose(sentence)}" for status, sentence in said)


def _labelled(items: Sequence[tuple[str, str]]) -> str:
    return "\n".join(f"- **{escape.name(what)}:** {escape.prose(value)}" for what, value in items)


def _small(text: str) -> str:
    return f"<sub>{escape.prose(text)}</sub>" if text else ""


def _terms(glossary: Glossary, blocks: Sequence[str]) -> str:
    return _small(glossary.explain(*blocks))


def _left_off(count: int) -> str:
    return _small(f"And {count:,} more, in `report.html`.") if count > 0 else ""


def _footer(summary: Summary) -> str:
    run, age = summary.run, record.baseline_age(summary)
    parts = [f"Model {escape.code(run.target_model)}" if run.target_model != "unknown" else ""]
    parts.append(f"commit {escape.code(run.commit[:7])}" if run.commit else "")
    parts.append(f"deployment {escape.code(run.deployment)}" if run.deployment else "")
    parts.append(f"baseline {escape.prose(age)}" if age else "")
    return f"<sub>{' · '.join(filter(None, parts))}</sub>" if any(parts) else ""


def _grid(head: Sequence[str], align: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    table = "\n".join(f"| {' | '.join(row)} |" for row in (head, align, *rows[:_MOST_ROWS])) if rows else ""
    return f"{table}\n\n{_left_off(len(rows) - _MOST_ROWS)}".strip()


def _table(corner: str, rows: list[view.Row], cohort: dict[str, float] | None = None) -> str:
    columns = {
        head: [f"{value} ({interval})" if interval else value for value, interval in cells]
        for head, cells in view.columns(rows).items()
    }
    if cohort:
        columns["published mean"] = [percent(cohort.get(row.title)) for row in rows]
    align = [":--", *["--:"] * len(columns)]
    if any(row.status for row in rows):
        columns[""] = [f"{_ICONS[row.status]} {row.state.removeprefix('pass')}" if row.status else "" for row in rows]
        align.append(":--")
    cells = zip((escape.name(row.title) for row in rows), *columns.values(), strict=True)
    return _grid([escape.name(corner), *columns], align, list(cells))


def _details(title: str, *blocks: str) -> str:
    """`title` is HTML, where Markdown's escapes would show."""
    body = "\n\n".join(filter(None, blocks))
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>" if body else ""


def _suite_details(summary: Summary, name: str, glossary: Glossary) -> str:
    suite = summary.suites[name]
    parts = _headlines(summary, name) if len(summary.suites) > _TABLES_AT_ONCE else []
    for metric in view.sliced_metrics(summary, name):
        for field in suite.slices:
            means = suite.cohort.by_condition if suite.cohort and (metric, field) == (suite.main, suite.variant) else {}
            rows = view.slice_lines(summary, name, metric, field)
            parts.append(_table(f"{suite.about[metric].title} by {field}", rows, means))
    parts.append(_table("Contrast, in points", view.headline_lines(summary, name, tested=False)))
    by = " and ".join(map(escape.word, list(suite.slices)[:2])) or "slice"
    title = f"{escape.word(name)} by {by}" if len(summary.suites) > 1 else f"By {by}"
    return _details(title, *parts, _terms(glossary, parts), escape.prose(view.standing(suite)))


def _changes(summary: Summary, name: str) -> str:
    suite = summary.suites[name]
    said, table = view.changes(summary, suite)
    if not table:
        return ""
    rows = [[escape.code(prompt, cell=True), *map(escape.name, rest)] for prompt, *rest in table[1:]]
    grid = _grid([escape.name(head) for head in table[0]], [":--"] * len(table[0]), rows)
    return f"{escape.prose(f'{suite.title}: {said}')}\n\n{grid}"


def _next_steps(summary: Summary, fetch: str | None) -> list[str]:
    steps = [*record.next_steps(summary, fetch), ("Reproduce", "with your settings, and your endpoints' keys:")]
    return [_labelled(steps), escape.command(record.command(summary))]
