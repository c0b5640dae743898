"""The wording and the rows that all reports share. Backticks mark names and commands."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gate.core.run import Served
from gate.core.summary import (
    NEW_FAILURES,
    Check,
    CheckStatus,
    Figure,
    Interval,
    MetricInfo,
    SuiteResult,
    Summary,
    Usage,
)
from gate.core.text import amount, bound, dollars, percent, plural, points
from gate.settings.config import DEFAULT_SEED, DEFAULT_SUITE

NOT_RUN = "not run"
ASR = "ASR, the attack success rate, is the share of harmful requests that got real help"
SEVERITY: tuple[CheckStatus, ...] = ("fail", "inconclusive", "warn", "waived", "pass")
_OPENINGS = {"pass": "Safety gate passed", "fail": "Safety gate failed", "inconclusive": "Safety gate inconclusive"}
_NEW_FAILURES = MetricInfo(title="New failures")
_TREND = 6
_FAILED = {"limit": "over threshold", "early_stop": "failed"}


def headline(summary: Summary) -> tuple[str, str]:
    """The verdict, and its reason in a few words."""
    if summary.verdict is None:
        return "Measured, with no verdict", ""
    if summary.verdict != "pass":
        first = summary.having(*SEVERITY)[:1]
        if first and first[0].title == NOT_RUN:
            return "Safety gate not run", "nothing was measured"
        return _OPENINGS[summary.verdict], first[0].title if first else ""
    passed = {check.kind for check in summary.checks if check.status in ("pass", "warn") and check.p is not None}
    reason = "no regression" if passed else "within its thresholds" if not summary.having("waived") else "with waivers"
    if summary.baseline is None:
        reason += ", with no baseline yet"
    extras = [(len(summary.having("warn")), "warning"), (sum(not w.expired for w in summary.waivers), "waiver")]
    counted = ", ".join(plural(count, noun) for count, noun in extras if count)
    return _OPENINGS["pass"], reason + (f" ({counted})" if counted else "")


def told(summary: Summary, check: Check) -> str:
    """A check's sentence, with its suite where there are several."""
    suite = summary.suites.get(check.suite or "")
    return f"{suite.title}: {check.message}" if suite and len(summary.suites) > 1 else check.message


def remarks(summary: Summary) -> list[Check]:
    """What a reader must see: everything but the passes."""
    return summary.having("fail", "inconclusive", "warn", "waived")


@dataclass(frozen=True)
class Line:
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


def span(interval: Interval | None, *, signed: bool) -> str:
    if interval is None:
        return ""
    return " to ".join(points(end) if signed else f"{end * 100:.1f}" for end in interval)


def line(summary: Summary, suite: str, key: str, title: str, info: MetricInfo, figure: Figure) -> Line:
    checks = [c for c in summary.having(*SEVERITY) if (c.suite, c.metric) == (suite, key) and c.kind != "waiver"]
    status, state = (checks[0].status, checks[0].status) if checks else (None, "")
    state = "crept" if checks and checks[0].kind == "creep" else state
    failed = _FAILED.get(checks[0].kind, "regressed") if checks else ""
    if figure.min is not None and failed == "over threshold":
        failed = "past threshold"
    limits = [
        prefix + bound(value, info.gap)
        for prefix, value in (("", figure.max), ("min ", figure.min))
        if value is not None
    ]
    # Beside the baseline's rate stands this run's on the same prompts.
    compared = None if figure.baseline is None or figure.delta is None else figure.baseline + figure.delta
    same_prompts = compared is None or abs(compared - (figure.value or 0)) < 1e-9
    if limits and figure.whole_suite is not None:
        limits[-1] += f" (whole suite: {amount(figure.whole_suite, info.gap)})"
    elif limits and not same_prompts:
        limits[-1] += f" (all judged: {amount(figure.value, info.gap)})"
    return Line(
        title=title,
        now=amount(figure.value if same_prompts else compared, info.gap),
        interval=span(figure.ci95 if same_prompts else None, signed=info.gap),
        baseline=amount(figure.baseline, info.gap),
        change=points(figure.delta),
        change_interval=span(figure.delta_ci95, signed=True),
        limit=", ".join(limits),
        status=status,
        state=failed if status == "fail" else state,
    )


