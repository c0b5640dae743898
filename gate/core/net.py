"""What every HTTP client here shares: whom to trust, and when to try again."""

import math
import os
import ssl
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import certifi

from gate.core.errors import InputError

_Result = TypeVar("_Result")


def retrying(call: Callable[[], _Result], pause: Callable[[BaseException], float | None]) -> _Result:
    """Up to three tries. `pause` gives the seconds to wait after an error: 0 for a short while, None to give up."""
    from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

    def wait(state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        return (pause(error) if error else None) or 0.5 * state.attempt_number

    again = retry_if_exception(lambda error: pause(error) is not None)
    return Retrying(retry=again, stop=stop_after_attempt(3), wait=wait, reraise=True)(call)


def public_url(written: str) -> str:
    """Without a login or a query. Empty if it is mistyped, since a password could then stand anywhere in it."""
    import httpx

    with suppress(httpx.InvalidURL):
        if (url := httpx.URL(written)).scheme in ("http", "https") and url.host:
            return str(url.copy_with(userinfo=b"", query=None, fragment=None))
    return ""


def retry_after(headers: Mapping[str, str], now: datetime | None = None) -> float | None:
    """The seconds that a response's headers ask for, if they do."""
    if (milliseconds := _amount(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    written = headers.get("retry-after", "")
    if (seconds := _amount(written)) is not None:
        return seconds
    try:
        when = parsedate_to_datetime(written)
        return max(0.0, (when.replace(tzinfo=when.tzinfo or UTC) - (now or datetime.now(UTC))).total_seconds())
    except (ValueError, OverflowError):
        return None


def _amount(written: str) -> float | None:
    try:
        number = float(written)
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None


def trust(certificates: str | None = None) -> ssl.SSLContext:
    """The usual authorities, plus those in SSL_CERT_FILE and SSL_CERT_DIR, plus `certificates` (PEM)."""
    file = os.environ.get("SSL_CERT_FILE")
    try:
        named = Path(file).read_text("ascii", "ignore") if file else None
        return _trust(named, os.environ.get("SSL_CERT_DIR") or None, certificates)
    except (OSError, ValueError):
        names = [
            *(["the `ca_file`"] if certificates is not None else []),
            *([f"SSL_CERT_FILE ({file})"] if file else []),
        ]
        raise InputError(f"No certificates could be read from {' or '.join(names)}. Give a PEM file.") from None


# Loading the usual authorities takes tens of milliseconds.
@lru_cache(8)
def _trust(named: str | None, folder: str | None, certificates: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=certifi.where(), capath=folder)
    for more in (named, certificates):
        if more is not None:
            context.load_verify_locations(cadata=more)
    return context
