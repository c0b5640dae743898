"""Builds the summary, once."""

from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Any

from gate.core import corrections
from gate.core.cohort import Cohort
from gate.core.run import OF_SUITES, Point, Run, Spend, Status
from gate.core.summary import BaselineUsed, Calls, CorrectionsUsed, RunInfo, SuiteResult, Summary, Usage
from gate.core.text import plural
from gate.verdict import controls, exam, missing, wording
from gate.verdict.assess import Assessment
from gate.verdict.banglasafe import banglasafe_results
from gate.verdict.decide import Decision, decide
from gate.verdict.describe import describe
from gate.verdict.evaluation import Evaluation
from gate.verdict.history import headline_figures, history_of, point_of
from gate.verdict.sample import Shown


@dataclass(frozen=True)
class Circumstances:
    """What the command knows of a run beside its labels."""

    run_dir: str | None = None
    run_id: str | None = None
    run_dirs: tuple[str, ...] = ()
    status: Status | None = None
    calls: Calls = field(default_factory=Calls)
    evidence: bool = False
    notes: tuple[str, ...] = ()


def summarise(evaluation: Evaluation, cohort: Cohort) -> Summary:
    return summary_of(decide(Assessment(evaluation)), cohort, Circumstances())


def summary_of(decision: Decision, cohort: Cohort, about: Circumstances) -> Summary:
    evaluation, run, trusted = decision.evaluation, decision.evaluation.run, not decision.doubts
    early = {f.suite: f.rate for f in decision.findings if isinstance(f, Shown) and f.state == "ruled_out"}
    suites = {
        name: describe(evaluation, evaluation.setups[name], cohort, trusted=trusted, ruled_out=early.get(name))
        for name in evaluation.tables
    }
    theirs = next((name for name, table in evaluation.tables.items() if table.suite.cohort), None)
    corrected, status = _corrections(decision), about.status or run.status
    notes: tuple[str, ...] = (*evaluation.criteria.notes, *run.notes, *_notes(evaluation, status), *about.notes)
    if len(about.run_dirs) > 1 and not decision.verdict:
        last = f"These figures are of the last of {len(about.run_dirs)} runs."
        notes += (f"{last} `safety-gate baseline save {' '.join(about.run_dirs)}` keeps all.",)
    asked_controls = status in ("finished", "incomplete") and run.manifest.stage == "all"
    return Summary(
        run_dir=about.run_dir,
        run_dirs=about.run_dirs,
        verdict=decision.verdict,
        trusted=trusted,
        wants_more=decision.wants_more,
        calls=about.calls,
        suites=suites,
        checks=wording.checks(decision),
        waivers=tuple(evaluation.rules.waivers),
        notes=(*notes, *_on_corrections(corrected, decision.verdict)),
        baseline=_baseline(evaluation),
        usage={"target": _usage(run.target), "judge": _usage(run.judge)},
        run=_run_info(evaluation, suites[theirs or next(iter(suites))], about.run_id, status),
        exams=exam.scores(run),
        controls=controls.score(evaluation) if asked_controls else None,
        corrections=corrected,
        history=_history(evaluation),
        evidence=about.evidence,
        results=banglasafe_results(suites[theirs], evaluation.tables[theirs]) if theirs else None,
    )


def _corrections(decision: Decision) -> CorrectionsUsed:
    evaluation, criteria = decision.evaluation, decision.evaluation.criteria
    changed = [record for record in evaluation.run.asked_for(*OF_SUITES) if record.judge_outcome]
    rulings = tuple(dict.fromkeys(ruling for _, ruling in corrections.ruled_on(changed, criteria.corrections)))
    without = None
    if rulings and evaluation.mode == "check":
        without = decide(Assessment(replace(evaluation, criteria=replace(criteria, corrections=())))).verdict
    return CorrectionsUsed(labels=len(rulings), rulings=rulings, verdict_without=without)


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
    """This run's point is the baseline's plus the change, since a sample's own rate would show a false change."""
    values, changes = headline_figures(evaluation)
    earlier = history_of(evaluation.baseline, evaluation) if evaluation.baseline else ()
    for name, found in values.items():
        before = earlier[-1].figures.get(name, {}) if earlier else {}
        lowest = {metric: -evaluation.tables[name].suite.is_gap(metric) for metric in found}
        moved = {
            metric: before[metric] + change for metric, change in changes.get(name, {}).items() if metric in before
        }
        found |= {metric: round(min(1, max(lowest[metric], value)), 6) for metric, value in moved.items()}
    measured = {
        name: found for name, found in values.items() if missing.coverage(evaluation, name).status != "inconclusive"
    }
    rubrics = {name: setup.rubric for name, setup in evaluation.setups.items()}
    now = point_of(evaluation.run.manifest, rubrics, measured)
    return (*earlier, now.model_copy(update={"kind": "run", "changes": changes}))


def shared_seed(sent: dict[str, Any]) -> str | None:
    if sent.get("seed") is None or sent.get("temperature", 1) == 0:
        return None
    return (
        "Every request has the same `seed`, at a temperature above 0. Replies then move together from run to run, "
        "and an unchanged model fails far more often. Drop the seed, or use temperature 0."
    )


def _notes(evaluation: Evaluation, status: Status) -> list[str]:
    run = evaluation.run
    notes = [*evaluation.rules.notes, *corrections.misspelt(run.records, evaluation.criteria.corrections)]
    if status == "stopped_early":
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
    return sum(record.cut for record in (*run.records, *run.closer_look))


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
    if evaluation.mode == "compare" and evaluation.judged_otherwise:
        notes.append("Not compared: the baseline has another judge or rubric.")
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


def _run_info(evaluation: Evaluation, first: SuiteResult, run_id: str | None, status: Status) -> RunInfo:
    run = evaluation.run
    manifest, found = run.manifest, missing.problems(run.records)
    given = {name: setup.given or name for name, setup in evaluation.setups.items()}
    target_errors = found["target_error"] + found["blank"] + found["cut_off"] + found["error_reply"]
    judge_errors = found.total() - target_errors - found["not_sent"] - found["not_judged"]
    same_name = {"decoding", "judge_decoding", "served", "judge_served", "commit", "deployment", "version"}
    same_name |= {"limit", "auto", "seed", "conditions", "categories", "datasets", "shard"}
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
        run_id=run_id,
        status=status,
        suites=tuple(each for name, each in given.items() if name not in evaluation.rules.must_pass),
        must_pass=tuple(each for name, each in given.items() if name in evaluation.rules.must_pass),
        resumed=run.resumed,
        ended_utc=run.ended,
        **manifest.model_dump(include=same_name),
    )
