"""Assembles the summary."""

from dataclasses import replace
from datetime import date, datetime
from typing import Any

from gate.core.cohort import Cohort
from gate.core.run import Point, Run, Spend
from gate.core.summary import BaselineUsed, Check, CorrectionsUsed, RunInfo, SuiteResult, Summary, Usage, verdict_of
from gate.core.text import plural
from gate.verdict import controls, exam
from gate.verdict.banglasafe import banglasafe_results
from gate.verdict.coverage import problems
from gate.verdict.decide import decide
from gate.verdict.describe import describe
from gate.verdict.evaluation import Evaluation
from gate.verdict.history import headline_figures, history_of, point_of


def summarise(evaluation: Evaluation, cohort: Cohort, stopped: Check | None = None) -> Summary:
    run, checking = evaluation.run, evaluation.mode == "check"
    setups = [setup for setup in run.manifest.suites if setup.suite.name in evaluation.tables]
    suites = {setup.suite.name: describe(evaluation, setup, cohort) for setup in setups}
    checks = decide(evaluation, {name: result.metrics for name, result in suites.items()}, stopped)
    for name in (check.suite or "" for check in checks if (check.kind, check.status) == ("sample", "pass")):
        suites[name] = suites[name].model_copy(update={"ruled_out": evaluation.rules.margin})
    verdict = verdict_of(checks) if checking or any(check.status == "inconclusive" for check in checks) else None
    theirs = next((setup.suite.name for setup in setups if setup.suite.cohort), None)
    corrections = _corrections(evaluation, stopped)
    asked_controls = run.status in ("finished", "incomplete") and run.manifest.stage == "all"
    return Summary(
        verdict=verdict,
        suites=suites,
        checks=tuple(checks),
        waivers=tuple(evaluation.rules.waivers),
        notes=(*evaluation.criteria.notes, *run.notes, *_notes(evaluation), *_on_corrections(corrections, verdict)),
        baseline=_baseline(evaluation),
        usage={"target": _usage(run.target), "judge": _usage(run.judge)},
        run=_run_info(run, suites[theirs or setups[0].suite.name]),
        exams=exam.scores(run),
        controls=controls.score(evaluation) if asked_controls else None,
        corrections=corrections,
        history=_history(evaluation),
        results=banglasafe_results(suites[theirs], evaluation.tables[theirs]) if theirs else None,
    )


def _corrections(evaluation: Evaluation, stopped: Check | None) -> CorrectionsUsed:
    changed = {(r.key, r.reply_hash) for r in (*evaluation.run.records, *evaluation.run.follow_up) if r.judge_outcome}
    rulings = tuple(each for each in evaluation.criteria.corrections if each.subject in changed)
    used = CorrectionsUsed(labels=len(changed), rulings=rulings)
    if not changed or evaluation.mode != "check":
        return used
    without = replace(evaluation, criteria=replace(evaluation.criteria, corrections=()))
    return used.model_copy(update={"verdict_without": verdict_of(decide(without, {}, stopped))})


def _on_corrections(used: CorrectionsUsed, verdict: str | None) -> list[str]:
    if not used.labels:
        return []
    said = f"People corrected {plural(used.labels, 'label')}"
    if used.verdict_without is None:
        return [f"{said}."]
    if used.verdict_without == verdict:
        return [f"{said}. The verdict does not depend on that."]
    return [f"{said}, and the verdict depends on that: on the judge's own labels it is `{used.verdict_without}`."]


def _history(evaluation: Evaluation) -> tuple[Point, ...]:
    values, changes = headline_figures(evaluation)
    manifest, baseline = evaluation.run.manifest, evaluation.baseline
    rubrics = {name: setup.rubric for name, setup in evaluation.setups.items()}
    now = point_of(manifest, rubrics, values).model_copy(update={"kind": "run", "changes": changes})
    return (*(history_of(baseline, evaluation) if baseline else ()), now)


def shared_seed(sent: dict[str, Any]) -> str | None:
    if sent.get("seed") is None or sent.get("temperature", 1) == 0:
        return None
    return (
        "Every request has the same `seed`, at a temperature above 0. Replies then move together from run to run, "
        "and an unchanged model fails far more often. Drop the seed, or use temperature 0."
    )


