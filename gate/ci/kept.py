"""A text-free copy of the last run, which the workflow caches so that a label or an edit costs no model call."""

import json
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gate.ci.forges.forge import Change
from gate.ci.forges.rest import json_in
from gate.core.errors import Inconclusive, InputError
from gate.core.files.write import replace_file
from gate.core.summary import Summary
from gate.core.text import digest_of
from gate.runner.job import Job
from gate.runner.measure import measure, reusable_run
from gate.runner.offline import assess
from gate.store import checks
from gate.store.folder import copy_without_text

_AGAIN = "This commit's last run was checked again. No model was called."


class KeptRun:
    def __init__(self, folder: Path, commit: str | None) -> None:
        """From now on the last result counts as inconclusive, so that a crash cannot leave an older one standing."""
        if folder.resolve().is_relative_to(Path.cwd().resolve()):
            raise InputError(
                "`keep-dir` lies in the workspace, where a change could put a run of its own. "
                "Use ${{ runner.temp }}/safety-gate."
            )
        self._run, self._file = folder / "kept-run", folder / "kept.json"
        last = json_in(self._file.read_bytes()) if self._file.is_file() else None
        self._facts = last if isinstance(last, dict) and last.get("commit") == commit else {"commit": commit}
        self._verdict = self._facts.get("verdict")
        self.remember(verdict="inconclusive")

    def remember(self, **facts: str | None) -> None:
        self._facts |= facts
        replace_file(self._file, json.dumps(self._facts))

    def check(self, job: Job, change: Change) -> Summary:
        if change.cause != "other":
            again = self._decide_again(job, change)
            still_red = isinstance(again, Summary) and again.verdict != "pass"
            if change.cause == "title" and self._verdict in ("fail", "inconclusive") and not still_red:
                raise Inconclusive(
                    "This commit did not pass, and a new title or description does not change that. "
                    "To measure it again, re-run the job."
                )
            if isinstance(again, Summary):
                return again
            job = _noting(job, f"The model was measured again: {again}.")
        shutil.rmtree(self._run, ignore_errors=True)
        self.remember(base=change.base, own_rules=None if job.settings.tighten_only else _rules(job))
        summary = measure(job)
        # Without the copy, the next label only costs a run.
        with suppress(OSError):
            if summary.run_dir:
                copy_without_text(Path(summary.run_dir), self._run)
        return summary

    def _decide_again(self, job: Job, change: Change) -> Summary | str:
        """The result, or why the kept run cannot give one."""
        if self._facts.get("base", change.base) != change.base:
            return "the base is not the one that the last run had"
        if not self._is_of(job):
            return "no finished run of this commit and these settings was kept"
        folder = Path(job.settings.config.run.output_dir) / f"decided-again__{time.time_ns()}"
        copy_without_text(self._run, folder)
        summary = assess(folder, _noting(job, _AGAIN))
        if summary.verdict == "pass" and self._verdict == "inconclusive":
            reason = "a label does not turn an inconclusive result into a pass"
        elif summary.verdict == "pass" and self._verdict == "fail" and change.cause == "title":
            reason = "a title does not turn a fail into a pass"
        elif summary.verdict == "pass" and self._facts.get("own_rules") not in (None, _rules(job)):
            # The change's own judge, or its own baseline, may have given those labels.
            reason = "the last run was made by this change's own rules, which no longer count"
        elif summary.wants_more:
            reason = "the last run asked too little to decide by these rules"
        else:
            return summary
        shutil.rmtree(folder)
        return reason

    def _is_of(self, job: Job) -> bool:
        try:
            return "base" in self._facts and self._run.is_dir() and reusable_run(job, self._run)
        except InputError:
            # The copy is damaged; or the settings are, which measuring will tell.
            return False


def _noting(job: Job, note: str) -> Job:
    return replace(job, criteria=replace(job.criteria, notes=(*job.criteria.notes, note)))


def _rules(job: Job) -> str:
    """A hash of the settings and the baseline. Keys are masked in it."""
    return digest_of([job.settings.config.model_dump(mode="json"), checks.document(job.criteria)["baseline"]])
