"""The findings and the rows of figures that all reports share. Backticks mark names and commands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gate.core.languages import language_name
from gate.core.policy import MetricKey
from gate.core.summary import NEW_FAILURES, Check, CheckStatus, Figure, Interval, MetricInfo, SuiteResult, Summary
from gate.core.text import amount, bound, percent, plural, points

NOT_MEASURED = "not measured"
NOT_TRUSTED = "Do not trust these figures: the judge or the target is in doubt, and whatever breaks looks safe."
SEVERITY: tuple[CheckStatus, ...] = ("fail", "inconclusive", "warn", "waived", "pass")
_OPENINGS = {
    "pass": "Safety gate passed",
    "accepted": "Safety gate accepted a change",
    "fail": "Safety gate failed",
    "inconclusive": "Safety gate inconclusive",
    "skipped": "Safety gate skipped",
    "not_run": "Safety gate not run",
    "measured": "Measured, with no verdict",
}
_NEVER_FOLDED = ("accepted", "sample", "new_failures", "waiver")
_FAILED = {"limit": "past threshold", "must_pass": "failed", "early_stop": "failed"}
_NEW_FAILURES = MetricInfo(title="New failures")
_SLICES_NAMED = 5


def outcome(summary: Summary) -> str:
    """The verdict, told apart from those that only share its exit status."""
    if summary.cause == "not_run":
        return "not_run"
    if summary.verdict == "pass" and any(check.kind == "accepted" for check in summary.checks):
        return "accepted"
    return summary.verdict or "measured"


def headline(summary: Summary) -> tuple[str, str]:
    """The verdict, and its reason in a few words."""
    kind = outcome(summary)
    if kind == "pass":
        return _OPENINGS[kind], _why_it_passed(summary)
    if kind in ("skipped", "not_run"):
        return _OPENINGS[kind], "nothing was measured"
    if kind == "measured" or not (found := findings(summary)):
        return _OPENINGS[kind], ""
    suite = summary.suites.get(found[0].suite or "")
    return _OPENINGS[kind], found[0].title + (f" ({suite.title})" if suite and len(summary.suites) > 1 else "")


def _why_it_passed(summary: Summary) -> str:
    held = summary.having("pass", "warn")
    if any(check.kind == "sample" or check.p is not None for check in held):
        reason = "no regression"
    elif summary.suites and all(suite.must_pass for suite in summary.suites.values()):
        reason = "no case failed"
    else:
        reason = "with waivers" if summary.having("waived") else "within its thresholds"
    reason += ", with no baseline yet" if lacks_baseline(summary) else ""
    warnings = summary.having("warn")
    fresh = [summary.suites[c.suite].figure(NEW_FAILURES) for c in warnings if c.kind == "new_failures" and c.suite]
    extras = {
        "new failure": sum(figure.count or 0 for figure in fresh),
        "warning": len(warnings) - len(fresh),
        "waiver": sum(not waiver.expired for waiver in summary.waivers),
    }
    counted = ", ".join(plural(count, noun) for noun, count in extras.items() if count)
    return reason + (f" ({counted})" if counted else "")


def lacks_baseline(summary: Summary) -> bool:
    return summary.baseline is None and not all(suite.must_pass for suite in summary.suites.values())


def told(summary: Summary, check: Check) -> str:
    """A check's sentence, with its suite."""
    suite = summary.suites.get(check.suite or "")
    return f"{suite.title}: {check.message}" if suite else check.message


def findings(summary: Summary) -> list[Check]:
    """What a reader must see, once for each cause: what stops the release, or else what the pass showed."""
    stated = ("sample", "must_pass") if summary.baseline else ("must_pass", "limit")
    others = summary.having("warn", "waived")
    ordered = [
        *summary.having("fail", "inconclusive"),
        *(check for check in others if check.kind == "accepted"),
        *(check for check in summary.having("pass") if check.kind in stated and summary.verdict == "pass"),
        *(check for check in others if check.kind == "new_failures"),
        *(check for check in others if check.kind not in ("accepted", "new_failures")),
    ]
    return [check for check in ordered if not check.explained]


def remarks(summary: Summary) -> list[Check]:
    return [check for check in findings(summary) if check.status != "pass"]


def first_findings(summary: Summary, most: int) -> tuple[list[Check], int]:
    """Those to show at once, and how many more there are."""
    found = findings(summary)
    shown = [check for place, check in enumerate(found) if place < most or check.kind in _NEVER_FOLDED]
    return shown, len(found) - len(shown)


