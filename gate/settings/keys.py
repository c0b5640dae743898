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