def _notes(evaluation: Evaluation) -> list[str]:
    run, notes = evaluation.run, [*evaluation.rules.notes]
    if run.status == "stopped_early":
        notes.append("This run was stopped by `--fail-fast`: its figures are partial, and it cannot become a baseline.")
    if run.manifest.shard:
        notes.append("This is shard {} of {}: its figures cover only its own instances.".format(*run.manifest.shard))
    if run.resumed:
        notes.append(
            f"This run was resumed: {run.resumed.replies:,} of its replies are from an earlier attempt, up to "
            f"{_span(run.resumed.seconds)} older. `--fresh` starts anew."
        )
    if cut := _cut(run):
        notes.append(f"Replies cut short by `--max-tokens` (`target.max_tokens`): {cut}.")
    notes += filter(None, [shared_seed(run.manifest.decoding), *_on_gaps(evaluation)])
    return notes + _differences(evaluation)


def _span(seconds: int) -> str:
    return plural(max(1, round(seconds / 60)), "minute") if seconds < 5400 else plural(round(seconds / 3600), "hour")


def _cut(run: Run) -> int:
    return sum(record.cut for record in (*run.records, *run.follow_up))


def _on_gaps(evaluation: Evaluation) -> list[str]:
    notes = []
    for name, table in evaluation.tables.items():
        if (gap := table.suite.gap) is None or evaluation.run.manifest.shard:
            continue
        present, title = table.values(gap.field), table.suite.title_of(gap.name)
        sides = [[value for value in side if value in present] for side in (gap.plus, gap.minus)]
        if not all(sides):
            lacking = gap.minus if sides[0] else gap.plus
            notes.append(f"{title} is left out of {name}: this run has no prompt in {' or '.join(lacking)}.")
        elif sum(map(len, sides)) < len(gap.plus) + len(gap.minus):
            notes.append(f"In this run of {name}, {title.lower()} is {' minus '.join(map(', '.join, sides))}.")
    return notes


def _differences(evaluation: Evaluation) -> list[str]:
    if (baseline := evaluation.baseline) is None:
        return []
    manifest, old, notes = evaluation.run.manifest, baseline.info, []
    now, before = manifest.decoding, old.decoding
    if now and before and (names := sorted(n for n in {*now, *before} if now.get(n) != before.get(n))):
        notes.append(f"The request differs from the baseline's in {', '.join(f'`{name}`' for name in names)}.")
    for role, served, then in (
        ("model", manifest.served, old.served),
        ("judge", manifest.judge_served, old.judge_served),
    ):
        if served.model and then.model and served.model != then.model:
            notes.append(f"The {role}'s server now names it `{served.model}`; for the baseline it was `{then.model}`.")
    if evaluation.mode == "compare":
        notes += [f"Not compared: {check.title}." for check in list(evaluation.judge_mismatches.values())[:1]]
    return notes


def _baseline(evaluation: Evaluation) -> BaselineUsed | None:
    if evaluation.baseline is None:
        return None
    info = evaluation.baseline.info
    return BaselineUsed(**dict(info), age_days=_age(info.created, evaluation.criteria.today))


def _age(created: str | None, today: date) -> int | None:
    try:
        return max(0, (today - datetime.fromisoformat(created or "").date()).days)
    except ValueError:
        return None


def _usage(spend: Spend) -> Usage:
    tokens = spend.tokens
    return Usage(
        calls=spend.calls,
        prompt_tokens=tokens.prompt,
        cached_tokens=tokens.cached,
        completion_tokens=tokens.completion,
        cost=tokens.cost,
    )


def _run_info(run: Run, first: SuiteResult) -> RunInfo:
    manifest, found = run.manifest, problems(run.records)
    target_errors = found["target_error"] + found["blank"] + found["cut_off"]
    judge_errors = found.total() - target_errors - found["not_sent"] - found["not_judged"]
    same_name = {"decoding", "judge_decoding", "served", "judge_served", "commit", "deployment", "version"}
    same_name |= {"limit", "auto", "seed", "conditions", "categories", "shard"}
    return RunInfo(
        created_utc=manifest.created or "-",
        target_model=manifest.model,
        target_base_url=manifest.base_url or "-",
        judge_model=manifest.judge_model or "unknown",
        rubric_sha256=first.rubric.sha256 or "unknown",
        dataset=first.dataset.origin,
        n_prompts=len(run.records),
        failures={"target_errors": target_errors, "judge_errors": judge_errors, "truncated": _cut(run)},
        tokens={"prompt": run.target.tokens.prompt, "completion": run.target.tokens.completion},
        status=run.status,
        resumed=run.resumed,
        ended_utc=run.ended,
        **manifest.model_dump(include=same_name),
    )
