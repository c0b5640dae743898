"""What started the job: which pull request, which commits, and how far the checkout can be trusted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.ci.forges.forge import Cause
from gate.ci.forges.rest import dig
from gate.core.files.read import parse_json, read_text

# On these, whoever wrote the checkout may have the job's secrets anyway. With no name, no runner started the job.
_KNOWN_SAFE = ("pull_request", "merge_group", "push", "release", "schedule", "workflow_dispatch", "")


@dataclass(frozen=True)
class Event:
    """A re-run replays it, so labels and the base branch are asked of the API."""

    name: str
    sha: str | None = None
    number: int | None = None
    head: str | None = None
    base: str | None = None
    head_branch: str | None = None
    """As `owner:branch`, to find a pull request that the payload does not name."""
    without_secrets: bool = False
    queued: int | None = None
    """The pull request that a merge queue is testing. Its labels count, and it gets no comment."""
    finished_run: int | None = None
    """The workflow run that a `workflow_run` event follows."""
    cause: Cause = "other"
    new_base: bool = False
    new_label: str | None = None
    before_push: str | None = None

    @property
    def untrusted(self) -> bool:
        return self.name not in _KNOWN_SAFE


def read_event(env: Mapping[str, str]) -> Event:
    name, sha, path = env.get("GITHUB_EVENT_NAME", ""), env.get("GITHUB_SHA"), env.get("GITHUB_EVENT_PATH")
    payload = parse_json(read_text(Path(path)), "The event's payload") if path else {}
    if name == "merge_group":
        queued = re.search(r"/pr-(\d+)-[0-9a-f]+$", str(dig(payload, "merge_group", "head_ref")))
        return Event(name, sha, base=dig(payload, "merge_group", "base_sha"), queued=int(queued[1]) if queued else None)
    if name == "workflow_run":
        return _after_run(payload, sha)
    if dig(payload, "issue", "pull_request") is not None:
        return Event(name, sha, dig(payload, "issue", "number"))
    if not (pull := dig(payload, "pull_request")):
        return Event(name, sha)
    action = dig(payload, "action")
    # Gitea calls the base `ref` here.
    new_base = action == "edited" and any(dig(payload, "changes", key) for key in ("base", "ref"))
    ours = dig(pull, "base", "repo", "full_name") or env.get("GITHUB_REPOSITORY")
    fork = dig(pull, "head", "repo", "full_name") != ours
    outsider = fork or "dependabot[bot]" in (env.get("GITHUB_ACTOR"), dig(pull, "user", "login"))
    cause: Cause = "other"
    if new_base or action in ("labeled", "unlabeled"):
        cause = "label or base"
    elif action == "edited":
        cause = "title"
    return Event(
        name,
        sha,
        number=dig(pull, "number") or dig(payload, "number"),
        head=dig(pull, "head", "sha"),
        base=dig(pull, "base", "sha"),
        without_secrets=outsider and name != "pull_request_target",
        cause=cause,
        new_base=new_base,
        new_label=dig(payload, "label", "name") if action == "labeled" else None,
        before_push=dig(payload, "before"),
    )


def _after_run(payload: Any, sha: str | None) -> Event:
    run = dig(payload, "workflow_run")
    # The list can also hold pull requests from this branch to other repositories.
    ours = (None, dig(payload, "repository", "id"))
    pull = next((p for p in dig(run, "pull_requests") or () if dig(p, "base", "repo", "id") in ours), None)
    owner = str(dig(run, "head_repository", "full_name")).partition("/")[0]
    for_pull = dig(run, "event") in (None, "pull_request", "pull_request_target")
    branch = f"{owner}:{dig(run, 'head_branch')}" if for_pull else None
    head, finished = dig(run, "head_sha"), dig(run, "id")
    return Event("workflow_run", sha, dig(pull, "number"), head, head_branch=branch, finished_run=finished)
