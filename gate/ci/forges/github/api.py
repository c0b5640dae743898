"""GitHub as a forge."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

import httpx

from gate.ci.forges.forge import Change, Comment
from gate.ci.forges.github.event import Event, labels_of
from gate.ci.forges.rest import MOST_PAGES, ForgeError, Rest, dig, json_in
from gate.core.errors import InputError

_JOB_AUTHORS = ("github-actions[bot]", "gitea-actions")


class GitHub:
    to_read = "The job needs the permission `contents: read`."

    def __init__(self, env: Mapping[str, str], token: str | None, author: str | None = None) -> None:
        self._root = (env.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
        self._name = env.get("GITHUB_REPOSITORY", "")
        self._repo = f"{self._root}/repos/{self._name}"
        self._workflow = env.get("GITHUB_WORKFLOW_REF", "").partition("@")[0].split("/", 2)[2:]
        self._author = author
        auth = {"authorization": f"Bearer {token}"} if token else {}
        self._rest = Rest("GitHub", {"the token": token or ""}, {"accept": "application/vnd.github+json"} | auth)

    def close(self) -> None:
        self._rest.close()

    def _get(self, url: str, **options: Any) -> httpx.Response:
        # httpx drops Authorization when a redirect leaves the origin.
        return self._rest.call("GET", url, follow_redirects=True, **options)

    def _json(self, url: str) -> Any:
        return json_in(self._get(url).content)

    def _pages(self, url: str, **params: str) -> Iterator[Any]:
        response = self._get(url, params={"per_page": "100", **params})
        for _ in range(MOST_PAGES):
            yield from self._rest.items(response)
            if (following := response.links.get("next", {}).get("url")) is None:
                return
            link, root = response.url.join(following), httpx.URL(self._root)
            # The token goes to the API's own origin, whatever a link says.
            response = self._get(str(link.copy_with(scheme=root.scheme, netloc=root.netloc)))

    def change(self, event: Event) -> Change:
        base = self._base_commit(event)
        if base is None and (event.number or event.name == "merge_group"):
            raise ForgeError("the event names no base commit", 200)
        return Change(
            commit=event.commit,
            # Where the checkout may be anyone's and there is no pull request, the job's own commit is the base.
            base=base or (event.sha if event.untrusted else None),
            number=event.number,
            labels=event.labels,
            untrusted=event.untrusted,
            repositories=tuple(filter(None, (self._name, event.head_repository))),
            workflows=tuple(self._workflow),
        )

    def _base_commit(self, event: Event) -> str | None:
        """The payload's base can be older than the one that the test merge was made on."""
        if event.name != "pull_request" or event.sha in (None, event.head):
            return event.base
        try:
            parents = dig(self._json(f"{self._repo}/git/commits/{event.sha}"), "parents")
        except ForgeError as error:
            if error.status != 404:
                raise
            return event.base
        return str(dig(parents, 0, "sha")) if dig(parents, 1, "sha") == event.head else event.base

    def with_pull_request(self, event: Event) -> Event:
        """What the payload leaves out: labels, commits, or a fork's number. Never from an artifact."""
        if number := event.queued or (event.name in ("workflow_run", "issue_comment") and event.number):
            # Without the right to read it, the payload's base holds.
            with suppress(ForgeError):
                pull = self._json(f"{self._repo}/pulls/{number}")
                return event.about(pull) if event.name == "issue_comment" else replace(event, labels=labels_of(pull))
        if event.number or not event.head_branch:
            return event
        pulls = self._pages(f"{self._repo}/pulls", state="open", head=event.head_branch)
        return next((event.about(pull) for pull in pulls if dig(pull, "head", "sha") == event.head), event)

    def file(self, path: str, commit: str) -> bytes | None:
        url = f"{self._repo}/contents/{quote(path)}"
        try:
            body = self._get(url, params={"ref": commit}, headers={"accept": "application/vnd.github.raw+json"}).content
        except ForgeError as error:
            if error.status != 404:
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
        try:
            self._get(f"{self._repo}/git/commits/{commit}")
        except ForgeError as error:
            if error.status != 404:
                raise
            self._get(f"{self._repo}/contents", params={"ref": commit})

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
