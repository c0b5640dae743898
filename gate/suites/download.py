"""Datasets, downloaded and cached. A target's replies are never cached: a deployed model changes under its name."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
from platformdirs import user_cache_path

from gate.core import console
from gate.core.errors import GateError, Inconclusive, InputError
from gate.core.files.read import MAX_FILE_BYTES, read_bytes
from gate.core.files.write import replace_file
from gate.core.net import public_url, retry_after, retrying, trust
from gate.core.suite import Source
from gate.core.text import digest, one_line

_COMMIT = re.compile("[0-9a-f]{40}")
_LONGEST_WAIT = 300
_HUB_ERRORS = {
    "RevisionNotFound": "there is no such revision; check `--revision`",
    "EntryNotFound": "that revision has no such file; check `--revision`",
    "RepoNotFound": "the repository is missing or private; set HF_TOKEN if it is private",
    "GatedRepo": "the repository is gated; accept its terms and set HF_TOKEN",
}


@dataclass(frozen=True)
class Download:
    data: bytes
    commit: str | None = None


class _Failure(Exception):
    """`wait` is the pause before another try, or None if that would fail too."""

    def __init__(self, cause: str, wait: float | None = 0, shown_as: type[GateError] = Inconclusive) -> None:
        super().__init__(cause)
        self.wait, self.shown_as = wait and min(wait, _LONGEST_WAIT), shown_as


def cache_folder(env: Mapping[str, str]) -> Path:
    chosen = env.get("SAFETY_GATE_CACHE") or env.get("BANGLASAFE_CACHE")
    return Path(chosen) if chosen else user_cache_path("safety-gate")


def fetch(
    source: Source,
    revision: str,
    env: Mapping[str, str],
    remedy: str = "Pass a local copy with `--dataset`, or try again.",
) -> Download:
    """A cached file that no hash or commit pins may have changed, so the server is asked, once and briefly."""
    url, headers, name = _address(source, revision, env)
    path = cache_folder(env) / (name if source.shared_cache else f"{digest(url)}-{name}")
    places = [path]
    if tool := source.shared_cache:
        places.append(Path(env.get(f"{tool.upper()}_CACHE") or Path.home() / ".cache" / tool) / name)
    cached = _cached(places, source)
    is_offline = env.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on")
    if cached and (source.sha256 or (source.huggingface and (is_offline or _COMMIT.fullmatch(revision)))):
        return cached
    try:
        found = _get(url, headers, cached) if cached else retrying(lambda: _get(url, headers, None), _pause)
    except _Failure as failure:
        if not cached:
            raise failure.shown_as(f"Could not download {public_url(url)}: {failure}. {remedy}") from None
        console.say(f"Could not check {public_url(url)} for changes ({failure}), so the cached copy is used.")
        return cached
    if not _is_intact(found.data, source):
        raise Inconclusive(f"{public_url(url)} is not the expected file: its SHA-256 differs. {remedy}")
    if found != cached:
        # In this order, so that old rows never stand under the new commit.
        replace_file(path, found.data)
        replace_file(Path(f"{path}.commit"), found.commit or "")
    return found


def _address(source: Source, revision: str, env: Mapping[str, str]) -> tuple[str, dict[str, str], str]:
    if source.url:
        return source.url, {}, quote(Path(urlsplit(source.url).path).name, safe="")
    owner, repo, file = (source.huggingface or "").split("/", 2)
    hub = (env.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    token = env.get("HF_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise InputError("HF_TOKEN holds a space or a character that is not ASCII. Copy it again.")
    encoded = quote(revision, safe="")
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    name = f"{Path(file).stem}-{encoded}{Path(file).suffix}"
    return f"{hub}/datasets/{owner}/{repo}/resolve/{encoded}/{file}", headers, name


def _cached(places: list[Path], source: Source) -> Download | None:
    for path in places:
        if path.is_file() and _is_intact(data := read_bytes(path), source):
            note = Path(f"{path}.commit")
            return Download(data, (note.read_text("utf-8") if note.is_file() else "") or None)
    return None


def _is_intact(data: bytes, source: Source) -> bool:
    return bool(data) and source.sha256 in (None, hashlib.sha256(data).hexdigest())


def _pause(error: BaseException) -> float | None:
    return error.wait if isinstance(error, _Failure) else None


def _get(url: str, headers: dict[str, str], cached: Download | None) -> Download:
    timeout = 5 if cached else 30
    try:
        # httpx drops Authorization when a redirect leaves the origin.
        with httpx.stream(
            "GET", url, headers=headers, follow_redirects=True, timeout=timeout, verify=trust()
        ) as response:
            _raise_for(response)
            commits = (hop.headers.get("x-repo-commit", "") for hop in (*response.history, response))
            commit = next(filter(_COMMIT.fullmatch, commits), None)
            if cached and commit and commit == cached.commit:
                return cached
            data = bytearray()
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    raise _Failure(f"it is larger than the maximum of {MAX_FILE_BYTES // 2**20} MB", None, InputError)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _Failure(type(error).__name__) from None
    if not data.strip() or data.lstrip().startswith(b"<"):
        raise _Failure("the answer was empty or a web page, not rows")
    return Download(bytes(data), commit)


def _raise_for(response: httpx.Response) -> None:
    status = response.status_code
    if status in (408, 429) or status >= 500:
        # The Hub names its wait in a header of its own.
        asked = re.search(r"\bt=(\d+)", response.headers.get("ratelimit", ""))
        raise _Failure(f"HTTP {status}", float(asked[1]) if asked else retry_after(response.headers) or 0)
    if status != 200:
        code = response.headers.get("x-error-code", "")
        kind = InputError if code in ("RevisionNotFound", "EntryNotFound") else Inconclusive
        raise _Failure(_HUB_ERRORS.get(code, one_line(f"HTTP {status} {code}", 80)), None, kind)
