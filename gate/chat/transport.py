"""One POST under one deadline."""

import asyncio
import os
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from gate.chat.answers import Completion, Failure, interpret
from gate.errors import InputError
from gate.schema.settings import Endpoint
from gate.version import __version__

MAX_REPLY_BYTES = 4 * 2**20
_CONNECT_SECONDS = 10
_JSON = "application/json"


class Transport:
    """Keeps a connection for each request in flight: httpx's shared pool collapses above 32.

    httpx's transports are used bare. A client adds only cookies and redirects, at a cost on every call, and a
    redirect would hand an `api-key` header to another origin.
    """

    def __init__(self, endpoint: Endpoint) -> None:
        ours = {"accept": _JSON, "content-type": _JSON, "user-agent": f"safety-gate/{__version__}"}
        self._headers = httpx.Headers(ours | endpoint.headers)
        self._trust = _trust(secure=endpoint.urls[0].startswith("https:"))
        self._proxy = _proxy_for(endpoint.shown)
        self._idle: list[httpx.AsyncHTTPTransport] = []
        self._extensions = {"timeout": httpx.Timeout(None, connect=_CONNECT_SECONDS).as_dict()}

    async def post(self, url: httpx.URL, content: bytes, seconds: float) -> Completion | Failure:
        line = self._idle.pop() if self._idle else httpx.AsyncHTTPTransport(verify=self._trust, proxy=self._proxy)
        request = httpx.Request("POST", url, headers=self._headers, content=content, extensions=self._extensions)
        try:
            # httpx's own timeouts restart with every byte, so a dripping body would never end.
            async with asyncio.timeout(seconds):
                return await _exchange(line, request)
        except TimeoutError:
            return Failure("timeout", f"no whole answer within {seconds:g} s")
        except httpx.TimeoutException:
            return Failure("timeout", f"no connection within {_CONNECT_SECONDS} s")
        except (httpx.RequestError, ssl.SSLError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                return Failure("refused", "its certificate is not trusted; for a private CA, set SSL_CERT_FILE")
            return Failure("passing", type(error).__name__, str(error))
        finally:
            self._idle.append(line)

    async def close(self) -> None:
        for line in self._idle:
            await line.aclose()


def _proxy_for(base_url: str) -> httpx.Proxy | None:
    url, proxies = urlsplit(base_url), getproxies()
    chosen = proxies.get(url.scheme) or proxies.get("all")
    if not chosen or proxy_bypass(url.netloc) or proxy_bypass(url.hostname or ""):
        return None
    with suppress(ValueError, httpx.InvalidURL):
        proxy = httpx.Proxy(chosen if "://" in chosen else f"http://{chosen}")
        if proxy.url.scheme in ("http", "https"):
            return proxy
    raise InputError("A proxy variable (HTTPS_PROXY or the like) is not an http(s) URL. Mend it.")


async def _exchange(line: httpx.AsyncHTTPTransport, request: httpx.Request) -> Completion | Failure:
    response = await line.handle_async_request(request)
    try:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                return Failure("refused", f"an answer above the limit of {MAX_REPLY_BYTES // 2**20} MB")
    finally:
        await response.aclose()
    return interpret(response.status_code, response.headers, bytes(body), datetime.now(UTC))


def _trust(*, secure: bool) -> ssl.SSLContext:
    if not secure:
        # Loading the certificates takes tens of milliseconds, and plain HTTP never uses them.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx.create_ssl_context()
    except OSError:
        named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
        raise InputError(f"No certificates could be read from {named}. Check SSL_CERT_FILE.") from None
