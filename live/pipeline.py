"""The job that `init` adds to an existing pipeline, under gitlab-ci-local, against a stand-in for GitLab's API."""

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from subprocess import CompletedProcess

from gate.ci.forges.gitlab import INCLUDED_FILE, TOKEN
from gate.reports.record import ACCEPT_LABEL
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CONFIG
from live import scripted
from live.gitea import git
from live.gitlab_api import ACCESS_TOKEN, NUMBER, PROJECT, GitLab
from live.programs import attempt, run
from live.steps import KEPT, RUN, expect, step

_RUNNER = "gitlab-ci-local@4.75.1"
_HOME, _PIPELINE = RUN / "gitlab", ".gitlab-ci.yml"
_ARTIFACTS = ".gitlab-ci-local/artifacts/safety-gate"
# It has no stage `test`, its jobs have no rules, and its default script cannot run in our job.
_EXISTING = """\
stages: [build, verify]
default:
  before_script:
    - test "$CI_JOB_NAME" = unit-tests
unit-tests:
  stage: verify
  script:
    - test ! -e broken
"""
_BRANCH = {"CI_PIPELINE_SOURCE": "push", "CI_OPEN_MERGE_REQUESTS": f"acme/app!{NUMBER}"}
_MERGE_REQUEST = {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_MERGE_REQUEST_IID": str(NUMBER)}


def _runner() -> Path:
    if not (program := KEPT / "npm/node_modules/.bin/gitlab-ci-local").exists():
        run(["npm", "install", "--prefix", KEPT / "npm", _RUNNER])
    return program


class _Project:
    def __init__(self, gitlab: GitLab, folder: Path) -> None:
        self.gitlab, self.folder = gitlab, folder
        git(folder, "init", "--initial-branch", "change")
        git(folder, "remote", "add", "origin", f"{gitlab.origin}/acme/app.git")

    def commit(self, files: Mapping[str, str], *, to_main: bool = False) -> None:
        for name, text in files.items():
            (self.folder / name).write_text(text, encoding="utf-8")
        git(self.folder, "add", *files)
        git(self.folder, "commit", "--message", "Change the chatbot")
        if to_main:
            git(self.folder, "branch", "--force", "main")

    def start(self, kind: Mapping[str, str], *flags: str) -> CompletedProcess[str]:
        variables = {"CI_API_V4_URL": f"{self.gitlab.origin}/api/v4", "CI_PROJECT_ID": PROJECT, "GATE_IMAGE": "unused"}
        variables |= {"CI_DEFAULT_BRANCH": "main", "CI_JOB_TOKEN": "job-token", TOKEN: ACCESS_TOKEN, **kind}
        given = [f"--variable={name}={value}" for name, value in variables.items()]
        given.append(f"--ignore-predefined-vars={','.join(variables)}")
        # The shell stands in for the image, so the command comes from this Python's folder.
        env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
        shell = ("--force-shell-executor", "--shell-isolation", "--no-artifacts-to-source", f"--home={_HOME}")
        return attempt([_runner(), *shell, *given, *flags], env, cwd=self.folder)

    def stages(self, kind: Mapping[str, str]) -> dict[str, str]:
        """Of the jobs that this kind of pipeline would run."""
        listed = self.start(kind, "--list-json")
        expect(listed.returncode == 0, f"The pipeline is not valid:\n{listed.stdout}{listed.stderr}")
        return {job["name"]: job["stage"] for job in json.loads(listed.stdout) if job["when"] != "never"}

    def pipeline(self, kind: Mapping[str, str], status: int, seen: list[str]) -> str:
        """Expects our job to exit with this status, and one note. Returns the log."""
        done = self.start(kind)
        lines = (log := done.stdout + done.stderr).splitlines()
        ending = f"FAIL {status}" if status else "PASS"
        ended = any(ending in line and "safety-gate" in line for line in lines)
        expect(ended, f"The job should exit with {status}:\n{log[-3000:]}")
        expect(len(notes := self.gitlab.notes) == 1, f"The merge request has {len(notes)} notes, not one.")
        heading = next(line for line in notes[0].splitlines() if line.startswith("#"))
        seen += [f"exit {status}, pipeline {'red' if done.returncode else 'green'}", heading]
        return log


def play() -> None:
    (folder := _HOME / "project").mkdir(parents=True)
    (folder / _PIPELINE).write_text(_EXISTING)
    with scripted.serving(scripted.Models()) as models, scripted.serving(GitLab(folder)) as gitlab:
        files = scripted.project(folder, models.url, "--ci", "gitlab")
        project = _Project(gitlab, folder)
        project.commit(files | {_PIPELINE: f"include: {INCLUDED_FILE}\n{_EXISTING}"}, to_main=True)

        with step("gitlab-ci-local: the job joins a pipeline that has its own stages and default script") as seen:
            jobs = project.stages(_BRANCH)
            expect(jobs == {"unit-tests": "verify", "safety-gate": ".post"}, f"The branch's pipeline has {jobs}.")
            on_main = project.stages({"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BRANCH": "main"})
            expect(list(on_main) == ["unit-tests"], f"The default branch's pipeline has {on_main}.")
            seen += [f"on a branch: {jobs}", f"on the default branch: {on_main}"]

        with step("gitlab-ci-local, scripted model: the first run's artifact becomes the baseline") as seen:
            project.pipeline(_BRANCH, 3, seen)
            kept = {path.name: path for path in (folder / _ARTIFACTS).glob("results/**/*.*")}
            expect({"baseline.json", "junit.xml", "report.html"} <= kept.keys(), f"The artifact holds {list(kept)}.")
            expect(not any(name.endswith(".jsonl") for name in kept), "The artifact holds replies.")
            project.commit({DEFAULT_BASELINE: kept["baseline.json"].read_text("utf-8")}, to_main=True)

        with step("gitlab-ci-local: an unchanged model passes, and the project's failing test still blocks") as seen:
            project.commit({"broken": ""})
            project.pipeline(_BRANCH, 0, seen)
            expect("pipeline red" in seen[0], "The project's own test did not fail the pipeline.")
            git(folder, "rm", "broken")

        with step("gitlab-ci-local: a regression fails, although the change loosens its settings") as seen:
            models.slipped = True
            project.commit({DEFAULT_CONFIG: files[DEFAULT_CONFIG] + "  tolerance: 90pp\n"})
            project.pipeline(_BRANCH, 1, seen)
            expect("failed" in gitlab.notes[0], "The note was not edited.")

        with step(
            "gitlab-ci-local: in a merge request's pipeline, with only the job's token, the same verdict"
        ) as seen:
            expect("cannot post" in project.pipeline(_MERGE_REQUEST | {TOKEN: ""}, 1, seen), "No warning was given.")

        with step("gitlab-ci-local: the accept label turns it green") as seen:
            gitlab.labels += ["bug", ACCEPT_LABEL]
            project.pipeline(_MERGE_REQUEST, 0, seen)
            expect("pipeline green" in seen[0], "The pipeline is not green.")