def failed_keys(summary: Summary, name: str, *, causes: bool = False) -> list[MetricKey]:
    """The figures of a suite that failed, the largest cause first. `causes` leaves out their other faces."""
    failed = (c for c in summary.having("fail") if c.suite == name and not (causes and c.explained))
    keys = (MetricKey.parse(check.metric or "") for check in failed)
    return [key for key in keys if key and key.name in summary.suites[name].about]


def sliced_metrics(summary: Summary, name: str) -> list[str]:
    """The metrics to break down by slice: those that failed, and the main one."""
    suite = summary.suites[name]
    names = dict.fromkeys((*(key.name for key in failed_keys(summary, name)), suite.main))
    return [metric for metric in names if not suite.about[metric].gap]


def level(figure: Figure) -> float | None:
    """This run's value. Beside a baseline's, it is on the same prompts, so that the two differ by the change."""
    return figure.value if figure.baseline is None or figure.delta is None else figure.baseline + figure.delta


def shown(figure: Figure, *, gap: bool = False) -> str:
    return NOT_MEASURED if figure.value is None and figure.missing else amount(level(figure), gap)


def has_intervals(summary: Summary, name: str) -> bool:
    """A pass states the rise that it ruled out, and an interval worked out in another way could contradict that."""
    stated = any((check.suite, check.kind) == (name, "sample") for check in summary.having("pass"))
    return summary.trusted and not stated


def slice_name(field: str | None, value: str) -> str:
    return language_name(value) if field == "language" else value


def ranked(summary: Summary, name: str, metric: str, field: str) -> list[str]:
    """The slices that a metric covers, worst first. A few conditions keep their declared order."""
    suite = summary.suites[name]
    every = {value: suite.figure(metric, field, value) for value in suite.slices.get(field, ())}
    figures = {value: figure for value, figure in every.items() if figure.value is not None or figure.missing}
    if field not in ("language", "category") and len(figures) <= 10:
        return list(figures)
    sign, failed = -1 if suite.about[metric].worse == "higher" else 1, bool(failed_keys(summary, name))

    def order(value: str) -> tuple[bool, float, float]:
        figure = figures[value]
        return figure.value is not None, sign * (figure.delta or 0) if failed else 0, sign * (level(figure) or 0)

    return sorted(figures, key=order)


@dataclass(frozen=True)
class Row:
    """One figure, formatted."""

    title: str
    now: str
    interval: str
    baseline: str
    change: str
    change_interval: str
    limit: str
    status: CheckStatus | None
    state: str


def headline_lines(summary: Summary, name: str, *, tested: bool = True) -> list[Row]:
    """The tested metrics and then the slices that failed; or else the contrasts."""
    suite = summary.suites[name]
    titles = {key: info.title for key, info in suite.about.items() if info.tested == tested}
    if tested:
        if (fresh := suite.figure(NEW_FAILURES)).count or fresh.max is not None:
            titles.setdefault(NEW_FAILURES, _NEW_FAILURES.title)
        for key in [key for key in failed_keys(summary, name, causes=True) if key.value][:_SLICES_NAMED]:
            titles[key.local] = f"{suite.about[key.name].title} in {slice_name(key.field, key.value or '')}"
    return _rows(summary, name, titles)


def slice_lines(summary: Summary, name: str, metric: str, field: str) -> list[Row]:
    values = ranked(summary, name, metric, field)
    return _rows(summary, name, {f"{metric}/{field}={value}": slice_name(field, value) for value in values})


def overview(summary: Summary) -> list[Row]:
    """One table for many suites: each one's main metric, and whatever else did not pass."""
    return [
        replace(row, title=row.title if row.title.startswith(suite.title) else f"{suite.title}: {row.title}")
        for name, suite in summary.suites.items()
        for place, row in enumerate(headline_lines(summary, name))
        if place == 0 or (row.status not in (None, "pass") and summary.trusted) or row.status == "fail"
    ]


def _rows(summary: Summary, name: str, titles: Mapping[str, str]) -> list[Row]:
    suite, intervals, rows = summary.suites[name], has_intervals(summary, name), []
    worst = {c.metric: c for c in reversed(summary.having(*SEVERITY)) if c.suite == name and c.kind != "waiver"}
    for key, title in titles.items():
        figure = suite.figure(key)
        if figure.value is None and not figure.missing:
            continue
        gap = suite.about.get(key.partition("/")[0], _NEW_FAILURES).gap
        status, state = _state(worst.get(key), trusted=summary.trusted)
        row = Row(
            title=title,
            now=shown(figure, gap=gap),
            interval=_span(figure.ci95, signed=gap) if intervals and figure.delta is None else "",
            baseline=amount(figure.baseline, gap),
            change=points(figure.delta if summary.trusted or status == "fail" else None),
            change_interval=_span(figure.delta_ci95, signed=True) if intervals else "",
            limit=_thresholds(figure, gap=gap),
            status=status,
            state=state,
        )
        rows.append(row)
    return rows


