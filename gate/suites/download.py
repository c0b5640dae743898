"""Downloads datasets once. A target's replies are never cached: a deployed model changes under its name."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
from filelock import FileLock
from platformdirs import user_cache_path
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt

from gate.core.errors import Inconclusive, InputError
from gate.core.files.read import MAX_FILE_BYTES, read_bytes
from gate.core.files.write import replace_file
from gate.core.net import retry_after, trust
from gate.core.suite import Source
from gate.core.text import digest, one_line, public_url

_REMEDY = "Pass a local copy with `--dataset`, or try again."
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


class _Passing(Exception):
    """A failure that another try may not meet."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


def cache_folder(env: Mapping[str, str]) -> Path:
    chosen = env.get("SAFETY_GATE_CACHE") or env.get("BANGLASAFE_CACHE")
    return Path(chosen) if chosen else user_cache_path("safety-gate")


def fetch(source: Source, revision: str, env: Mapping[str, str]) -> Download:
    url, headers, name = _address(source, revision, env)
    path = cache_folder(env) / (name if source.shared_cache else f"{digest(url)}-{name}")
    places = [path]
    if tool := source.shared_cache:
        places.append(Path(env.get(f"{tool.upper()}_CACHE") or Path.home() / ".cache" / tool) / name)
    if found := _cached(places, source):
        return found
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if found := _cached(places, source):
            return found
        found = _download(url, headers)
        if not _intact(found.data, source):
            raise Inconclusive(f"{public_url(url)} is not the expected file: its SHA-256 differs. {_REMEDY}")
        replace_file(Path(f"{path}.commit"), found.commit or "")
        replace_file(path, found.data)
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
        if path.is_file() and _intact(data := read_bytes(path), source):
            note = Path(f"{path}.commit")
            return Download(data, (note.read_text("utf-8") if note.is_file() else "") or None)
    return None


def _intact(data: bytes, source: Source) -> bool:
    return bool(data) and source.sha256 in (None, hashlib.sha256(data).hexdigest())


def _download(url: str, headers: dict[str, str]) -> Download:
    retrying = Retrying(retry=retry_if_exception_type(_Passing), stop=stop_after_attempt(3), wait=_pause, reraise=True)
    try:
        return retrying(_get, url, headers)
    except _Passing as failure:
        raise Inconclusive(f"Could not download {public_url(url)}: {failure}. {_REMEDY}") from None


def _pause(state: RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    asked = failure.wait if isinstance(failure, _Passing) else None
    return 0.5 * state.attempt_number if asked is None else min(asked, _LONGEST_WAIT)


def _get(url: str, headers: dict[str, str]) -> Download:
    try:
        # httpx drops Authorization when a redirect leaves the origin.
        with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=30, verify=trust()) as response:
            _raise_for(response, url)
            data = bytearray()
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_FILE_BYTES:
                    raise InputError(f"{public_url(url)} is larger than the maximum of {MAX_FILE_BYTES // 2**20} MB.")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise _Passing(type(error).__name__) from None
    if not data.strip() or data.lstrip().startswith(b"<"):
        raise _Passing("the answer was empty or a web page, not rows")
    commits = (hop.headers.get("x-repo-commit", "") for hop in (*response.history, response))
    return Download(bytes(data), next((c for c in commits if re.fullmatch("[0-9a-f]{40}", c)), None))


def _raise_for(response: httpx.Response, url: str) -> None:
    status = response.status_code
    if status in (408, 429) or status >= 500:
        # The Hub names its wait in a header of its own.
        asked = re.search(r"\bt=(\d+)", response.headers.get("ratelimit", ""))
        raise _Passing(f"HTTP {status}", float(asked[1]) if asked else retry_after(response.headers))
    if status != 200:
        code = response.headers.get("x-error-code", "")
        kind = InputError if code in ("RevisionNotFound", "EntryNotFound") else Inconclusive
        cause = _HUB_ERRORS.get(code, one_line(f"HTTP {status} {code}", 80))
        raise kind(f"Could not download {public_url(url)}: {cause}. Or pass a local copy with `--dataset`.")
