"""`run` and `check`: query, judge, and set the result against the criteria."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from gate.core.errors import InputError
from gate.core.run import Manifest, Repeat, Run
from gate.core.summary import RunInfo, Summary
from gate.runner.baselines import unfit_for_baseline
from gate.runner.clients import Connection
from gate.runner.job import Job, evaluate, open_run
from gate.runner.selection import Selection, plan_run, select
from gate.runner.session import get_ready, open_session
from gate.store import folder as folders
from gate.suites.declare import BUILT_IN
from gate.verdict import wording
from gate.verdict.assess import Assessment
from gate.verdict.decide import decide, obstacles


@contextmanager
def _planned(job: Job, selection: Selection | None = None) -> Iterator[tuple[Connection, Selection, Run]]:
    config = job.settings.config
    if (generating := config.run.stage == "generate") and job.mode == "check":
        raise InputError("A check needs labels. Drop `stage: generate`, or use `run`.")
    with Connection(job.settings, "target") as connection:
        target = connection.target
        assert target
        # A mistake in the settings is told before anything is downloaded.
        if not generating and any(name.lower() in BUILT_IN for name in config.run.suites):
            connection.connect("judge")
        selection = selection or select(job.settings, job.criteria.baseline)
        if not generating and selection.needs_judge:
            connection.connect("judge")
        connection.redactor.add(secret for each in selection.loaded for secret in each.secrets)
        target.check_prompts(list(selection.materials.prompts.values()))
        yield connection, selection, plan_run(job, selection, target.chat.endpoint)


def measure(job: Job, selection: Selection | None = None, runs: int | None = None) -> Summary:
    """Of several `runs` (by default `run.repeat`), the summary is that of the last, or the first that went wrong."""
    options = job.settings.config.run
    folders.begin_attempt(Path(options.output_dir))
    with _planned(job, selection) as (connection, selection, run):
        planned, materials, runs = evaluate(run, job.mode, job.criteria), selection.materials, runs or options.repeat
        if stuck := wording.checks(obstacles(planned)):
            about = RunInfo(target_model=run.manifest.model, judge_model=run.manifest.judge_model or "unknown")
            waivers, notes = tuple(planned.rules.waivers), job.criteria.notes
            return Summary(verdict="inconclusive", checks=stuck, run=about, notes=notes, waivers=waivers)
        if runs == 1 or job.mode not in ("measure", "compare") or run.manifest.shard:
            with open_session(job, connection, materials, run) as session:
                return session.complete()
        get_ready(job, connection, materials)
        assert connection.target
        served = run.manifest.model_copy(update={"served": connection.target.chat.served})
        group, done = _repeats_so_far(job, served, runs)
        connection.budget.spent += sum((r.target.tokens + r.judge.tokens).cost or 0 for r in done.values())
        while True:
            repeat = Repeat(group=group, index=len(done) + 1, count=runs)
            turn = replace(run, manifest=run.manifest.model_copy(update={"repeat": repeat}))
            known = [{record.key: record for record in each.records} for each in done.values()]
            with open_session(job, connection, materials, turn, known) as session:
                summary = session.complete(list(done))
            done[session.folder] = session.run
            if summary.verdict or len(done) == runs:
                return summary


def _repeats_so_far(job: Job, manifest: Manifest, count: int) -> tuple[str, dict[Path, Run]]:
    """The group that the same command left unfinished, and its finished runs; else a new group."""
    options = job.settings.config.run
    earlier = [] if options.fresh else list(folders.attempts(Path(options.output_dir), manifest))
    if earlier and (last := earlier[0][1].repeat) and last.count == count:
        alike = takewhile(lambda each: each[1].served.model == manifest.served.model, earlier)
        runs = {
            folder: open_run(folder) for folder, found in alike if found.repeat and found.repeat.group == last.group
        }
        done = {folder: run for folder, run in reversed(runs.items()) if run.status == "finished" and _is_fit(run, job)}
        if runs and len(done) < count and all(run.status != "finished" or f in done for f, run in runs.items()):
            return last.group, done
    return secrets.token_hex(4), {}


def _is_fit(run: Run, job: Job) -> bool:
    return not unfit_for_baseline(decide(Assessment(evaluate(run, "measure", job.criteria))), run.status)


def reusable_run(job: Job, folder: Path) -> bool:
    """Whether a finished run is the very one that this job would make. No model is called."""
    run = open_run(folder)
    with _planned(job) as (_, _, planned):
        same = run.manifest.fingerprint == planned.manifest.fingerprint
    return same and run.status == "finished" and folders.is_recent(run.manifest)
