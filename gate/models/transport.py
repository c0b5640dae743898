"""One request under one deadline."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import Any

import httpx

from gate.core.errors import InputError
from gate.core.net import trust
from gate.models.outcomes import Failure
from gate.models.reading import Received
from gate.settings.endpoint import Endpoint
from gate.version import __version__

MOST_BYTES = 4 * 2**20
# Each token of a stream comes wrapped in a few hundred bytes.
_MOST_STREAM_BYTES = 8 * MOST_BYTES
_CONNECT_SECONDS = 10
_TIMEOUTS = httpx.Timeout(None, connect=_CONNECT_SECONDS)
_LOG = logging.getLogger("httpx")


class _NoCookies(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """A cookie would tie one prompt to the next. Looking for them also takes a twentieth of a call's CPU."""


class _Client(httpx.AsyncClient):
    cookies: Any = _NoCookies()


class Transport:
    """Has a client for each request in flight, since a shared one collapses above 32. Follows no redirect."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._role = endpoint.role
        try:
            self._urls = {url: httpx.URL(url) for url in endpoint.urls}
        except httpx.InvalidURL:
            raise InputError(f"The {self._role}'s URL is not valid. Check its host name.") from None
        self._secure = any(url.scheme == "https" for url in self._urls.values())
        self._headers = {"accept-encoding": "gzip", "user-agent": f"safety-gate/{__version__}"}
        if self._role == "target":
            self._headers["cache-control"] = "no-cache"
        # Plain HTTP need not wait for the authorities to load.
        self._trust = trust(endpoint.certificates) if self._secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._idle = [self._new_client()]
        _LOG.addFilter(self._keeps_url_out)

    def _keeps_url_out(self, record: logging.LogRecord) -> bool:
        """httpx logs each URL whole, and it may hold a key."""
        return not any(isinstance(part, httpx.URL) and part in self._urls.values() for part in record.args or ())

    def _new_client(self) -> httpx.AsyncClient:
        try:
            return _Client(verify=self._trust, timeout=_TIMEOUTS, limits=httpx.Limits(keepalive_expiry=4))
        except (ValueError, ImportError, httpx.InvalidURL):
            raise InputError("A proxy variable (HTTPS_PROXY or the like) is not an http(s) URL. Mend it.") from None

    async def request(
        self, method: str, url: str, headers: dict[str, str], content: bytes, seconds: float
    ) -> Received | Failure:
        client = self._idle.pop() if self._idle else self._new_client()
        request = httpx.Request(method, self._urls[url], headers=self._headers | headers, content=content)
        if self._secure:
            request.extensions["trace"] = _closing_failed_handshakes()
        try:
            # A timeout for each read would restart with every byte, so a dripping body would never end.
            async with asyncio.timeout(seconds), aclosing(await client.send(request, stream=True)) as response:
                return await _receive(response)
        except TimeoutError:
            return Failure("timeout", f"no whole answer within {seconds:g} s")
        except httpx.ConnectTimeout:
            return Failure("timeout", f"no connection within {_CONNECT_SECONDS} s")
        except (OSError, httpx.HTTPError) as error:
            if distrust := _distrust(error):
                remedy = f"for a private CA, set `{self._role}.ca_file` or SSL_CERT_FILE"
                return Failure(
                    "refused", f"its certificate is not trusted (OpenSSL: {distrust.verify_message}); {remedy}"
                )
            return Failure("transient", type(error).__name__, str(error))
        finally:
            self._idle.append(client)

    async def aclose(self) -> None:
        _LOG.removeFilter(self._keeps_url_out)
        for client in self._idle:
            await client.aclose()


async def _receive(response: httpx.Response) -> Received | Failure:
    kind = response.headers.get("content-type", "")
    most = _MOST_STREAM_BYTES if any(word in kind for word in ("event-stream", "ndjson", "jsonl")) else MOST_BYTES
    if "," in response.headers.get("content-encoding", ""):
        # One small piece could unpack to gigabytes before its size is looked at.
        return Failure("refused", "an answer that is compressed twice")
    body, whole = bytearray(), True
    try:
        async for piece in response.aiter_bytes():
            body += piece
            if len(body) > most:
                return Failure("refused", f"an answer above the maximum of {most // 2**20} MB", billed=True)
    except httpx.TransportError:
        whole = False
    text = body.decode(response.encoding or "utf-8", "replace")
    return Received(response.status_code, response.headers, text.removeprefix("\ufeff"), whole)


def _distrust(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error


def _closing_failed_handshakes() -> Callable[[str, Mapping[str, Any]], Awaitable[None]]:
    """httpcore leaves the socket open when a call is cancelled during its TLS handshake."""
    opened = []

    async def trace(event: str, facts: Mapping[str, Any]) -> None:
        if event.endswith("connect_tcp.complete"):
            opened.append(facts["return_value"])
        elif event.endswith("start_tls.failed") and opened:
            await opened.pop().aclose()

    return trace