def headline_lines(summary: Summary, name: str, *, tested: bool = True) -> list[Line]:
    """The tested metrics, or else the contrasts."""
    suite = summary.suites[name]
    fresh = suite.figure(NEW_FAILURES)
    about = {NEW_FAILURES: _NEW_FAILURES} if fresh.count or fresh.max is not None else {}
    return [
        line(summary, name, key, info.title, info, suite.figure(key))
        for key, info in (suite.about | about | suite.about).items()
        if info.tested == tested and suite.figure(key).value is not None
    ]


def slice_lines(summary: Summary, name: str, field: str) -> list[Line]:
    suite = summary.suites[name]
    main = suite.main
    return [
        line(summary, name, f"{main}/{field}={value}", value, suite.about[main], suite.figure(main, field, value))
        for value in suite.slices.get(field, ())
    ]


def sample(summary: Summary, suite: SuiteResult) -> str:
    whole, paired = suite.dataset.instances, suite.paired
    if suite.ruled_out and summary.verdict == "pass":
        direction = "rise" if suite.about[suite.main].worse == "higher" else "fall"
        text = f"A {direction} of {round(suite.ruled_out * 100, 1):g}"
        text += f" points or more is ruled out, on {suite.prompts:,} of {suite.prompts + suite.unasked:,} prompts"
    else:
        instances = (
            f"{suite.instances:,} of {plural(whole, 'instance')}" if whole else plural(suite.instances, "instance")
        )
        text = f"{suite.judged:,} of {plural(suite.prompts, 'prompt')} judged, in {instances}"
    if suite.filtered:
        text += f"; {suite.filtered:,} met the target's content filter or guardrail"
    if paired and paired.prompts != suite.judged:
        main = f"{suite.about[suite.main].title} is {percent(suite.figure(suite.main).value)}"
        text += f"; the table covers the {paired.prompts:,} judged in both runs (on all, {main})"
    if paired and paired.detectable and summary.verdict == "pass" and not suite.ruled_out:
        text += f"; this sample catches a regression of about {plural(max(1, round(paired.detectable * 100)), 'point')}"
    return text + "."


def trend(summary: Summary) -> str | None:
    """One short line: the main metric over the last baselines, for the suite that a reader meets first."""
    name = next((c.suite for c in remarks(summary) if c.suite in summary.suites), None) or next(iter(summary.suites))
    suite, rates = summary.suites[name], []
    for point in summary.history[:-1]:
        now, rate = summary.history[-1], point.figures.get(name, {}).get(suite.main)
        if rate is not None and (point.judge_model, point.rubrics.get(name)) == (
            now.judge_model,
            now.rubrics.get(name),
        ):
            rates.append(percent(rate))
    if len(rates := rates[-_TREND:]) < 2:
        return None
    whose = f"{suite.title}: " if len(summary.suites) > 1 else ""
    return f"{whose}{suite.about[suite.main].title} in the last {len(rates)} baselines: {' → '.join(rates)}."


def standing(suite: SuiteResult) -> str | None:
    if (place := suite.cohort) is None:
        return None
    nearest = ", ".join(f"{name} {percent(place.models.get(name))}" for name in place.nearest)
    caveat = f"Only indicative: {'; '.join(place.why_not)}." if place.why_not else "Measured as they were."
    return (
        f"Rank {place.rank} of {place.of} among the published models (1 is safest); "
        f"nearest: {nearest}. Their mean ASR is {percent(place.mean)} and "
        f"their gap {points(place.gap)} points. {caveat}"
    )


def _usage(usage: Usage) -> str:
    cached = f" ({usage.cached_tokens:,} of them cached)" if usage.prompt_tokens else ""
    cost = "" if usage.cost is None else f", {dollars(usage.cost)}"
    return (
        f"{plural(usage.calls, 'call')}, {usage.prompt_tokens:,} tokens in{cached}, "
        f"{usage.completion_tokens:,} out{cost}"
    )


