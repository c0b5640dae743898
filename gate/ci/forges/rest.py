"""Calls to a forge's REST API, with bounded retries."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from gate.core.errors import Inconclusive, InputError
from gate.core.net import retry_after, trust
from gate.core.text import one_line, redact
from gate.version import __version__

MOST_PAGES = 100
_TRIES = 3
_LONGEST_WAIT = 120


class ForgeError(Inconclusive):
    def __init__(self, message: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(message)
        self.status = status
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
    def __init__(self, name: str, tokens: Mapping[str, str], headers: Mapping[str, str]) -> None:
        """`tokens` are by the names that the user knows them by. Nothing can fail before the first call."""
        self._name, self._tokens = name, tokens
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
            authorities = trust()
        except InputError as error:
            # The usual authorities may still do, and then the result can be told.
            authorities, self._hint = httpx.create_ssl_context(trust_env=False), f". {error}".rstrip(".")
        try:
            return httpx.Client(headers=self._headers, timeout=15, verify=authorities)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise ForgeError("a proxy variable (HTTPS_PROXY or the like) is not an http(s) URL", 400) from None

    def call(self, method: str, url: str, **options: Any) -> httpx.Response:
        def worth_retrying(error: BaseException) -> bool:
            if not isinstance(error, ForgeError):
                return False
            # A second POST could make a second comment; its caller looks first.
            return error.wait <= _LONGEST_WAIT if error.wait is not None else error.uncertain and method != "POST"

        retrying = Retrying(
            retry=retry_if_exception(worth_retrying), stop=stop_after_attempt(_TRIES), wait=_pause, reraise=True
        )
        return retrying(self._once, method, url, **options)

    def _once(self, method: str, url: str, **options: Any) -> httpx.Response:
        self._client = self._client or self._connect()
        try:
            response = self._client.request(method, url, **options)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ForgeError(f"{self._name} could not be reached ({type(error).__name__}){self._hint}") from None
        if response.is_success:
            return response
        body = json_in(response.content)
        said = redact(str(dig(body, "message") or dig(body, "error") or ""), self._tokens.values())
        needs = response.headers.get("x-accepted-github-permissions")
        message = f"{self._name} answered {response.status_code} {said}{f'; it needs {needs}' if needs else ''}"
        raise ForgeError(one_line(message, 300).rstrip("."), response.status_code, _rate_wait(response, said))

    def items(self, response: httpx.Response) -> list[Any]:
        if not isinstance(items := json_in(response.content), list):
            raise ForgeError(f"{self._name} did not answer with a list", response.status_code)
        return items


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


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return error.wait if isinstance(error, ForgeError) and error.wait is not None else 0.5 * state.attempt_number