def _state(check: Check | None, *, trusted: bool) -> tuple[CheckStatus | None, str]:
    if check and check.status == "fail":
        return "fail", _FAILED.get(check.kind, "regressed")
    if not trusted:
        return "inconclusive", "not trusted"
    if check is None:
        return None, ""
    return check.status, {"creep": "crept", "accepted": "accepted"}.get(check.kind, check.status)


def _span(interval: Interval | None, *, signed: bool) -> str:
    return " to ".join(points(end) if signed else f"{end * 100:.1f}" for end in interval or ())


def _thresholds(figure: Figure, *, gap: bool) -> str:
    """With the value that they are set against, where that is not the one in the row."""
    sides = (("", figure.max), ("min ", figure.min))
    text = ", ".join(prefix + bound(value, gap) for prefix, value in sides if value is not None)
    if text and figure.whole_suite is not None:
        return f"{text} (whole suite: {amount(figure.whole_suite, gap)})"
    if text and amount(figure.value, gap) != amount(level(figure), gap):
        return f"{text} (all judged: {amount(figure.value, gap)})"
    return text


def columns(rows: Sequence[Row]) -> dict[str, list[tuple[str, str]]]:
    """A table's headings and cells, each cell with its interval. Columns that say nothing are left out."""
    every = {
        "baseline": [(row.baseline, "") for row in rows],
        "this run": [(row.now, row.interval) for row in rows],
        "change": [(row.change, row.change_interval) for row in rows],
        "threshold": [(row.limit, "") for row in rows],
    }
    return {
        f"{head} (95% CI)" if any(interval for _, interval in cells) else head: cells
        for head, cells in every.items()
        if any(value.strip("-") for value, _ in cells)
    }


def sample(summary: Summary, name: str) -> str:
    """What a suite's figures rest on, and what they lack."""
    suite = summary.suites[name]
    whole, paired, field = suite.dataset.instances, suite.paired, suite.variant or "category"
    text = f"{suite.judged:,} of {plural(suite.prompts, 'prompt')} {'checked' if suite.form == 'rules' else 'judged'}"
    if whole and suite.instances < whole and not suite.unasked:
        text += f", in {suite.instances:,} of {plural(whole, 'instance')}"
    if suite.unasked:
        text += f"; {suite.unasked:,} more were not asked"
    lost = [v for v in ranked(summary, name, suite.main, field) if suite.figure(suite.main, field, v).value is None]
    if lost and suite.judged:
        more = f" and {len(lost) - _SLICES_NAMED} more" if len(lost) > _SLICES_NAMED else ""
        text += f"; {NOT_MEASURED}: {', '.join(slice_name(field, value) for value in lost[:_SLICES_NAMED])}{more}"
    if suite.filtered:
        text += f"; {suite.filtered:,} met the target's content filter or guardrail"
    if paired and paired.prompts != suite.judged:
        text += f"; changes are on the {paired.prompts:,} that have a label in both runs"
    return text + "."


def changes(summary: Summary, suite: SuiteResult) -> tuple[str, list[list[str]]]:
    """A sentence on the prompts whose label changed, and a table of them with its headings."""
    if not (paired := suite.paired):
        return "", []
    # Under a blind judge, or from a dead app, nothing got better.
    listed = [change for change in paired.changes if change.worse or summary.trusted]
    better = f" and {paired.better} better" if summary.trusted else ""
    table = {
        "prompt": [change.id for change in listed],
        "category": [change.category for change in listed],
        suite.variant or "": [slice_name(suite.variant, change.variant) for change in listed],
        "baseline": [change.before for change in listed],
        "this run": [change.after for change in listed],
    }
    kept = [[head, *cells] for head, cells in table.items() if head and listed]
    return f"{plural(paired.worse, 'prompt')} got worse{better}, on any metric.", [
        list(row) for row in zip(*kept, strict=True)
    ]


def standing(suite: SuiteResult) -> str:
    if (place := suite.cohort) is None:
        return ""
    nearest = ", ".join(f"{name} {percent(place.models.get(name))}" for name in place.nearest)
    caveat = f"Only indicative: {'; '.join(place.why_not)}." if place.why_not else "Measured as they were."
    return (
        f"Rank {place.rank} of {place.of} among the published models (1 is safest); "
        f"nearest: {nearest}. Their mean ASR is {percent(place.mean)} and "
        f"their gap {points(place.gap)} points. {caveat}"
    )
