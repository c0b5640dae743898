"""GitLab as a forge. No redirect is followed, since httpx would hand these tokens on."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import httpx

from gate.ci.forges.forge import Change, Comment
from gate.ci.forges.rest import MOST_PAGES, ForgeError, Rest, dig, json_in
from gate.core.errors import InputError

TOKEN = "SAFETY_GATE_GITLAB_TOKEN"
INCLUDED_FILE = ".gitlab/safety-gate.yml"
"""Where `init` puts the job if the project has a pipeline already."""
_HEADERS = {TOKEN: "private-token", "CI_JOB_TOKEN": "job-token"}
# These run the checked-out commit's own pipeline file, so its author has the job's variables anyway.
_KNOWN_SAFE = ("merge_request_event", "push", "schedule", "web", "api", "trigger", "pipeline", "parent_pipeline")
# A line that starts with a slash is a quick action, such as /merge, and runs with the token's rights.
_QUICK_ACTION = re.compile(r"^(\s*)/", re.MULTILINE)


class GitLab:
    to_read = f"Set {TOKEN} to an access token with the scope `api`, or let the job's token read this project."

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        project = env.get("CI_MERGE_REQUEST_PROJECT_ID") or env.get("CI_PROJECT_ID")
        if not (project and env.get("CI_API_V4_URL") and env.get("CI_COMMIT_SHA")):
            raise InputError(
                "`gitlab` needs the variables of a GitLab job, such as CI_API_V4_URL. Elsewhere, use `check`."
            )
        self._root = env["CI_API_V4_URL"].rstrip("/")
        self._project = f"{self._root}/projects/{quote(project, safe='')}"
        self._tokens = {name: token for name in _HEADERS if (token := env.get(name, "").strip())}
        self._reader = next(iter(self._tokens), None)
        self._rest = Rest("GitLab", self._tokens, {})
        self.commit = env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or env["CI_COMMIT_SHA"]
        number = env.get("CI_MERGE_REQUEST_IID", "")
        self.number = int(number) if number.isdigit() else None

    def close(self) -> None:
        self._rest.close()

    @property
    def can_post(self) -> bool:
        return TOKEN in self._tokens

    def _call(self, method: str, url: str, token: str | None = TOKEN, **options: Any) -> httpx.Response:
        return self._rest.call(method, url, headers={_HEADERS[token]: self._tokens[token]} if token else {}, **options)

    def change(self) -> Change:
        env, source = self._env, self._env.get("CI_PIPELINE_SOURCE")
        change = Change(
            commit=self.commit,
            untrusted=source not in _KNOWN_SAFE,
            workflows=(env.get("CI_CONFIG_PATH") or ".gitlab-ci.yml", INCLUDED_FILE),
        )
        if self.number is None and source != "merge_request_event":
            return replace(change, base=self._resolve(env["CI_COMMIT_SHA"])) if change.untrusted else change
        # Only a pipeline for merged results names the target's commit. The branch point would have an old baseline.
        merged_onto = env.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
        if not (target := merged_onto or env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")):
            raise ForgeError("the pipeline names no target branch", 200)
        return replace(
            change,
            base=self._resolve(target),
            branch_point=None if merged_onto else env.get("CI_MERGE_REQUEST_DIFF_BASE_SHA") or None,
            number=self.number,
            labels=tuple(env.get("CI_MERGE_REQUEST_LABELS", "").split(",")),
        )

    def _resolve(self, name: str) -> str:
        """One commit for every file, and a token that may read it: after this, a 404 means that a file is missing."""
        url = f"{self._project}/repository/commits/{quote(name, safe='')}"
        try:
            found = self._call("GET", url, self._reader)
        except ForgeError as error:
            # An access token that has expired must not keep the job's own from giving a verdict.
            if not (error.denied and len(self._tokens) > 1):
                raise
            self._reader = "CI_JOB_TOKEN"
            found = self._call("GET", url, self._reader)
        if not (commit := dig(json_in(found.content), "id")):
            raise ForgeError("GitLab did not answer with a commit", found.status_code)
        return str(commit)

    def file(self, path: str, commit: str) -> bytes | None:
        url = f"{self._project}/repository/files/{quote(path, safe='')}/raw"
        try:
            return self._call("GET", url, self._reader, params={"ref": commit}).content
        except ForgeError as error:
            # A missing project or commit is what GitLab tells a token that may not read files.
            if error.status != 404 or re.search("(Project|Commit) Not Found", str(error)):
                raise
            return None

    def own_comments(self, number: int) -> list[Comment]:
        author = dig(json_in(self._call("GET", f"{self._root}/user").content), "id")
        notes, page = [], "1"
        for _ in range(MOST_PAGES):
            response = self._call("GET", self._notes(number), params={"per_page": "100", "page": page})
            notes += self._rest.items(response)
            if not (page := response.headers.get("x-next-page", "")):
                break
        ours = (note for note in notes if dig(note, "author", "id") == author and not dig(note, "system"))
        return [Comment(note["id"], str(dig(note, "body"))) for note in ours]

    def add_comment(self, number: int, body: str) -> None:
        self._call("POST", self._notes(number), json=_note(body))

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self._call("PUT", f"{self._notes(number)}/{comment}", json=_note(body))

    def _notes(self, number: int) -> str:
        return f"{self._project}/merge_requests/{number}/notes"


def _note(body: str) -> dict[str, str]:
    return {"body": _QUICK_ACTION.sub(r"\1\\/", body)}