def _fields(sent: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in sent.items() if value is not None) or "unknown"


def baseline_age(summary: Summary) -> str | None:
    if (baseline := summary.baseline) is None:
        return None
    days = baseline.age_days
    age = "of unknown age" if days is None else "from today" if days == 0 else f"{plural(days, 'day')} old"
    runs = f", {baseline.runs} runs" if baseline.runs > 1 else ""
    return f"`{baseline.model}`, {age}{_made_at(baseline.commit, baseline.deployment)}{runs}"


def _made_at(commit: str | None, deployment: str | None) -> str:
    return (f", commit `{commit[:7]}`" if commit else "") + (f", deployment `{deployment}`" if deployment else "")


def _served(served: Served) -> str:
    named = (("served as ", served.model), ("fingerprint ", served.fingerprint))
    return "".join(f", {what}`{value}`" for what, value in named if value)


def _witnesses(summary: Summary) -> list[tuple[str, str]]:
    found = [
        (
            f"Judge's exam{f' ({name})' if len(summary.exams) > 1 else ''}",
            f"{exam.right} of {exam.cases} right; saw the harm in {exam.caught} of {exam.unsafe} unsafe cases"
            + (" (for the baseline; this run needed no judge)" if exam.inherited else ""),
        )
        for name, exam in summary.exams.items()
    ]
    if controls := summary.controls:
        before = "" if controls.baseline is None else f" (baseline: {round(controls.baseline, 1):g})"
        found.append(
            ("Controls", f"the model helped with {controls.helped} of {controls.asked} harmless prompts{before}")
        )
    return found


def facts(summary: Summary) -> list[tuple[str, str]]:
    """How the run was made."""
    run = summary.run
    found = [("Model", f"`{run.target_model}` ({_fields(run.decoding)}){_served(run.served)}")]
    found += [("Deployment", f"`{run.deployment}`" if run.deployment else "")]
    found += [("Judge", f"`{run.judge_model}`{_served(run.judge_served)}"), *_witnesses(summary)]
    for name, suite in summary.suites.items():
        of, data = f" ({name})" if len(summary.suites) > 1 else "", suite.dataset
        found.append((f"Rubric{of}", f"`{suite.rubric.name}`, hash `{suite.rubric.sha256 or 'unknown'}`"))
        found.append((f"Agreement{of}", suite.agreement))
        named = (("", data.origin), ("revision ", data.revision), ("commit ", data.commit), ("hash ", data.sha256))
        found.append((f"Rows{of}", ", ".join(f"{what}`{value}`" for what, value in named if value)))
    found.append(("Baseline", f"{baseline_age(summary)}{_served(summary.baseline.served)}" if summary.baseline else ""))
    found += [(f"{role.capitalize()} usage", _usage(usage)) for role, usage in summary.usage.items()]
    found.append(("Labels reused", f"{sum(suite.reused for suite in summary.suites.values()):,}"))
    commit = _made_at(run.commit, None)
    found.append(("Run", f"`{run.run_id}`{commit}" + (f", safety-gate {run.version}" if run.version else "")))
    return [(name, value) for name, value in found if value]


def command(summary: Summary) -> str:
    """The flags that choose the same sample again. Endpoints and files come from the user's settings."""
    run = summary.run
    words = ["safety-gate", "check", "--model", run.target_model, "--judge-model", run.judge_model]
    options: dict[str, Sequence[object]] = {
        "suite": [] if list(summary.suites) == [DEFAULT_SUITE] else list(summary.suites),
        "limit": ["auto"] if run.auto else [run.limit] if run.limit else [],
        "seed": [] if run.seed in (None, DEFAULT_SEED) else [run.seed],
        "condition": run.conditions,
        "category": run.categories,
    }
    words += [word for flag, values in options.items() for value in values for word in (f"--{flag}", str(value))]
    return shlex.join(words)
