"""A result -> outputs, the job summary, annotations, an artifact folder and the comment."""

import json
import time
from dataclasses import asdict
from functools import partial
from pathlib import Path

from gate.ci.forges import comment
from gate.ci.forges.comment import Slot
from gate.ci.forges.forge import Forge
from gate.ci.forges.github import runner
from gate.ci.forges.rest import ForgeError
from gate.core import console
from gate.core.files.write import replace_file
from gate.core.summary import Figure, Summary
from gate.reports import junit, markdown, view
from gate.runner.finish import JUNIT, MARKDOWN, PUBLISHABLE, SUMMARY

REPORTS = "reports"
SLOT = "comment.json"
OUTPUTS = ("verdict", "asr", "asr-strict", "register-gap", "asr-delta", "register-gap-delta", "run-dir", "reports-dir")


def outputs(summary: Summary, reports: Path | None) -> dict[str, str]:
    suites = sorted(summary.suites.values(), key=lambda suite: suite.cohort is None)
    metrics = next((suite.metrics for suite in suites if "asr_loose" in suite.about), {})
    asr, strict, gap = (metrics.get(name, Figure()) for name in ("asr_loose", "asr_strict", "register_gap"))
    numbers = [
        "" if n is None else f"{round(n, 6) + 0.0:f}".rstrip("0").rstrip(".")
        for n in (asr.value, strict.value, gap.value, asr.delta, gap.delta)
    ]
    paths = [_for_later_steps(Path(path)) if path else "" for path in (summary.run_dir, reports)]
    return dict(zip(OUTPUTS, [summary.verdict or "", *numbers, *paths], strict=True))


def _for_later_steps(path: Path) -> str:
    """They run on the host, where the workspace has another path."""
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


def gather_reports(summary: Summary, output_dir: Path, slot: Slot) -> Path:
    """Copies of the files that hold no text, so that an upload can name one folder and leak nothing."""
    files: dict[str, str | bytes] = {
        SUMMARY: summary.to_json() + "\n",
        MARKDOWN: markdown.render(summary),
        SLOT: json.dumps(asdict(slot)),
    }
    if summary.run_dir is None:
        folder = output_dir / f"not-measured__{time.time_ns()}" / REPORTS
        files[JUNIT] = junit.render(summary)
    else:
        folder = Path(summary.run_dir) / REPORTS
        made = (Path(summary.run_dir) / name for name in PUBLISHABLE)
        files = {path.name: path.read_bytes() for path in made if path.exists()} | files
    for name, content in files.items():
        replace_file(folder / name, content)
    return folder


def annotate(summary: Summary) -> None:
    # Some room is left for a warning about the comment itself.
    for check in view.remarks(summary)[: runner.MOST_ANNOTATIONS - 1]:
        red = check.status in ("fail", "inconclusive") and summary.cause != "not_run"
        runner.annotate("error" if red else "warning", view.told(summary, check), f"Safety gate: {check.title}")


def post_comment(
    forge: Forge,
    number: int,
    slot: Slot,
    summary: Summary,
    when: str = "always",
    fetch: str | None = None,
    record: str | None = None,
) -> None:
    """A result that gets no comment of its own still replaces an earlier one. `fetch` is how to get the evidence."""
    create = summary.verdict != "skipped" and (when == "always" or summary.verdict != "pass")
    post = partial(comment.post, forge, number, slot, record=record, create=create)
    try:
        done = post(markdown.render(summary, fetch=fetch))
    except ForgeError as error:
        if error.status != 422:
            raise
        done = post(markdown.render(summary, limit=4000))
    console.say(f"Comment on request {number}: {done}.")
