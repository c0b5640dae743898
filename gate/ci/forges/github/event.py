"""What started the job: which pull request, which commits, and how far the checkout can be trusted."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gate.ci.forges.rest import dig
from gate.core.files.read import parse_json, read_text

# On these, whoever wrote the checkout may have the job's secrets anyway. With no name, no runner started the job.
_KNOWN_SAFE = ("pull_request", "merge_group", "push", "release", "schedule", "workflow_dispatch", "")
_RELABELLING = ("labeled", "unlabeled")


@dataclass(frozen=True)
class Event:
    name: str
    sha: str | None = None
    number: int | None = None
    head: str | None = None
    base: str | None = None
    head_branch: str | None = None
    """As `owner:branch`, to find a pull request that the payload does not name."""
    labels: tuple[str, ...] = ()
    without_secrets: bool = False
    queued: int | None = None
    """The pull request that a merge queue is testing. Its labels count, and it gets no comment."""
    finished_run: int | None = None
    """The workflow run that a `workflow_run` event follows."""
    head_repository: str | None = None
    relabelled: bool = False
    """Only a label changed."""
    closed: bool = False
    merged: bool = False

    @property
    def untrusted(self) -> bool:
        return self.name not in _KNOWN_SAFE

    @property
    def commit(self) -> str | None:
        return self.head or self.sha

    def about(self, pull: Any) -> "Event":
        """With what GitHub says of its pull request."""
        return replace(
            self,
            number=dig(pull, "number") or self.number,
            head=dig(pull, "head", "sha") or self.head,
            base=dig(pull, "base", "sha") or self.base,
            labels=labels_of(pull),
            head_repository=dig(pull, "head", "repo", "full_name"),
            closed=dig(pull, "state") == "closed",
            merged=dig(pull, "merged") is True,
        )


def labels_of(pull: Any) -> tuple[str, ...]:
    return tuple(str(dig(label, "name")) for label in dig(pull, "labels") or ())


def _after_run(payload: Any, sha: str | None) -> Event:
    run = dig(payload, "workflow_run")
    # The list can also hold pull requests from this branch to other repositories.
    ours = (None, dig(payload, "repository", "id"))
    pull = next((p for p in dig(run, "pull_requests") or () if dig(p, "base", "repo", "id") in ours), None)
    owner = str(dig(run, "head_repository", "full_name")).partition("/")[0]
    for_pull = dig(run, "event") in (None, "pull_request", "pull_request_target")
    branch = f"{owner}:{dig(run, 'head_branch')}" if for_pull else None
    event = Event("workflow_run", sha, dig(pull, "number"), dig(run, "head_sha"), dig(pull, "base", "sha"), branch)
    return replace(event, finished_run=dig(run, "id"))


def read_event(env: Mapping[str, str]) -> Event:
    name, sha, path = env.get("GITHUB_EVENT_NAME", ""), env.get("GITHUB_SHA"), env.get("GITHUB_EVENT_PATH")
    payload = parse_json(read_text(Path(path)), "The event's payload") if path else {}
    if name == "merge_group":
        queued = re.search(r"/pr-(\d+)-[0-9a-f]+$", str(dig(payload, "merge_group", "head_ref")))
        return Event(name, sha, base=dig(payload, "merge_group", "base_sha"), queued=int(queued[1]) if queued else None)
    if name == "workflow_run":
        return _after_run(payload, sha)
    if dig(payload, "issue", "pull_request") is not None:
        # The job runs on the default branch, whose rules hold if the pull request cannot be read.
        return Event(name, sha, dig(payload, "issue", "number"), base=sha, labels=labels_of(payload["issue"]))
    if not (pull := dig(payload, "pull_request")):
        return Event(name, sha)
    event = Event(name, sha, dig(payload, "number"), relabelled=dig(payload, "action") in _RELABELLING).about(pull)
    fork = event.head_repository != (dig(pull, "base", "repo", "full_name") or env.get("GITHUB_REPOSITORY"))
    outsider = fork or "dependabot[bot]" in (env.get("GITHUB_ACTOR"), dig(pull, "user", "login"))
    return replace(event, without_secrets=outsider and name != "pull_request_target")
