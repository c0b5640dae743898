"""A run's folder -> its summary, and every file derived from it."""

from dataclasses import replace
from pathlib import Path

from gate.core import assets
from gate.core.files.write import replace_file
from gate.core.summary import PastCheck, Summary
from gate.reports import junit, markdown, tables, view
from gate.runner.baselines import make_baseline, unfit_for_baseline
from gate.runner.job import Job, evaluate, open_run
from gate.store import baseline as baseline_file
from gate.store import checks, evidence
from gate.store.read import RESPONSES
from gate.verdict.assess import Assessment
from gate.verdict.decide import Decision, decide
from gate.verdict.summary import Circumstances, summary_of

SUMMARY, MARKDOWN, HTML, BASELINE, JUNIT = ("summary.json", "summary.md", "report.html", "baseline.json", "junit.xml")
PUBLISHABLE = (SUMMARY, MARKDOWN, HTML, BASELINE, JUNIT, evidence.FILE)
"""The files in which no prompt, reply or reasoning can be read."""


def preload_reports() -> None:
    """Compiling the page takes a tenth of a second, which a run can spend while it waits for its probes."""
    from gate.reports import page

    page.template()


def conclude(folder: Path, job: Job, page: Path | None = None) -> Summary:
    """For a run that no command is working on. `page` is where the HTML goes, if not into the folder."""
    return publish(folder, _decided(folder, job), job, Circumstances(), page)


def summarise_folder(folder: Path, job: Job) -> Summary:
    """The same result, with nothing written."""
    return summary_of(_decided(folder, job), assets.cohort(), _in_folder(folder, job, Circumstances()))


def _decided(folder: Path, job: Job) -> Decision:
    return decide(Assessment(evaluate(open_run(folder), job.mode, job.criteria)))


def _in_folder(folder: Path, job: Job, about: Circumstances) -> Circumstances:
    kept = (folder / evidence.FILE).is_file() or (bool(job.settings.config.run.evidence) and _has_text(folder))
    return replace(about, run_dir=folder.as_posix(), run_id=folder.resolve().name, evidence=kept)


def publish(folder: Path, decision: Decision, job: Job, about: Circumstances, page: Path | None = None) -> Summary:
    """Writes the reports. One that is not written anew is removed, so that none tells of an older verdict."""
    checked, options, evaluation = job.mode == "check", job.settings.config.run, decision.evaluation
    notes = () if decision.verdict == "fail" else _overturned(checks.log(folder))
    summary = summary_of(decision, assets.cohort(), replace(_in_folder(folder, job, about), notes=notes))
    if checked:
        gaps = {key for suite in summary.suites.values() for key, info in suite.about.items() if info.gap}
        # A baseline's old keys may spell out requests, so it is kept under this run's.
        used = replace(evaluation.criteria, baseline=evaluation.stored)
        checks.save(folder, used, summary.verdict, view.headline(summary)[1], gaps)
    # The log of checks quotes this one's headline, so it joins the summary last.
    log = checks.log(folder)
    summary = summary.model_copy(update={"this_check": log.pop() if checked else None, "earlier_checks": tuple(log)})
    files = {SUMMARY: summary.to_json() + "\n", MARKDOWN: markdown.render(summary), **tables.render(evaluation.run)}
    files |= {JUNIT: junit.render(summary)} if checked else {}
    if not unfit_for_baseline(decision, about.status or evaluation.run.status):
        files[BASELINE] = baseline_file.dumps(make_baseline([evaluation.as_judged], job.criteria))
    for name in {JUNIT, BASELINE, *([] if page or options.html else [HTML])} - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        replace_file(folder / name, content, derived=True)
    if page or options.html:
        from gate.reports.page import render  # Jinja is slow to import, and only the page needs it.

        replace_file(page or folder / HTML, render(summary), derived=True)
    return summary


def _overturned(earlier: list[PastCheck]) -> tuple[str, ...]:
    failed = [check for check in earlier if check.verdict == "fail"][-1:]
    return tuple(f"An earlier check of this run failed{f' ({each.reason})' if each.reason else ''}." for each in failed)


def _has_text(folder: Path) -> bool:
    """Not so for a copy that was made without it."""
    if not (folder / RESPONSES).is_file():
        return False
    with (folder / RESPONSES).open("rb") as file:
        first = file.readline()
    return not first or b'"response_text"' in first


def keep_evidence(folder: Path, job: Job) -> None:
    if (keys := job.settings.config.run.evidence) and (_has_text(folder) or not (folder / RESPONSES).exists()):
        evidence.write(folder, keys)
