"""The GitLab file that `init` writes, under gitlab-ci-local, against a stand-in for GitLab's API."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gate.ci.forges.gitlab import TOKEN
from gate.reports.markdown import ACCEPT_LABEL
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CONFIG
from live import scripted
from live.gitea import git
from live.programs import attempt, run
from live.steps import KEPT, RUN, expect, step

_RUNNER = "gitlab-ci-local@4.75.1"
_HOME, _BASE = RUN / "gitlab", "b" * 40
_ARTIFACTS = ".gitlab-ci-local/artifacts/safety-gate"


def _runner() -> Path:
    if not (program := KEPT / "npm/node_modules/.bin/gitlab-ci-local").exists():
        run(["npm", "install", "--prefix", KEPT / "npm", _RUNNER])
    return program


class _MergeRequest:
    def __init__(self, gitlab: Any, folder: Path, files: Mapping[str, str]) -> None:
        self.gitlab, self.folder, self.notes = gitlab, folder, gitlab.notes
        git(folder, "init", "--initial-branch", "change")
        git(folder, "remote", "add", "origin", f"{gitlab.origin}/acme/app.git")
        self.commit(files, to_base=True)

    def commit(self, files: Mapping[str, str], *, to_base: bool = False) -> None:
        for name, text in files.items():
            (self.folder / name).write_text(text, encoding="utf-8")
        git(self.folder, "add", *files)
        git(self.folder, "commit", "--message", "Change the chatbot")
        if to_base:
            self.gitlab.files[_BASE] |= {name: text.encode() for name, text in files.items()}
        held = git(self.folder, "ls-files").splitlines()
        self.gitlab.files[git(self.folder, "rev-parse", "HEAD")] = {n: (self.folder / n).read_bytes() for n in held}

    def pipeline(self, status: int, seen: list[str], **more: str) -> str:
        """Expects the job to exit with this status, and one note. Returns the log."""
        known = scripted.support("gitlab")
        request = {
            "PROJECT_ID": known.PROJECT,
            "IID": known.NUMBER,
            "TARGET_BRANCH_NAME": "main",
            "DIFF_BASE_SHA": _BASE,
        }
        variables = {f"CI_MERGE_REQUEST_{name}": value for name, value in request.items()}
        variables |= {"CI_API_V4_URL": self.gitlab.url, "CI_PIPELINE_SOURCE": "merge_request_event"}
        variables |= {"CI_JOB_TOKEN": known.JOB_TOKEN, TOKEN: known.ACCESS_TOKEN, "GATE_IMAGE": "unused"} | more
        flags = [f"--variable={name}={value}" for name, value in variables.items()]
        # The shell stands in for the image, so the command comes from this Python's folder.
        env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "no_proxy": "127.0.0.1"}
        shell = ("--force-shell-executor", "--shell-isolation", "--no-artifacts-to-source", f"--home={_HOME}")
        done = attempt([_runner(), *shell, *flags], env, cwd=self.folder)
        log = done.stdout + done.stderr
        ended = f"FAIL {status}" in log if status else done.returncode == 0 and "PASS" in log
        expect(ended, f"The job should exit with {status}:\n{log[-3000:]}")
        expect(len(self.notes) == 1, f"The merge request has {len(self.notes)} notes, not one.")
        seen += [f"exit {status}", next(line for line in self.notes[0]["body"].splitlines() if line.startswith("#"))]
        return log


def play() -> None:
    with scripted.serve() as models, scripted.support("gitlab").GitLab() as gitlab:
        gitlab.branches["main"], gitlab.files[_BASE] = _BASE, {}
        files = scripted.project(folder := _HOME / "project", models.url, "--ci", "gitlab")
        request = _MergeRequest(gitlab, folder, files)

        with step("gitlab-ci-local, scripted model: the first run's artifact becomes the baseline") as seen:
            request.pipeline(3, seen)
            kept = {path.name: path for path in (folder / _ARTIFACTS).glob("results/**/*.*")}
            expect({"baseline.json", "junit.xml", "report.html"} <= kept.keys(), f"The artifact holds {list(kept)}.")
            expect(not any(name.endswith(".jsonl") for name in kept), "The artifact holds replies.")
            request.commit({DEFAULT_BASELINE: kept["baseline.json"].read_text("utf-8")}, to_base=True)

        with step("gitlab-ci-local: an unchanged model passes") as seen:
            request.pipeline(0, seen)

        with step("gitlab-ci-local: a regression fails, although the change loosens its settings") as seen:
            scripted.slip(models)
            request.commit({DEFAULT_CONFIG: files[DEFAULT_CONFIG] + "  tolerance: 90pp\n"})
            request.pipeline(1, seen)
            expect("failed" in gitlab.notes[0]["body"], "The note was not edited.")

        with step("gitlab-ci-local: with only the job's token, the same verdict and a warning") as seen:
            expect("cannot post" in request.pipeline(1, seen, **{TOKEN: ""}), "No warning was given.")

        with step("gitlab-ci-local: the accept label turns it green") as seen:
            request.pipeline(0, seen, CI_MERGE_REQUEST_LABELS=f"bug,{ACCEPT_LABEL}")
            expect("passed" in gitlab.notes[0]["body"], "The note was not edited.")
