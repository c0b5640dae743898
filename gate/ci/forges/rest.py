"""Calls to a forge's REST API, with bounded retries."""

import json
import re
import ssl
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from gate.core.errors import Inconclusive, InputError
from gate.core.net import retry_after, retrying, trust
from gate.core.text import one_line, redact
from gate.version import __version__

MOST_PAGES = 100
_LONGEST_WAIT = 120


class ForgeError(Inconclusive):
    def __init__(self, message: str, status: int | None = None, wait: float | None = None, said: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.said = said
        """The `message` field of the forge's answer."""
        self.wait = wait
        """Set for a rate limit."""

    @property
    def uncertain(self) -> bool:
        """The request may have been carried out all the same."""
        return self.status is None or self.status >= 500

    @property
    def denied(self) -> bool:
        """A 404 also means "you may not see this"."""
        return self.status in (401, 403, 404) and self.wait is None


class Rest:
    def __init__(
        self, name: str, tokens: Mapping[str, str], headers: Mapping[str, str], ca_file: str | None = None
    ) -> None:
        """`tokens` are by the names that the user knows them by. Nothing can fail before the first call."""
        self._name, self._tokens, self._ca_file = name, tokens, ca_file
        self._headers = {"user-agent": f"safety-gate/{__version__}", **headers}
        self._client: httpx.Client | None = None
        self._hint = ""

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connect(self) -> httpx.Client:
        for name, token in self._tokens.items():
            if not re.fullmatch(r"[!-~]*", token):
                raise ForgeError(f"{name} holds a space or a character that is not ASCII", 400)
        try:
            authorities = trust(Path(self._ca_file).read_text("ascii", "ignore") if self._ca_file else None)
        except (InputError, OSError) as error:
            # The usual authorities may still do, and then the result can be told.
            authorities, self._hint = httpx.create_ssl_context(trust_env=False), f". {error}".rstrip(".")
        try:
            return httpx.Client(headers=self._headers, timeout=15, verify=authorities)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise ForgeError("a proxy variable (HTTPS_PROXY or the like) is not an http(s) URL", 400) from None

    def call(self, method: str, url: str, **options: Any) -> httpx.Response:
        def pause(error: BaseException) -> float | None:
            if not isinstance(error, ForgeError):
                return None
            if error.wait is not None:
                return error.wait if error.wait <= _LONGEST_WAIT else None
            # A second POST could make a second comment; its caller looks first.
            return 0 if error.uncertain and method != "POST" else None

        return retrying(partial(self._once, method, url, **options), pause)

    def _once(self, method: str, url: str, **options: Any) -> httpx.Response:
        self._client = self._client or self._connect()
        try:
            response = self._client.request(method, url, **options)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ForgeError(f"{self._name} could not be reached ({_cause(error)}){self._hint}") from None
        if response.is_success:
            return response
        body = json_in(response.content)
        said = redact(str(dig(body, "message") or dig(body, "error") or ""), self._tokens.values())
        needs = response.headers.get("x-accepted-github-permissions")
        message = f"{self._name} answered {response.status_code} {said}{f'; it needs {needs}' if needs else ''}"
        raise ForgeError(one_line(message, 300).rstrip("."), response.status_code, _rate_wait(response, said), said)

    def items(self, response: httpx.Response) -> list[Any]:
        if not isinstance(items := json_in(response.content), list):
            raise ForgeError(f"{self._name} did not answer with a list", response.status_code)
        return items


def _cause(error: BaseException) -> str:
    """Other errors' own words may quote a URL with a login in it."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    return (
        f"its certificate was refused: {cause.verify_message}"
        if isinstance(cause, ssl.SSLCertVerificationError)
        else type(error).__name__
    )


def json_in(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def dig(data: Any, *path: str | int) -> Any:
    for step in path:
        try:
            data = data[step]
        except (KeyError, IndexError, TypeError):
            return None
    return data


def _rate_wait(response: httpx.Response, said: str) -> float | None:
    if response.status_code not in (403, 429):
        return None
    headers = response.headers
    if (asked := retry_after(headers)) is not None:
        return asked
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdigit():
        return max(0.0, int(headers["x-ratelimit-reset"]) - time.time())
    return 60 if response.status_code == 429 or "rate limit" in said.lower() else None
