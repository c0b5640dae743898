"""`baseline update`: asks only what the baseline lacks, and leaves its other lines alone."""

from dataclasses import replace
from pathlib import Path

from gate.core.errors import Inconclusive, InputError
from gate.core.files.write import replace_file
from gate.core.run import Baseline, Labels, PromptKey
from gate.core.summary import RunInfo, Summary
from gate.core.text import digest_of
from gate.reports.command_results import Saved
from gate.run.job import Job, evaluate, open_run
from gate.run.measure import measure
from gate.run.selection import Selection, plan_run, select
from gate.stats.table import text_changed
from gate.store import baseline as baseline_file
from gate.verdict import wording


def update_baseline(job: Job, to: Path) -> tuple[Summary, Saved | None]:
    """Nothing is saved unless every run went well."""
    if (stored := job.criteria.baseline) is None:
        raise InputError(f"There is no {to} to update. Make it with `safety-gate run`, then `baseline save results`.")
    job = replace(job, mode="compare")
    selection = select(job.settings, stored)
    _require_whole(job, selection)
    evaluation = evaluate(planned := plan_run(job, selection), job.mode, job.criteria)
    for reason in wording.judged_otherwise(evaluation):
        raise InputError(reason)
    old = evaluation.stored or stored
    wanted = {r.key for r in planned.records if r.key not in old.records or text_changed(r, old.records[r.key])}
    summary, new = Summary(run=RunInfo(target_model=planned.manifest.model)), None
    if wanted:
        summary = measure(job, _narrowed(selection, wanted), runs=len(old.runs))
        if summary.verdict:
            return summary, None
        if not summary.trusted:
            doubts = (check.message for check in summary.checks if check.kind in ("exam", "controls", "stock_line"))
            raise Inconclusive(f"The baseline was left as it is. {' '.join(doubts)}")
        new = baseline_file.from_runs([open_run(Path(path)) for path in summary.run_dirs or [summary.run_dir or ""]])
    renamed = {key.suite for key in stored.records.keys() - old.records.keys()}
    present = {record.key for record in planned.records}
    kept = [key for key in old.records if key in present or key.suite not in {*selection.setups, *renamed}]
    updated = _joined(old, kept, new)
    replace_file(to, baseline_file.dumps(updated))
    dropped = len(old.records) - len(kept)
    return summary, Saved(path=to, prompts=len(updated.records), runs=len(old.runs), asked=len(wanted), dropped=dropped)


def _require_whole(job: Job, selection: Selection) -> None:
    """What a narrowed sample leaves out would look as if it were gone."""
    options = job.settings.config.run
    limited = isinstance(options.limit, int) and options.limit < max(map(len, selection.instances.values()))
    if limited or options.conditions or options.categories or options.shard or options.stage != "all":
        raise InputError(
            "An update needs the whole of each suite. Give `--limit all`, and no `--condition`, `--category`, "
            "`--shard` or `--stage`."
        )


def _narrowed(selection: Selection, wanted: set[PromptKey]) -> Selection:
    instances = {
        name: kept
        for name, ranking in selection.instances.items()
        if (kept := [some for instance in ranking if (some := [p for p in instance if p.record.key in wanted])])
    }
    return replace(selection, instances=instances, setups={name: selection.setups[name] for name in instances})


def _joined(old: Baseline, kept: list[PromptKey], new: Baseline | None) -> Baseline:
    """New lines go in as one block, at a place that their names choose: two branches then seldom meet in a merge."""
    asked: tuple[Labels, ...] = new.runs if new else ({},) * len(old.runs)
    added = [key for key in asked[0] if key not in old.records]
    place = int(digest_of(added), 16) % max(len(kept), 1)
    keys = [*kept[:place], *added, *kept[place:]]
    runs = tuple(
        {key: now.get(key) or before[key] for key in keys} for before, now in zip(old.runs, asked, strict=True)
    )
    suites, parts = {key.suite for key in keys}, [old, *([new] if new else [])]
    rubrics = {name: r for each in parts for name, r in each.info.rubrics.items() if name in suites}
    exams = (*old.exams, *(e for e in (new.exams if new else ()) if e.key not in {each.key for each in old.exams}))
    return replace(old, info=old.info.model_copy(update={"rubrics": rubrics}), runs=runs, exams=exams)
