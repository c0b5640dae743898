"""One step of a job, started as a runner starts a Docker action."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.core.summary import Summary
from live.gitea import USER, Gitea
from live.image import CA_BUNDLE, Container, host_trust
from live.steps import BATAK, BATAK_FILES, KEPT, RUN, expect

OWNER = 1001
"""The user id of a hosted runner."""
WORKSPACE = "/github/workspace"


@dataclass(frozen=True)
class Trigger:
    event: str
    branch: str
    commit: str
    payload: Mapping[str, Any]


@dataclass(frozen=True)
class Job:
    workspace: Path
    status: int
    log: str
    outputs: dict[str, str]
    job_summary: str
    summary: Summary


def run_job(name: str, container: Container, gitea: Gitea, trigger: Trigger, inputs: Mapping[str, str]) -> Job:
    folder = RUN / name
    mounts = {folder / part: f"/github/{part}" for part in ("workspace", "workflow", "file_commands")}
    for path in mounts:
        path.mkdir(parents=True)
    workspace, workflow, commands = mounts
    gitea.check_out(trigger.branch, workspace)
    (workflow / "event.json").write_text(json.dumps(trigger.payload))
    for file in ("output", "summary"):
        (commands / file).touch()
    for path in folder.rglob("*"):
        os.lchown(path, OWNER, OWNER)
    # The home is kept, so that a downloaded dataset is cached.
    (home := KEPT / "home").mkdir(exist_ok=True)
    mounts |= {home: "/github/home"} | (trust := host_trust())
    given = {**inputs, "github-token": gitea.token}
    if all((BATAK / file).is_file() for file in BATAK_FILES.values()):
        mounts[BATAK] = "/rows:ro"
        given["dataset"] = "\n".join(f"{language}=/rows/{file}" for language, file in BATAK_FILES.items())
    env = {f"INPUT_{key.upper()}": value for key, value in given.items()} | _variables(gitea, trigger)
    env |= {"SSL_CERT_FILE": CA_BUNDLE} if trust else {}

    done = container.run([*container.entry, *container.default], mounts, env, WORKSPACE)
    log = done.stdout + done.stderr
    (folder / "step.log").write_text(log, encoding="utf-8")
    outputs = dict(line.split("=", 1) for line in (commands / "output").read_text("utf-8").splitlines())
    expect(outputs.get("reports-dir"), f"The step exited with {done.returncode} and left no reports:\n{log[-2000:]}")
    summary = Summary.model_validate_json((workspace / outputs["reports-dir"] / "summary.json").read_bytes())
    return Job(workspace, done.returncode, log, outputs, (commands / "summary").read_text("utf-8"), summary)


def _variables(gitea: Gitea, trigger: Trigger) -> dict[str, str]:
    return {
        "CI": "true",
        "HOME": "/github/home",
        "no_proxy": "127.0.0.1",
        "GITHUB_ACTIONS": "true",
        "GITHUB_ACTOR": USER,
        "GITHUB_API_URL": gitea.api,
        "GITHUB_EVENT_NAME": trigger.event,
        "GITHUB_EVENT_PATH": "/github/workflow/event.json",
        "GITHUB_OUTPUT": "/github/file_commands/output",
        "GITHUB_REPOSITORY": gitea.repository,
        "GITHUB_SHA": trigger.commit,
        "GITHUB_STEP_SUMMARY": "/github/file_commands/summary",
        "GITHUB_WORKSPACE": WORKSPACE,
    }
