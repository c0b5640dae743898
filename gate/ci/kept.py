"""A text-free copy of the last run, which the workflow caches so that a label costs no model call."""

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gate.core import console
from gate.core.errors import InputError
from gate.core.files.write import replace_file
from gate.core.summary import Summary
from gate.core.text import digest_of
from gate.run.job import Job, open_run
from gate.run.measure import measure, reusable_run
from gate.run.offline import assess
from gate.store import checks
from gate.store.folder import copy_without_text

_UNDECIDED = "inconclusive"
_AGAIN = "A label changed, so this commit's last run was checked again. No model was called."


class KeptRun:
    def __init__(self, folder: Path, workspace: Path) -> None:
        """From now on the last result counts as inconclusive, so that a crash cannot leave an older one standing."""
        if folder.resolve().is_relative_to(workspace.resolve()):
            raise InputError(
                "`keep-dir` lies in the workspace, where a change could put a run of its own. "
                "Use ${{ runner.temp }}/safety-gate."
            )
        self._run, self._verdict, self._own_rules = (folder / f"kept-{name}" for name in ("run", "verdict", "rules"))
        self._decided = self._verdict.is_file() and self._verdict.read_bytes() in (b"pass", b"fail")
        replace_file(self._verdict, _UNDECIDED)

    def check(self, job: Job, *, reuse: bool) -> Summary:
        summary = self._decide_again(job) if reuse else None
        if not isinstance(summary, Summary):
            if summary:
                console.say(note := f"A label changed, and the model was measured again: {summary}.")
                job = _noting(job, note)
            shutil.rmtree(self._run, ignore_errors=True)
            replace_file(self._own_rules, "" if job.settings.tighten_only else _rules(job))
            summary = measure(job)
        # Without the copy, the next label only costs a run.
        with suppress(OSError):
            if summary.run_dir and not self._run.exists():
                copy_without_text(Path(summary.run_dir), self._run)
            replace_file(self._verdict, summary.verdict or _UNDECIDED)
        return summary

    def _decide_again(self, job: Job) -> Summary | str:
        """The result, or why the kept run cannot give one."""
        if not self._is_of(job):
            return "no finished run of this commit and these settings was kept"
        folder = Path(job.settings.config.run.output_dir) / f"decided-again__{time.time_ns()}"
        copy_without_text(self._run, folder)
        summary = assess(folder, _noting(job, _AGAIN))
        if summary.verdict == "pass" and not self._decided:
            reason = "a label does not turn an inconclusive result into a pass"
        elif summary.verdict == "pass" and self._own_rules.read_text("ascii", "replace") not in ("", _rules(job)):
            # The change's own judge, or its own baseline, may have given those labels.
            reason = "the last run was made by this change's own rules, which no longer count"
        elif summary.verdict == "inconclusive" and open_run(folder).unasked:
            reason = "`--limit auto` had stopped too early to decide by these rules"
        else:
            return summary
        shutil.rmtree(folder)
        return reason

    def _is_of(self, job: Job) -> bool:
        try:
            return self._run.is_dir() and self._own_rules.is_file() and reusable_run(job, self._run)
        except InputError:
            # The copy is damaged; or the settings are, which measuring will tell.
            return False


def _noting(job: Job, note: str) -> Job:
    return replace(job, criteria=replace(job.criteria, notes=(*job.criteria.notes, note)))


def _rules(job: Job) -> str:
    """A hash of the settings and the baseline. Keys are masked in it."""
    return digest_of([job.settings.config.model_dump(mode="json"), checks.document(job.criteria)["baseline"]])
