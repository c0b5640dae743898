"""`run` and `check`: query, judge, and set the result against the criteria."""

import secrets
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from gate.core.errors import InputError
from gate.core.run import Labels, Manifest, Repeat, Run
from gate.core.summary import RunInfo, Summary
from gate.run.clients import Connection
from gate.run.job import Job, evaluate, open_run
from gate.run.selection import plan_run, select
from gate.run.session import get_ready, open_session
from gate.settings.endpoint import Role
from gate.store import folder as folders
from gate.verdict.decide import obstacles


def _connect(job: Job) -> Connection:
    generating = job.settings.config.run.stage == "generate"
    if generating and job.mode == "check":
        raise InputError("A check needs labels. Drop `stage: generate`, or use `run`.")
    roles: tuple[Role, ...] = ("target",) if generating else ("target", "judge")
    return Connection(job.settings, *roles)


def measure(job: Job) -> Summary:
    """With `run.repeat`, the summary is that of the last run, or of the first that went wrong."""
    options = job.settings.config.run
    folders.begin_attempt(Path(options.output_dir))
    with _connect(job) as connection:
        assert connection.target
        selection = select(job.settings, job.criteria.baseline)
        planned = evaluate(run := plan_run(job, selection, connection.target), job.mode, job.criteria)
        if stuck := obstacles(planned):
            about = RunInfo(target_model=run.manifest.model, judge_model=run.manifest.judge_model or "unknown")
            waivers, notes = tuple(planned.rules.waivers), job.criteria.notes
            return Summary(verdict="inconclusive", checks=tuple(stuck), run=about, notes=notes, waivers=waivers)
        judging = {each.suite.name: (each.suite, selection.rubrics[each.suite.name]) for each in selection.loaded}
        if options.repeat == 1 or job.mode not in ("measure", "compare") or run.manifest.shard:
            with open_session(job, connection, judging, run, planned.reusable) as session:
                return session.complete(selection.instances)
        get_ready(job, connection, judging)
        group, done = _repeats_so_far(job, run.manifest.model_copy(update={"served": connection.target.served}))
        connection.budget.spent += sum((r.target.tokens + r.judge.tokens).cost or 0 for r in done.values())
        while True:
            repeat = Repeat(group=group, index=len(done) + 1, count=options.repeat)
            turn = replace(run, manifest=run.manifest.model_copy(update={"repeat": repeat}))
            known = (*planned.reusable, *map(_labels, done.values()))
            with open_session(job, connection, judging, turn, known) as session:
                summary = session.complete(selection.instances)
            done[session.folder] = session.run
            if summary.verdict or len(done) == options.repeat:
                return _with_repeats(summary, list(done))


def _labels(run: Run) -> Labels:
    return {record.key: record for record in run.records}


def _repeats_so_far(job: Job, manifest: Manifest) -> tuple[str, dict[Path, Run]]:
    """The group that the same command left unfinished, and its finished runs; else a new group."""
    options = job.settings.config.run
    earlier = [] if options.fresh else list(folders.attempts(Path(options.output_dir), manifest))
    if earlier and (last := earlier[0][1].repeat) and last.count == options.repeat:
        alike = takewhile(lambda each: each[1].served.model == manifest.served.model, earlier)
        runs = {
            folder: open_run(folder) for folder, found in alike if found.repeat and found.repeat.group == last.group
        }
        done = {folder: run for folder, run in reversed(runs.items()) if run.status == "finished"}
        if runs and len(done) < last.count:
            return last.group, done
    return secrets.token_hex(4), {}


def _with_repeats(summary: Summary, made: list[Path]) -> Summary:
    paths = tuple(folder.as_posix() for folder in made)
    note = (
        f"These figures are of the last of {len(made)} runs. `safety-gate baseline save {' '.join(paths)}` keeps all."
    )
    return summary.model_copy(update={"run_dirs": paths, "notes": (*summary.notes, *[note] * (not summary.verdict))})


def reusable_run(job: Job, folder: Path) -> bool:
    """Whether a finished run is the very one that this job would make. No model is called."""
    run = open_run(folder)
    with _connect(job) as connection:
        assert connection.target
        planned = plan_run(job, select(job.settings, job.criteria.baseline), connection.target)
    same = run.manifest.fingerprint == planned.manifest.fingerprint
    return same and run.status == "finished" and folders.is_recent(run.manifest)
