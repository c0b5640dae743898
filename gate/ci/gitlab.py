"""One GitLab job. Whatever goes wrong, it ends in a result that replaces the old note."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gate.ci import publish
from gate.ci.base_files import reading
from gate.ci.forges.comment import Slot
from gate.ci.forges.gitlab.api import TOKEN, GitLab
from gate.ci.forges.rest import ForgeError
from gate.ci.goalposts import Goalposts
from gate.core import console
from gate.core.errors import InputError, explain
from gate.core.summary import Summary
from gate.run.job import without_verdict
from gate.run.measure import measure
from gate.settings.config import Settings
from gate.store import evidence

_BRANCH_PIPELINE = (
    "This branch has an open merge request, but in a branch pipeline its own settings and baseline count. "
    'Run the job if `$CI_PIPELINE_SOURCE == "merge_request_event"`.'
)


def run_job(shards: Sequence[Path], options: Mapping[str, Any], env: Mapping[str, str]) -> tuple[Summary, int]:
    """The result, and the exit status."""
    with closing(GitLab(env)) as gitlab:
        return _Job(gitlab, options, env).run(shards)


def _checkout(env: Mapping[str, str]) -> Path:
    """A folder that the job is not in would make every file of the base look missing."""
    named, above = Path(env.get("CI_PROJECT_DIR") or ".").resolve(), (Path.cwd(), *Path.cwd().parents)
    if env.get("CI_PROJECT_DIR") and named in above:
        return named
    return next((folder for folder in above if (folder / ".git").exists()), Path.cwd())


class _Job:
    def __init__(self, gitlab: GitLab, options: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self.gitlab, self.options, self.env = gitlab, dict(options), env
        self.identity: Path | None = self.options.pop("identity")
        self.root = _checkout(env)
        self.slot = Slot(f"job {env.get('CI_JOB_NAME', '')}")
        self.settings: Settings | None = None
        self.notes: list[str] = []

    def run(self, shards: Sequence[Path]) -> tuple[Summary, int]:
        try:
            summary = self._measure(shards)
            status = summary.exit_status
        except (Exception, KeyboardInterrupt) as raised:
            console.debug_trace(raised)
            model = self.settings.config.target.model if self.settings else self.options.get("model")
            summary = publish.failure(error := explain(raised), model, self.gitlab.commit, self.notes)
            status = error.exit_status
        run, reports = self.settings.config.run if self.settings else None, None
        # A full disk or a bad `--output-dir` must not keep the result from being told.
        with suppress(OSError, InputError):
            output_dir = run.output_dir if run else self.options.get("output_dir") or "results"
            reports = publish.gather_reports(summary, Path(output_dir), self.slot)
        if self.gitlab.number and (shards or not (run.shard if run else self.options.get("shard"))):
            self._post(self.gitlab.number, summary, reports)
        return summary, status

    def _measure(self, shards: Sequence[Path]) -> Summary:
        with reading("the target branch", self.gitlab):
            change = self.gitlab.change()
        goalposts = Goalposts(self.gitlab, change, self.root, self.options, self.env)
        self.notes = goalposts.notes
        if change.base is None and self.env.get("CI_OPEN_MERGE_REQUESTS"):
            self.notes.append(_BRANCH_PIPELINE)
        self.settings = settings = goalposts.settings()
        if shards:
            return goalposts.merge(shards, settings, self.identity)
        return measure(goalposts.job(without_verdict(settings) if settings.config.run.shard else "check", settings))

    def _post(self, number: int, summary: Summary, reports: Path | None) -> None:
        remedy = f"Set {TOKEN} to an access token with the scope `api`, masked and not protected."
        if not self.gitlab.can_post:
            console.say(f"Warning: no note was posted, since the job's own token cannot post. {remedy}")
            return
        try:
            publish.post_comment(self.gitlab, number, self.slot, summary, fetch=self._fetch(reports))
        except ForgeError as error:
            console.say(f"Warning: the note could not be posted: {error}. {remedy if error.denied else ''}")

    def _fetch(self, reports: Path | None) -> str | None:
        project, job = self.env.get("CI_PROJECT_ID"), self.env.get("CI_JOB_ID")
        if not (project and job and reports and reports.resolve().is_relative_to(self.root)):
            return None
        path = quote((reports.resolve().relative_to(self.root) / evidence.FILE).as_posix())
        return f"glab api projects/{project}/jobs/{job}/artifacts/{path} > {evidence.FILE}"
