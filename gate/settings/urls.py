"""Settings -> which API each endpoint speaks, at which URLs, and with which key.

A key never goes to a server that it was not meant for.
"""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from gate.core.errors import InputError, MissingSetting
from gate.settings.config import Settings
from gate.settings.endpoint import SLOT, Api, Role
from gate.settings.merge import first_reference

OPENROUTER = "https://openrouter.ai/api/v1"
ANTHROPIC = "https://api.anthropic.com/v1"
_OPENAI = "https://api.openai.com/v1"
_OPENAI_VARIABLES = ("OPENAI_BASE_URL", "VLLM_BASE_URL", "SGLANG_BASE_URL", "OLLAMA_BASE_URL")
_AZURE_OPENAI = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")
_ROUTES = {"openai": "/chat/completions", "anthropic": "/messages", "responses": "/responses"}
# What is left of `user:password@host` when a slash is missing before it, or stands in the password.
_STRAY_LOGIN = re.compile(r"@(localhost|[\w-]+:\d+|[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}|\d+(\.\d+){3})(:\d+)?(/|$)")
Origin = tuple[str, str | None, int]


def api_of(settings: Settings, role: Role) -> Api:
    """A judge that has no URL of its own speaks as the target does, unless that is an app."""
    target, judge = settings.config.target, settings.config.judge
    if role == "target":
        return target.api
    return judge.api or ("openai" if judge.base_url or target.api == "http" else target.api)


def url_of(settings: Settings, role: Role) -> SplitResult | None:
    target, api = settings.config.target, api_of(settings, role)
    usual = fallback_url(settings.env, api)
    if role == "target":
        written = target.base_url or usual
    else:
        inherited = None if target.api == "http" else target.base_url
        alike = (api == "anthropic") == (target.api == "anthropic")
        written = settings.config.judge.base_url or ((inherited or usual) if alike else (usual or inherited))
    if name := first_reference(written):
        raise MissingSetting(f"A `base_url` in the settings needs the variable {name}, which is not set.")
    return parse(written, role) if written else None


def fallback_url(variables: Mapping[str, str], api: Api = "openai") -> str | None:
    """The URL when the settings give none."""
    env = {name: value.strip() for name, value in variables.items()}
    if api == "http":
        return None
    if api == "anthropic":
        return env.get("ANTHROPIC_BASE_URL") or (ANTHROPIC if env.get("ANTHROPIC_API_KEY") else None)
    named = next(filter(None, map(env.get, _OPENAI_VARIABLES)), None)
    return named or (OPENROUTER if env.get("OPENROUTER_API_KEY") else None)


def parse(written: str, role: Role) -> SplitResult:
    written = written.strip()
    try:
        if "://" not in written:
            written = f"{'http' if _is_nearby(urlsplit('//' + written).hostname or '') else 'https'}://{written}"
        url = urlsplit(written)
        sound = url.scheme in ("http", "https") and url.hostname not in (None, "", "http", "https") and url.port != 0
        if sound and not (re.search(r"\s", written) or SLOT.search(written) or _has_stray_login(url)):
            return url
    except ValueError:
        pass
    # The URL is not quoted: it may hold a key.
    raise InputError(f"The {role}'s URL is not valid. Write it like https://llm.example.com/v1.")


def _has_stray_login(url: SplitResult) -> bool:
    # A query may hold an email address, but then it has a name.
    nameless = "" if "=" in url.query.partition("@")[0] else url.query
    return any(map(_STRAY_LOGIN.search, (url.path, url.fragment, nameless)))


def _is_nearby(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return "." not in host


def origin(url: SplitResult) -> Origin:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def base_path(url: SplitResult, api: Api) -> str:
    """The path without the API's own route."""
    if api == "http":
        return url.path
    base = re.sub(r"((/chat)?/completions|/messages|/responses)$", "", url.path.rstrip("/"))
    return "/openai/v1" if not base and api != "anthropic" and (url.hostname or "").endswith(_AZURE_OPENAI) else base


def paths(url: SplitResult, api: Api) -> list[str]:
    """Each path that the URL may mean, the likeliest first."""
    base = base_path(url, api)
    if api == "http":
        return [base]
    # Not every server's path ends in /v1, so none is extended, except as Anthropic's own clients do.
    bare = not url.path.strip("/") and not base
    short = api == "anthropic" and base == url.path.rstrip("/") and not base.endswith("/v1")
    return [f"{base}{version}{_ROUTES[api]}" for version in (("/v1", "") if bare or short else ("",))]


class Key(NamedTuple):
    value: str = ""
    command: str | None = None


def key_for(settings: Settings, role: Role, url: SplitResult) -> Key:
    if command := settings.from_caller.key_commands.get(role):
        return Key(command=command)
    own = (settings.config.target if role == "target" else settings.config.judge).api_key
    if own and (key := own.get_secret_value().strip()):
        return Key(key)
    target = None
    # A command may use the judge alone, and then the target's settings need not be complete.
    with suppress(InputError):
        target = url_of(settings, "target") if role == "judge" else None
    if target and _is_targets_server(settings, url, target) and any(inherited := key_for(settings, "target", target)):
        return inherited
    return Key(_providers_key(settings, role, url).strip())


def _is_targets_server(settings: Settings, judge: SplitResult, target: SplitResult) -> bool:
    ours, theirs = api_of(settings, "judge"), api_of(settings, "target")
    if theirs == "http" or origin(judge) != origin(target):
        return False
    # A gateway may pass each path on to another provider, with the key.
    return (ours == "anthropic") == (theirs == "anthropic") or base_path(judge, ours) == base_path(target, theirs)


def _providers_key(settings: Settings, role: Role, url: SplitResult) -> str:
    env, api, here = settings.env, api_of(settings, role), origin(url)
    if api == "http":
        return ""
    if here == origin(urlsplit(OPENROUTER)) and env.get("OPENROUTER_API_KEY", "").strip():
        return env["OPENROUTER_API_KEY"]
    provider, usual = ("ANTHROPIC", ANTHROPIC) if api == "anthropic" else ("OPENAI", _OPENAI)
    home = parse(env.get(f"{provider}_BASE_URL", "").strip() or usual, role)
    return env.get(f"{provider}_API_KEY", "") if here == origin(home) else ""
