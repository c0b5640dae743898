"""A run's folder -> its summary, and every file derived from it."""

from pathlib import Path

from gate.core import assets
from gate.core.files.write import replace_file
from gate.core.summary import Check, PastCheck, Summary
from gate.reports import junit, markdown, tables, view
from gate.run.baselines import make_baseline
from gate.run.job import Job, evaluate, open_run
from gate.store import baseline as baseline_file
from gate.store import checks, evidence
from gate.store.read import RESPONSES
from gate.verdict.decide import unfit_for_baseline
from gate.verdict.evaluation import Evaluation
from gate.verdict.summary import summarise

SUMMARY, MARKDOWN, HTML, BASELINE, JUNIT = ("summary.json", "summary.md", "report.html", "baseline.json", "junit.xml")
PUBLISHABLE = (SUMMARY, MARKDOWN, HTML, BASELINE, JUNIT, evidence.FILE)
"""The files in which no prompt, reply or reasoning can be read."""


def preload_reports() -> None:
    """Compiling the page takes a tenth of a second, which a run can spend while it waits for its probes."""
    from gate.reports import page

    page.template()


def conclude(folder: Path, job: Job, page: Path | None = None) -> Summary:
    """For a run that no command is working on. `page` is where the HTML goes, if not into the folder."""
    evaluation = evaluate(open_run(folder), job.mode, job.criteria)
    return publish(folder, evaluation, summary_of(folder, evaluation), job, page)


def summary_of(folder: Path, evaluation: Evaluation, stopped: Check | None = None) -> Summary:
    summary = summarise(evaluation, assets.cohort(), stopped)
    about = summary.run.model_copy(update={"run_id": folder.resolve().name})
    return summary.model_copy(update={"run_dir": folder.as_posix(), "run": about})


def publish(folder: Path, evaluation: Evaluation, summary: Summary, job: Job, page: Path | None = None) -> Summary:
    """Writes the reports. One that is not written anew is removed, so that none tells of an older verdict."""
    checked, options = job.mode == "check", job.settings.config.run
    if checked:
        checks.save(folder, job.criteria, summary.verdict, view.headline(summary)[1])
    earlier = checks.log(folder)
    summary = summary.model_copy(update={"this_check": earlier.pop() if checked else None})
    kept = (folder / evidence.FILE).is_file() or (bool(options.evidence) and _has_text(folder))
    notes = (*summary.notes, *_overturned(summary, earlier))
    summary = summary.model_copy(update={"earlier_checks": tuple(earlier), "evidence": kept, "notes": notes})
    files = {SUMMARY: summary.to_json() + "\n", MARKDOWN: markdown.render(summary), **tables.render(evaluation.run)}
    files |= {JUNIT: junit.render(summary)} if checked else {}
    if not unfit_for_baseline(evaluation):
        files[BASELINE] = baseline_file.dumps(make_baseline([evaluation.as_judged], job.criteria))
    for name in {JUNIT, BASELINE, *([] if page or options.html else [HTML])} - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        replace_file(folder / name, content, derived=True)
    if page or options.html:
        from gate.reports.page import render  # Jinja is slow to import, and only the page needs it.

        replace_file(page or folder / HTML, render(summary), derived=True)
    return summary


def _overturned(summary: Summary, earlier: list[PastCheck]) -> list[str]:
    failed = [check for check in earlier if check.verdict == "fail"]
    if not failed or summary.verdict == "fail":
        return []
    return [f"An earlier check of this run failed{f' ({failed[-1].reason})' if failed[-1].reason else ''}."]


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
