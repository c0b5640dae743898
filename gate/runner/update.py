"""`baseline update`: asks only what the baseline lacks, and leaves its other lines alone."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gate.core.errors import Inconclusive, InputError
from gate.core.exam import fold_exams
from gate.core.files.read import read_text
from gate.core.files.write import replace_file
from gate.core.run import Baseline, PromptKey, Run
from gate.core.summary import RunInfo, Summary
from gate.core.text import plural
from gate.reports.command_results import Saved
from gate.runner.finish import BASELINE
from gate.runner.job import Job, evaluate, open_run
from gate.runner.measure import measure
from gate.runner.selection import Selection, plan_run, select
from gate.stats.table import text_changed
from gate.store import baseline as baseline_file
from gate.store.events import UPDATE
from gate.store.folder import add_event
from gate.suites.declare import BUILT_IN
from gate.suites.rubrics import RULES
from gate.verdict import wording
from gate.verdict.assess import Assessment
from gate.verdict.decide import decide
from gate.verdict.evaluation import Evaluation
from gate.verdict.renamed import new_keys


def update_baseline(job: Job, to: Path) -> tuple[Summary, Saved | None]:
    """Nothing is saved unless every run went well."""
    if not to.is_file():
        raise InputError(f"There is no {to} to update. Make it with `safety-gate run`, then `baseline save results`.")
    stored = baseline_file.loads(text := read_text(to), str(to))
    job = replace(job, mode="compare", criteria=replace(job.criteria, baseline=stored))
    selection = select(job.settings, stored)
    _require_whole(job, selection)
    planned = evaluate(plan_run(job, selection), job.mode, job.criteria)
    _require_same_judge(planned, stored)
    renamed, rows = planned.stored or stored, planned.as_judged.records
    known = [r.key for r in rows if r.key in renamed.records and not text_changed(r, renamed.records[r.key])]
    wanted = {record.key for record in rows}.difference(known)
    summary, parts = Summary(run=RunInfo(target_model=planned.run.manifest.model)), [_only(renamed, known)]
    if wanted:
        summary = measure(job, _narrowed(selection, wanted), runs=len(stored.runs))
        made = [Path(path) for path in summary.run_dirs or [summary.run_dir] if path]
        for folder in made:
            # Saved or adopted as a baseline, such a run would replace every other line.
            add_event(folder, UPDATE)
            (folder / BASELINE).unlink(missing_ok=True)
        if summary.verdict:
            return summary, None
        parts.append(baseline_file.from_runs([_trusted(folder, job) for folder in made]))
    others = {name for name in stored.info.rubrics if _is_another_suite(name, stored, renamed, job, selection)}
    updated = _joined([*parts, _only(stored, [key for key in stored.records if key.suite in others])])
    if (edited := baseline_file.edited(text, str(to), updated)) != text:
        replace_file(to, edited)
    moved = {old: new for old, new in new_keys(stored, planned.as_judged).items() if old.suite not in others}
    return summary, Saved(
        path=to,
        prompts=len(updated.records),
        runs=len(stored.runs),
        asked=len(wanted),
        renamed=len(set(known).intersection(moved.values())),
        dropped=sum(moved.get(key, key) not in updated.records for key in stored.records),
        warning=" ".join(_warnings(job, stored, parts[-1], set(moved))) or None,
    )


def _require_whole(job: Job, selection: Selection) -> None:
    """What a narrowed sample leaves out would look as if it were gone."""
    options = job.settings.config.run
    sizes = [len(ranking) for name, ranking in selection.instances.items() if name not in selection.must_pass]
    limited = isinstance(options.limit, int) and options.limit < max(sizes, default=0)
    if limited or options.conditions or options.categories or options.shard or options.stage != "all":
        raise InputError(
            "An update needs the whole of each suite. Give `--limit all`, and no `--condition`, `--category`, "
            "`--shard` or `--stage`."
        )


def _require_same_judge(planned: Evaluation, stored: Baseline) -> None:
    if reasons := wording.judged_otherwise(planned):
        raise InputError(reasons[0])
    # A new suite is compared with nothing, but the file names one judge for all.
    if (judge := planned.run.manifest.judge_model) and stored.info.judge_model and not planned.same_judge:
        raise InputError(
            f"The baseline's judge is `{stored.info.judge_model}`, not `{judge}`. Set `--judge-model` to it."
        )


def _narrowed(selection: Selection, wanted: set[PromptKey]) -> Selection:
    instances = {
        name: kept
        for name, ranking in selection.instances.items()
        if (kept := [some for instance in ranking if (some := [p for p in instance if p.record.key in wanted])])
    }
    return replace(selection, instances=instances, setups={name: selection.setups[name] for name in instances})


def _trusted(folder: Path, job: Job) -> Run:
    evaluation = evaluate(run := open_run(folder), job.mode, job.criteria)
    if doubts := decide(Assessment(evaluation)).doubts:
        raise Inconclusive(f"{wording.check(doubts[0], evaluation).message} The baseline was left as it is.")
    return run


def _is_another_suite(name: str, stored: Baseline, renamed: Baseline, job: Job, selection: Selection) -> bool:
    """Not so for one of the chosen suites, under whichever name. A file that was copied is still there."""
    if name in selection.setups:
        return False
    if name in BUILT_IN or any(key.suite == name for key in renamed.records):
        return True
    known = stored.info.datasets[name].origin if name in stored.info.datasets else None
    for each in selection.loaded:
        own = Path(each.dataset.origin or name)
        if (file := known or name + own.suffix) != own.name and job.settings.rule_files.exists(each.folder / file):
            return True
    return False


def _only(baseline: Baseline, keys: list[PromptKey]) -> Baseline:
    return replace(baseline, runs=tuple({key: run[key] for key in keys} for run in baseline.runs))


def _joined(parts: list[Baseline]) -> Baseline:
    """With the first one's description and history."""
    runs = tuple(
        {key: old for run in each for key, old in run.items()} for each in zip(*(p.runs for p in parts), strict=True)
    )
    rubrics = {key.suite: part.info.rubrics[key.suite] for part in parts for key in part.records}
    info = parts[0].info.model_copy(update={"rubrics": rubrics})
    if all(rubric.name == RULES.name for rubric in parts[0].info.rubrics.values()):
        info = info.model_copy(update={"judge_model": next(filter(None, (p.info.judge_model for p in parts)), None)})
    return replace(parts[0], info=info, runs=runs, exams=fold_exams(exam for part in parts for exam in part.exams))


def _warnings(job: Job, stored: Baseline, new: Baseline, moved: set[PromptKey]) -> Iterator[str]:
    if (new.info.model, new.info.decoding) != (stored.info.model, stored.info.decoding):
        yield "The model's name or the request differs from the baseline's, so its lines are now of two versions."
    if orphans := sum(each.key in moved for each in job.criteria.corrections):
        yield f"Give {plural(orphans, 'correction')} the new names of their prompts, or they no longer count."
