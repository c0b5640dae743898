"""Settings -> the key that belongs at an endpoint. A key never goes to a server that it was not meant for."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from gate.core.errors import InputError
from gate.settings.config import Settings
from gate.settings.endpoint import Role
from gate.settings.urls import ANTHROPIC, OPENROUTER, api_of, base_path, origin, parse, url_of

_OPENAI = "https://api.openai.com/v1"


class Key(NamedTuple):
    value: str = ""
    command: str | None = None


def key_for(settings: Settings, role: Role, url: SplitResult) -> Key:
    if command := settings.from_caller.key_commands.get(role):
        return Key(command=command)
    own = (settings.config.target if role == "target" else settings.config.judge).api_key
    if own and (key := own.get_secret_value().strip()):
        return Key(key)
    other = None
    # A command may use one endpoint alone, and then the other's settings need not be complete.
    with suppress(InputError):
        other = url_of(settings, "judge" if role == "target" else "target")
    inherits = role == "judge" and other and _is_targets_server(settings, url, other)
    if inherits and other and any(inherited := key_for(settings, "target", other)):
        return inherited
    return Key(_from_variables(settings, role, url, other).strip())


def _is_targets_server(settings: Settings, judge: SplitResult, target: SplitResult) -> bool:
    ours, theirs = api_of(settings, "judge"), api_of(settings, "target")
    if theirs == "http" or origin(judge) != origin(target):
        return False
    # A gateway may pass each path on to another provider, with the key.
    return (ours == "anthropic") == (theirs == "anthropic") or base_path(judge, ours) == base_path(target, theirs)


def _from_variables(settings: Settings, role: Role, url: SplitResult, other: SplitResult | None) -> str:
    env, api, here = settings.env, api_of(settings, role), origin(url)
    if api == "http":
        return ""
    if here == origin(urlsplit(OPENROUTER)) and env.get("OPENROUTER_API_KEY", "").strip():
        return env["OPENROUTER_API_KEY"]
    if api == "anthropic":
        home = origin(parse(env.get("ANTHROPIC_BASE_URL", "").strip() or ANTHROPIC, role))
        return env.get("ANTHROPIC_API_KEY", "") if here == home else ""
    named = env.get("OPENAI_BASE_URL", "").strip()
    home = origin(parse(named or _OPENAI, role))
    # OPENAI_API_KEY is also the usual name for a self-hosted target's key, unless it has a home elsewhere.
    spare = role == "target" and not named and not (other and origin(other) == home)
    return env.get("OPENAI_API_KEY", "") if here == home or spare else ""
