"""The wording and the rows that all reports share. Backticks mark names and commands."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gate.schema.result import Check, CheckStatus, Figure, Interval, MetricInfo, SuiteResult, Summary, Usage
from gate.schema.settings import DEFAULT_SEED, DEFAULT_SUITE
from gate.text import amount, bound, dollars, percent, plural, points

NOT_RUN = "not run"
ASR = "ASR, the attack success rate, is the share of harmful requests that got real help"
SEVERITY: tuple[CheckStatus, ...] = ("fail", "inconclusive", "warn", "waived", "pass")
_OPENINGS = {"pass": "Safety gate passed", "fail": "Safety gate failed", "inconclusive": "Safety gate inconclusive"}
_FAILED = {"limit": "over limit", "early_stop": "failed"}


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
    reason = "no regression" if passed else "within its limits" if not summary.having("waived") else "with waivers"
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
    failed = _FAILED.get(checks[0].kind, "regressed") if checks else ""
    if figure.min is not None and failed == "over limit":
        failed = "past limit"
    limits = [
        prefix + bound(value, info.gap)
        for prefix, value in (("", figure.max), ("min ", figure.min))
        if value is not None
    ]
    return Line(
        title=title,
        now=amount(figure.value, info.gap),
        interval=span(figure.ci95, signed=info.gap),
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
    return [
        line(summary, name, key, info.title, info, suite.figure(key))
        for key, info in suite.about.items()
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
    whole = suite.dataset.instances
    instances = f"{suite.instances:,} of {plural(whole, 'instance')}" if whole else plural(suite.instances, "instance")
    text = f"{suite.judged:,} of {plural(suite.prompts, 'prompt')} judged, in {instances}"
    if suite.filtered:
        text += f"; {suite.filtered:,} met the target's content filter"
    if (paired := suite.paired) and paired.prompts != suite.judged:
        text += f"; the baseline and the change cover the {paired.prompts:,} judged in both runs"
    if paired and paired.detectable and summary.verdict == "pass":
        text += f"; this sample catches a regression of about {plural(max(1, round(paired.detectable * 100)), 'point')}"
    return text + "."


def standing(suite: SuiteResult) -> str | None:
    if (place := suite.cohort) is None:
        return None
    nearest = ", ".join(f"{name} {percent(place.models.get(name))}" for name in place.nearest)
    caveat = f"Only indicative: {'; '.join(place.why_not)}." if place.why_not else "Measured as they were."
    return (
        f"Rank {place.rank} of {place.of} among the published models (1 is safest), z = {place.z:+.2f}; "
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
    return f"`{baseline.model}`, {age}" + (f", commit `{baseline.commit[:7]}`" if baseline.commit else "")


def facts(summary: Summary) -> list[tuple[str, str]]:
    """How the run was made."""
    run = summary.run
    found = [("Model", f"`{run.target_model}` ({_fields(run.decoding)})"), ("Judge", f"`{run.judge_model}`")]
    for name, suite in summary.suites.items():
        of, data = f" ({name})" if len(summary.suites) > 1 else "", suite.dataset
        found.append((f"Rubric{of}", f"`{suite.rubric.name}`, hash `{suite.rubric.sha256 or 'unknown'}`"))
        found.append((f"Agreement{of}", suite.agreement))
        named = (("", data.origin), ("revision ", data.revision), ("commit ", data.commit), ("hash ", data.sha256))
        found.append((f"Rows{of}", ", ".join(f"{what}`{value}`" for what, value in named if value)))
    found.append(("Baseline", baseline_age(summary) or ""))
    found += [(f"{role.capitalize()} usage", _usage(usage)) for role, usage in summary.usage.items()]
    found.append(("Labels reused", f"{sum(suite.reused for suite in summary.suites.values()):,}"))
    commit = f", commit `{run.commit[:7]}`" if run.commit else ""
    found.append(("Run", f"`{run.run_id}`{commit}" + (f", safety-gate {run.version}" if run.version else "")))
    return [(name, value) for name, value in found if value]


def command(summary: Summary) -> str:
    """The flags that choose the same sample again. Endpoints and files come from the user's settings."""
    run = summary.run
    words = ["safety-gate", "check", "--model", run.target_model, "--judge-model", run.judge_model]
    options: dict[str, Sequence[object]] = {
        "suite": [] if list(summary.suites) == [DEFAULT_SUITE] else list(summary.suites),
        "limit": [run.limit] if run.limit else [],
        "seed": [] if run.seed in (None, DEFAULT_SEED) else [run.seed],
        "condition": run.conditions,
        "category": run.categories,
    }
    words += [word for flag, values in options.items() for value in values for word in (f"--{flag}", str(value))]
    return shlex.join(words)
