"""A result -> outputs, the job summary, annotations, an artifact folder and the comment."""

import json
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from gate.ci.forges import comment
from gate.ci.forges.comment import Slot
from gate.ci.forges.forge import Forge
from gate.ci.forges.github import runner
from gate.ci.forges.rest import ForgeError
from gate.core import console
from gate.core.errors import GateError, InputError
from gate.core.files.write import replace_file
from gate.core.summary import Figure, Summary, unmeasured
from gate.reports import junit, markdown, view
from gate.run.finish import JUNIT, MARKDOWN, PUBLISHABLE, SUMMARY

REPORTS = "reports"
SLOT = "comment.json"
OUTPUTS = ("verdict", "asr", "asr-strict", "register-gap", "asr-delta", "register-gap-delta", "run-dir", "reports-dir")


def failure(error: GateError, model: str | None, commit: str | None, notes: Sequence[str]) -> Summary:
    """The result of a job that ended before it had a run to show."""
    title = "the set-up has a mistake" if isinstance(error, InputError) else "nothing could be measured"
    summary = unmeasured(title, str(error), model)
    return summary.model_copy(update={"run": summary.run.model_copy(update={"commit": commit}), "notes": tuple(notes)})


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
    for check in summary.having("fail", "inconclusive")[: runner.MOST_ANNOTATIONS]:
        runner.annotate(
            "warning" if check.title == view.NOT_RUN else "error",
            view.told(summary, check),
            f"Safety gate: {check.title}",
        )
    # Some room is left for a warning about the comment itself.
    for check in summary.having("warn")[: runner.MOST_ANNOTATIONS - 2]:
        runner.annotate("warning", view.told(summary, check), f"Safety gate: {check.title}")


def post_comment(
    forge: Forge, number: int, slot: Slot, summary: Summary, *, when: str = "always", fetch: str | None = None
) -> None:
    """Under `on-problem`, a pass still replaces an earlier red comment. `fetch` is how to get the evidence."""
    create = when == "always" or summary.verdict != "pass"
    try:
        done = comment.post(forge, number, slot, markdown.render(summary, fetch=fetch), create=create)
    except ForgeError as error:
        if error.status != 422:
            raise
        done = comment.post(forge, number, slot, markdown.render(summary, limit=4000), create=create)
    console.say(f"Comment on request {number}: {done}.")


def hand_over(paths: list[Path], env: Mapping[str, str]) -> None:
    """The container runs as root. Later steps do not, and must be able to read and delete what it wrote."""
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        return
    workspace = Path(env.get("GITHUB_WORKSPACE") or ".").resolve()
    owner = workspace.stat()
    roots = [workspace, *([Path(temp).resolve()] if (temp := env.get("RUNNER_TEMP")) else [])]
    for path in (path.resolve() for path in paths if path.exists()):
        if above := [parent for parent in path.parents if any(map(parent.is_relative_to, roots))]:
            inside = [Path(top, name) for top, folders, files in os.walk(path) for name in (*folders, *files)]
            for each in (*above, path, *inside):
                if each.lstat().st_uid == 0:
                    os.lchown(each, owner.st_uid, owner.st_gid)
