"""GitLab as a forge. No redirect is followed, since httpx would hand these tokens on."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from gate.ci.forges.forge import Change, Comment, Label
from gate.ci.forges.rest import MOST_PAGES, ForgeError, Rest, dig, json_in
from gate.core.errors import InputError
from gate.reports.record import ACCEPT_LABEL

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
    to_post = f"Set {TOKEN} to a Reporter's access token with the scope `api`, masked and not protected."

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
        self._rest = Rest("GitLab", self._tokens, {}, env.get("CI_SERVER_TLS_CA_FILE"))
        self.commit = env.get("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA") or env["CI_COMMIT_SHA"]
        # A project without merge request pipelines merges on the strength of the branch's own.
        self._side_branch = (
            env.get("CI_COMMIT_BRANCH", "") not in ("", env.get("CI_DEFAULT_BRANCH"))
            and env.get("CI_PIPELINE_SOURCE") != "schedule"
        )
        listed = env.get("CI_OPEN_MERGE_REQUESTS", "")
        opened = re.search(rf"(^|,){re.escape(env.get('CI_PROJECT_PATH', ''))}!(\d+)", listed)
        number = env.get("CI_MERGE_REQUEST_IID") or (opened[2] if opened and self._side_branch else "")
        self.number = int(number) if number.isdigit() else None
        self._request: Any = None

    def close(self) -> None:
        self._rest.close()

    def download_command(self, evidence: Path | None) -> str | None:
        project, job = self._env.get("CI_PROJECT_ID"), self._env.get("CI_JOB_ID")
        if not (project and job and evidence):
            return None
        return f"glab api projects/{project}/jobs/{job}/artifacts/{quote(evidence.as_posix())} > {evidence.name}"

    def _call(self, method: str, url: str, token: str | None = TOKEN, **options: Any) -> httpx.Response:
        if token and token not in self._tokens:
            raise ForgeError("the job's own token cannot post", 401)
        return self._rest.call(method, url, headers={_HEADERS[token]: self._tokens[token]} if token else {}, **options)

    def _read(self, path: str) -> Any:
        try:
            return json_in(self._call("GET", f"{self._project}/{path}", self._reader).content)
        except ForgeError as error:
            # An access token that has expired must not keep the job's own from giving a verdict.
            if not (error.denied and self._reader == TOKEN and len(self._tokens) > 1):
                raise
            self._reader = "CI_JOB_TOKEN"
            return self._read(path)

    def _pages(self, url: str) -> Iterator[Any]:
        page = "1"
        for _ in range(MOST_PAGES):
            response = self._call("GET", url, params={"per_page": "100", "page": page})
            yield from self._rest.items(response)
            if not (page := response.headers.get("x-next-page", "")):
                return
        raise ForgeError("GitLab's list has too many pages", 200)

    def change(self) -> Change:
        env, source = self._env, self._env.get("CI_PIPELINE_SOURCE")
        change = Change(
            commits=tuple(dict.fromkeys((self.commit, env["CI_COMMIT_SHA"]))),
            request=self.number,
            untrusted=source not in _KNOWN_SAFE,
            workflows=(env.get("CI_CONFIG_PATH") or ".gitlab-ci.yml", INCLUDED_FILE),
        )
        if self.number is None and source != "merge_request_event":
            # A merge request that is opened later starts no branch pipeline, and is merged on this one.
            if self._side_branch and source == "push" and env.get("CI_COMMIT_REF_PROTECTED") == "false":
                return replace(change, base=self._resolve(env.get("CI_DEFAULT_BRANCH")))
            return replace(change, base=self._resolve(env["CI_COMMIT_SHA"])) if change.untrusted else change
        # A retried job has the old pipeline's variables, so the target and the labels are asked for.
        self._request = self._read(f"merge_requests/{self.number}")
        target = dig(self._request, "target_branch")
        # Only a pipeline for merged results names the target's commit. The branch point would have an old baseline.
        merged_onto = env.get("CI_MERGE_REQUEST_TARGET_BRANCH_SHA")
        same_target = target == env.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
        left_at = env.get("CI_MERGE_REQUEST_DIFF_BASE_SHA") or dig(self._request, "diff_refs", "base_sha")
        return replace(
            change,
            base=self._resolve(merged_onto if merged_onto and same_target else target),
            branch_point=merged_onto or left_at,
            label=self._label() if ACCEPT_LABEL in (dig(self._request, "labels") or ()) else None,
        )

    def _label(self) -> Label:
        try:
            events = list(self._pages(f"{self._merge_request}/resource_label_events"))
        except ForgeError as error:
            if not error.denied:
                raise
            return Label()
        return Label(set_by=str(max((e["id"] for e in events if dig(e, "label", "name") == ACCEPT_LABEL), default="")))

    def _resolve(self, name: str | None) -> str:
        """One commit for every file, even if the branch moves meanwhile."""
        if not (name and (commit := dig(self._read(f"repository/commits/{quote(name, safe='')}"), "id"))):
            raise ForgeError("GitLab did not name the target's commit", 200)
        return str(commit)

    def changed_files(self) -> set[str] | None:
        if dig(self._request, "sha") != self.commit:
            return None
        listed = list(self._pages(f"{self._merge_request}/diffs"))
        # A list that was cut short is counted as "1000+".
        if str(dig(self._request, "changes_count")) != str(len(listed)):
            return None
        return {name for file in listed for key in ("old_path", "new_path") if (name := dig(file, key))}

    def file(self, path: str, commit: str) -> bytes | None:
        url = f"{self._project}/repository/files/{quote(path, safe='')}/raw"
        try:
            return self._call("GET", url, self._reader, params={"ref": commit}).content
        except ForgeError as error:
            # Any other 404 is a proxy's, or means that the token may not read files.
            if (error.status, error.said) != (404, "404 File Not Found"):
                raise
            return None

    def own_comments(self, number: int) -> list[Comment]:
        author = dig(json_in(self._call("GET", f"{self._root}/user").content), "id")
        notes = self._pages(f"{self._merge_request}/notes")
        ours = (note for note in notes if dig(note, "author", "id") == author and not dig(note, "system"))
        return [Comment(note["id"], str(dig(note, "body"))) for note in ours]

    def add_comment(self, number: int, body: str) -> None:
        self._call("POST", f"{self._merge_request}/notes", json=_note(body))

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self._call("PUT", f"{self._merge_request}/notes/{comment}", json=_note(body))

    @property
    def _merge_request(self) -> str:
        return f"{self._project}/merge_requests/{self.number}"


def _note(body: str) -> dict[str, str]:
    return {"body": _QUICK_ACTION.sub(r"\1\\/", body)}
