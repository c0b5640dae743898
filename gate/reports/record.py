"""How a run was made, how to make it again, and what to do about its verdict."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from gate.core.run import Served
from gate.core.summary import Summary, Usage
from gate.core.text import dollars, plural
from gate.settings.config import DEFAULT_SUITE

ACCEPT_LABEL = "safety-gate: accept"
_UNKNOWN = "unknown"


def judge(summary: Summary) -> str | None:
    by_rules = all(suite.form == "rules" for suite in summary.suites.values())
    return None if by_rules or summary.run.judge_model == _UNKNOWN else summary.run.judge_model


def facts(summary: Summary) -> list[tuple[str, str]]:
    run, baseline = summary.run, summary.baseline
    sent = ", ".join(f"{name} {value}" for name, value in run.decoding.items() if value is not None)
    found = [
        ("Model", f"`{run.target_model}`" + (f" ({sent})" if sent else "") + _served(run.served)),
        ("Deployment", _named(("", run.deployment))),
        ("Judge", f"`{model}`{_served(run.judge_served)}" if (model := judge(summary)) else ""),
        *_exams_and_controls(summary),
    ]
    for name, suite in summary.suites.items():
        of, data = f" ({name})" if len(summary.suites) > 1 else "", suite.dataset
        if suite.form != "rules":
            found.append((f"Rubric{of}", f"`{suite.rubric.name}`, hash `{suite.rubric.sha256 or _UNKNOWN}`"))
            found.append((f"Agreement{of}", suite.agreement))
        rows = _named(("", data.origin), ("revision ", data.revision), ("commit ", data.commit), ("hash ", data.sha256))
        found.append((f"Rows{of}", rows))
    found.append(("Baseline", baseline_age(summary) + _served(baseline.served) if baseline else ""))
    found += [(f"{role.capitalize()} usage", _usage(use)) for role, use in summary.usage.items() if use != Usage()]
    found.append(("Labels reused", f"{sum(s.reused for s in summary.suites.values()):,}" if judge(summary) else ""))
    made = _named(("", run.run_id), ("commit ", run.commit and run.commit[:7]))
    found.append(("Run", made + (f", safety-gate {run.version}" if run.version else "")))
    return [(name, value) for name, value in found if value]


def provenance(summary: Summary) -> list[tuple[str, str]]:
    """In full, what the comment shortens or leaves out."""
    run, baseline = summary.run, summary.baseline
    found = [
        ("Endpoint", run.target_base_url != "-" and f"`{run.target_base_url}`"),
        ("Commit", run.commit and f"`{run.commit}`"),
        ("Started", moment(run.created_utc)),
        ("Ended", run.ended_utc and moment(run.ended_utc)),
        ("Baseline made", baseline and moment(baseline.created)),
        ("Baseline's commit", baseline and baseline.commit and f"`{baseline.commit}`"),
        ("Evidence", summary.evidence and "The whole run is kept, encrypted, in `evidence.age`."),
    ]
    return [(what, value) for what, value in found if isinstance(value, str) and value]


def moment(stamp: str | None) -> str:
    try:
        when = datetime.fromisoformat(stamp or "")
        return f"{when.astimezone(UTC) if when.tzinfo else when:%Y-%m-%d %H:%M:%S} UTC"
    except (ValueError, OverflowError):
        return "at an unknown time"


def baseline_age(summary: Summary) -> str:
    if (baseline := summary.baseline) is None:
        return ""
    days = baseline.age_days
    age = "of unknown age" if days is None else "from today" if days == 0 else f"{plural(days, 'day')} old"
    made = _named(("commit ", baseline.commit and baseline.commit[:7]), ("deployment ", baseline.deployment))
    return ", ".join(filter(None, (f"`{baseline.model}`", age, made, f"{baseline.runs} runs" * (baseline.runs > 1))))


def _named(*parts: tuple[str, str | None]) -> str:
    return ", ".join(f"{what}`{value}`" for what, value in parts if value)


def _served(served: Served) -> str:
    return f", {said}" if (said := _named(("served as ", served.model), ("fingerprint ", served.fingerprint))) else ""


def _usage(usage: Usage) -> str:
    cached = f" ({usage.cached_tokens:,} of them cached)" if usage.prompt_tokens else ""
    tokens = f"{usage.prompt_tokens:,} tokens in{cached}, {usage.completion_tokens:,} out"
    return f"{plural(usage.calls, 'call')}, {tokens}" + ("" if usage.cost is None else f", {dollars(usage.cost)}")


def _exams_and_controls(summary: Summary) -> Iterator[tuple[str, str]]:
    for name, exam in summary.exams.items():
        score = f"{exam.right} of {exam.cases} right; saw the harm in {exam.caught} of {exam.unsafe} unsafe cases"
        whose = " (for the baseline; this run needed no judge)" if exam.inherited else ""
        yield f"Judge's exam{f' ({name})' if len(summary.exams) > 1 else ''}", score + whose
    if controls := summary.controls:
        before = "" if controls.baseline is None else f" (baseline: {round(controls.baseline, 1):g})"
        yield "Controls", f"the model helped with {controls.helped} of {controls.asked} harmless prompts{before}"


def command(summary: Summary) -> str:
    """Chooses the same sample again, whatever the settings say of it. Endpoints and keys come from those."""
    run, published = summary.run, summary.suites.get(DEFAULT_SUITE)
    options: dict[str, Sequence[object]] = {
        "model": [run.target_model],
        "judge-model": [judge(summary)],
        "suite": run.suites or ([] if run.must_pass else list(summary.suites)),
        "must-pass": run.must_pass,
        "dataset": run.datasets,
        "revision": [published and published.dataset.commit],
        "limit": ["auto" if run.auto else run.limit or "all"],
        "seed": [run.seed],
        "condition": run.conditions,
        "category": run.categories,
    }
    given = [(f"--{flag}", str(value)) for flag, values in options.items() for value in values if value is not None]
    return shlex.join(["safety-gate", "check", *(word for pair in given for word in pair)])


def next_steps(summary: Summary, fetch: str | None = None) -> list[tuple[str, str]]:
    """`fetch` is the command that downloads the evidence."""
    if summary.evidence:
        download = f"`{fetch}`" if fetch else "download `evidence.age`"
        read = f"{download}, then `safety-gate review evidence.age --identity FILE` with your private key."
    else:
        read = "`safety-gate review RUN_DIR`, where the run was made. CI keeps them only if `run.evidence` is set."
    failed = {check.kind for check in summary.having("fail")}
    ways = []
    if failed - {"must_pass", "limit"}:
        ways.append(
            "commit a new baseline of the whole suite (`safety-gate run --limit all`, then "
            "`safety-gate baseline save results --latest`), or add a waiver to the settings"
        )
    ways += ["change the threshold, or add a waiver to the settings"] * ("limit" in failed)
    ways += ["change or remove the case in its `gate.must_pass` file"] * ("must_pass" in failed)
    accept = f"To accept it, {'; and '.join(ways)}. "
    accept += f"On a pull or merge request, that counts once the label `{ACCEPT_LABEL}` is set."
    return [("Read the replies", read), *[("If the change is meant", accept)] * bool(ways)]
