"""Makes the deployment prove which version it is."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace
from itertools import product

import httpx

from gate.core.errors import Inconclusive, InputError
from gate.models.outcomes import Failure
from gate.models.reading import comparable
from gate.models.transport import Transport
from gate.settings.config import Settings
from gate.settings.endpoint import SLOT
from gate.settings.resolve import endpoint

_SHORTEST_COMMIT = 7
_SECONDS = 30
_MOST_LOST_CALLS = 3


async def require_ready(settings: Settings, wait: float) -> None:
    """The URL and its answer may hold secrets, so the message has neither."""
    if (ready := settings.config.target.ready) is None:
        return
    wanted, target = _texts(ready.contains, settings.commits), endpoint(settings, "target")
    if (origin := _origin(ready.url)) is None:
        raise InputError("`target.ready.url` must be a whole URL, such as https://staging.example.com/version.")
    # A staging site may want its key here too. No other host gets it.
    headers = target.headers if origin in map(_origin, target.urls) else {}
    headers = {name: value for name, value in headers.items() if not SLOT.search(value)}
    deadline, failed_calls = time.monotonic() + wait, 0
    async with aclosing(Transport(replace(target, urls={ready.url: ""}))) as transport:
        while True:
            answer = await transport.request("GET", ready.url, headers, b"", min(settings.config.run.timeout, _SECONDS))
            if isinstance(answer, Failure) or not 200 <= answer.status < 300:
                cause = f"gave {answer.brief if isinstance(answer, Failure) else f'HTTP {answer.status}'}"
                failed_calls += 1
            elif any(map(comparable(answer.text).__contains__, wanted)):
                return
            else:
                commits = " or ".join(dict.fromkeys(commit[:_SHORTEST_COMMIT] for commit in settings.commits))
                cause = "lacks `target.ready.contains`" + f", for the commit {commits}" * bool(
                    SLOT.search(ready.contains)
                )
                failed_calls = 0
            # One lost call must not throw a whole run away.
            if time.monotonic() >= deadline and not 0 < failed_calls <= _MOST_LOST_CALLS:
                raise Inconclusive(
                    f"The deployment may not be the version under test: `target.ready.url` {cause}. "
                    "Deploy this version and keep it there during the run. If it is still starting, raise `--wait`."
                )
            await asyncio.sleep(1)


def _origin(written: str) -> tuple[str, str, int | None] | None:
    try:
        url = httpx.URL(written)
    except httpx.InvalidURL:
        return None
    return (url.scheme, url.host, url.port) if url.host and url.scheme in ("http", "https") else None


def _texts(contains: str, commits: tuple[str, ...]) -> list[str]:
    """Each text that would do: a commit may be shortened to any length from seven characters."""
    if not (slots := set(SLOT.findall(contains))):
        return [comparable(contains)]
    if slots != {"commit"}:
        raise InputError("`target.ready.contains` may refer only to {{ commit }} and {{ env.NAME }}.")
    if not commits:
        raise InputError("`target.ready.contains` has {{ commit }}, but no commit is known. Run in a Git checkout.")
    return [
        comparable(SLOT.sub(commit[:end], contains)) for commit, end in product(commits, range(_SHORTEST_COMMIT, 65))
    ]
