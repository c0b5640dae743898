"""A workflow under act, on this machine and without Docker."""

import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from gate.ci.forges.github.api import ARTIFACT
from gate.core.summary import Summary
from live.gitea import USER, Gitea
from live.programs import attempt
from live.steps import ROOT, RUN, expect

HOME = RUN / "act"
WORKFLOW = ".github/workflows/safety-gate.yml"
_SOURCES = ("host", "gate", "rubric", "cohort", "requirements.lock", "rubric.lock")
_ON_HOST = ("-P", "ubuntu-latest=-self-hosted", "--container-daemon-socket", "-", "--action-offline-mode")
_ON_LOOPBACK = ("--artifact-server-addr", "127.0.0.1", "--cache-server-addr", "127.0.0.1", "--no-cache-server")


@dataclass(frozen=True)
class Ran:
    green: bool
    log: str
    artifact: Path
    summary: Summary


class Act:
    def __init__(self, gitea: Gitea) -> None:
        self._gitea, self._ids, self.store = gitea, count(1), HOME / "store"
        for name in ("cache", "artifacts"):
            (self.store / name).mkdir(parents=True)
        # act copies the action's whole repository, so it gets one without .venv and .live.
        (HOME / "action").mkdir()
        for name in _SOURCES:
            (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, HOME / "action" / name)

    def run(self, branch: str, payload: Mapping[str, Any], name: str = "pull_request", workflow: str = WORKFLOW) -> Ran:
        number = next(self._ids)
        self._gitea.check_out(branch, checkout := HOME / f"checkout-{number}")
        (event := HOME / f"event-{number}.json").write_text(json.dumps(payload))
        (secrets := HOME / "secrets").write_text(f"GITHUB_TOKEN={self._gitea.token}\nTARGET_KEY=scripted-key\n")
        variables = {
            "GITHUB_API_URL": self._gitea.api,
            "GITHUB_REPOSITORY": self._gitea.repository,
            "GITHUB_RUN_ID": number,
            "STAND_IN_STORE": self.store,
        }
        flags = [f"--env={key}={value}" for key, value in variables.items()]
        flags += [f"--local-repository={used}={folder}" for used, folder in _local(checkout / workflow).items()]
        flags += [f"--eventpath={event}", f"--secret-file={secrets}", f"--actor={USER}", f"--workflows={workflow}"]
        env = {"ACT_DISABLE_VERSION_CHECK": "1", "XDG_CACHE_HOME": str(HOME / "cache"), "no_proxy": "127.0.0.1"}
        done = attempt(["act", name, *_ON_HOST, *_ON_LOOPBACK, *flags], env, cwd=checkout)
        (HOME / f"run-{number}.log").write_text(log := done.stdout + done.stderr, encoding="utf-8")
        artifact = self.store / "artifacts" / f"{number}-{ARTIFACT}"
        expect(artifact.is_dir(), f"act exited with {done.returncode} and left no artifact:\n{log[-3000:]}")
        summary = Summary.model_validate_json((artifact / "summary.json").read_bytes())
        return Ran(done.returncode == 0, log, artifact, summary)


def _local(workflow: Path) -> dict[str, Path]:
    """A folder for each action that the workflow uses. act has a stand-in of its own for actions/checkout."""
    used = re.findall(r"uses: ([\w-]+)/([\w-]+)\S*@(\S+)", workflow.read_text("utf-8"))
    return {
        f"{owner}/{name}@{version}": HOME / "action" if name == "safety-gate" else ROOT / "live/stand-ins" / name
        for owner, name, version in used
        if name != "checkout"
    }
