"""GitHub as a forge."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from gate.ci.forges.forge import Change, Comment, Label
from gate.ci.forges.github.event import Event, read_event
from gate.ci.forges.rest import MOST_PAGES, ForgeError, Rest, dig, json_in
from gate.core.errors import InputError
from gate.reports.record import ACCEPT_LABEL

_JOB_AUTHORS = ("github-actions[bot]", "gitea-actions")
_MOST_FILES = 3000
"""GitHub lists no more of a pull request's files."""
ARTIFACT = "safety-gate"
"""What the workflows that we ship call the upload of `reports-dir`."""


class GitHub:
    to_read = "The job needs the permissions `contents: read` and `pull-requests: read`."

    def __init__(self, env: Mapping[str, str], token: str | None, author: str | None = None) -> None:
        self._env, self._author, self._name = env, author, env.get("GITHUB_REPOSITORY", "")
        self._root = (env.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self._repo = f"{self._root}/repos/{self._name}"
        auth = {"authorization": f"Bearer {token}"} if token else {}
        self._rest = Rest("GitHub", {"the token": token or ""}, {"accept": "application/vnd.github+json"} | auth)
        self._readable: set[str] = set()
        self.event = Event(env.get("GITHUB_EVENT_NAME", ""))
        self.run_id: int | str | None = env.get("GITHUB_RUN_ID")

    @property
    def commit(self) -> str | None:
        return self.event.head or self.event.sha

    @property
    def number(self) -> int | None:
        return self.event.number

    @property
    def to_post(self) -> str:
        with suppress(ForgeError):
            if dig(self.pull, "locked"):
                return "Unlock the pull request's conversation to get comments."
        if self.event.without_secrets:
            return "A fork's token is read-only; see `mode: comment`."
        return "The job needs the permission `pull-requests: write`."

    def download_command(self, evidence: Path | None) -> str | None:
        return f"gh run download {self.run_id} --name {ARTIFACT}" if self.run_id else None

    def close(self) -> None:
        self._rest.close()

    def _get(self, url: str, **options: Any) -> httpx.Response:
        # httpx drops Authorization when a redirect leaves the origin.
        return self._rest.call("GET", url, follow_redirects=True, **options)

    def _json(self, url: str) -> Any:
        return json_in(self._get(url).content)

    def _if_found(self, url: str) -> Any:
        try:
            return self._json(url)
        except ForgeError as error:
            if error.status != 404:
                raise
            return None

    def _pages(self, url: str, **params: str) -> Iterator[Any]:
        response = self._get(url, params={"per_page": "100", **params})
        for _ in range(MOST_PAGES):
            yield from self._rest.items(response)
            if (following := response.links.get("next", {}).get("url")) is None:
                return
            link, root = response.url.join(following), httpx.URL(self._root)
            # The token goes to the API's own origin, whatever a link says.
            response = self._get(str(link.copy_with(scheme=root.scheme, netloc=root.netloc)))

    def read_event(self) -> None:
        """With a fork's number, which the payload of `workflow_run` leaves out. It never comes from an artifact."""
        self.event = event = read_event(self._env)
        if event.head_branch and not event.number:
            pulls = self._pages(f"{self._repo}/pulls", state="open", head=event.head_branch)
            found = (pull["number"] for pull in pulls if dig(pull, "head", "sha") == event.head)
            self.event = replace(event, number=next(found, None))

    @cached_property
    def pull(self) -> Any:
        """The pull request as it is now."""
        number = self.event.number or self.event.queued
        return self._json(f"{self._repo}/pulls/{number}") if number else None

    def change(self) -> Change:
        if self.event.number and not self.event.head:
            self.event = replace(self.event, head=dig(self.pull, "head", "sha"))
        event, request = self.event, self.event.number or self.event.queued
        merged_onto = self._merged_onto()
        base = self._base(merged_onto) if event.number else event.base
        if base is None and (request or event.name == "merge_group"):
            raise ForgeError("the event names no base commit", 200)
        labelled = any(dig(label, "name") == ACCEPT_LABEL for label in dig(self.pull, "labels") or ())
        label = Label(event.new_label == ACCEPT_LABEL and self._is_newest, before_push=event.before_push)
        # On other events, GITHUB_SHA is the default branch's commit, which is not what is being tested.
        tested = event.sha if event.name == "pull_request" else None
        return Change(
            commits=tuple(dict.fromkeys(filter(None, (self.commit, tested)))),
            # Where the checkout may be anyone's and there is no pull request, the job's own commit is the base.
            base=base or (event.sha if event.untrusted else None),
            branch_point=merged_onto,
            request=request,
            label=label if labelled else None,
            cause=event.cause if self._env.get("GITHUB_RUN_ATTEMPT", "1") in ("", "1") else "other",
            untrusted=event.untrusted,
            repositories=tuple(filter(None, (self._name, dig(self.pull, "head", "repo", "full_name")))),
            workflows=tuple(self._env.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].split("/", 2)[2:]),
        )

    @property
    def _is_newest(self) -> bool:
        return bool(dig(self.pull, "head", "sha") == self.event.head)

    def _merged_onto(self) -> str | None:
        if self.event.name != "pull_request" or self.event.sha in (None, self.event.head):
            return None
        parents = dig(self._if_found(f"{self._repo}/git/commits/{self.event.sha}"), "parents")
        return str(dig(parents, 0, "sha")) if dig(parents, 1, "sha") == self.event.head else None

    def _base(self, merged_onto: str | None) -> str | None:
        """The named base can be older than the test merge's. But a new base branch leaves the test merge stale."""
        named: str | None = dig(self.pull, "base", "sha")
        if merged_onto in (None, named) or self.event.new_base or named != self.event.base:
            return named
        branch = quote(str(dig(self.pull, "base", "ref")))
        compared = self._if_found(f"{self._repo}/compare/{merged_onto}...{branch}?per_page=1")
        return named if dig(compared, "status") in ("behind", "diverged") else merged_onto

    def changed_files(self) -> set[str] | None:
        if not (self.event.number and self._is_newest):
            return None
        listed = list(self._pages(f"{self._repo}/pulls/{self.event.number}/files"))
        if len(listed) >= _MOST_FILES or len(listed) < (dig(self.pull, "changed_files") or 0):
            return None
        return {name for file in listed for key in ("filename", "previous_filename") if (name := dig(file, key))}

    def file(self, path: str, commit: str) -> bytes | None:
        url = f"{self._repo}/contents/{quote(path)}"
        try:
            body = self._get(url, params={"ref": commit}, headers={"accept": "application/vnd.github.raw+json"}).content
        except ForgeError as error:
            # A proxy's 404 has no message in GitHub's form.
            if error.status != 404 or not error.said:
                raise
            self._require_readable(commit)
            return None
        envelope = json_in(body)
        # Rows may be a JSON list too, but only a folder's entries describe themselves so.
        if isinstance(envelope, list) and dig(envelope, 0, "path") == f"{path}/{dig(envelope, 0, 'name')}":
            raise InputError(f"{path} is a folder in the base commit. Name a file.")
        # Gitea ignores the media type and wraps the bytes.
        if not (isinstance(envelope, dict) and "content" in envelope and {"encoding", "type"} & envelope.keys()):
            return body
        if envelope.get("encoding") != "base64":
            raise ForgeError("the server did not send the file's content", 200)
        return base64.b64decode(envelope["content"] or "")

    def _require_readable(self, commit: str) -> None:
        """A 404 also means "you may not see this"."""
        if commit not in self._readable and self._if_found(f"{self._repo}/git/commits/{commit}") is None:
            self._get(f"{self._repo}/contents", params={"ref": commit})
        self._readable.add(commit)

    def own_comments(self, number: int) -> list[Comment]:
        authors = (self._author,) if self._author else self._own_names()
        listed = self._pages(f"{self._repo}/issues/{number}/comments")
        return [Comment(c["id"], str(dig(c, "body"))) for c in listed if dig(c, "user", "login") in authors]

    def _own_names(self) -> tuple[str, ...]:
        try:
            login = dig(self._json(f"{self._root}/user"), "login")
        except ForgeError as error:
            if error.uncertain or error.wait is not None:
                raise
            # A job's token may not ask who it is.
            return _JOB_AUTHORS
        return (str(login),) if login else _JOB_AUTHORS

    def add_comment(self, number: int, body: str) -> None:
        self._rest.call("POST", f"{self._repo}/issues/{number}/comments", json={"body": body})

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self._rest.call("PATCH", f"{self._repo}/issues/comments/{comment}", json={"body": body})
