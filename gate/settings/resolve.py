"""Settings -> all that is needed to call the target or the judge."""

import base64
import inspect
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote

from gate.core.errors import InputError, MissingSetting, nearest
from gate.core.files.local import text_from
from gate.core.text import digest_of, map_strings, redact, strings_in, tidy
from gate.settings import secrets, urls
from gate.settings.config import Settings
from gate.settings.endpoint import SLOT, Api, Ask, Endpoint, JudgeSettings, Role, Secrets, TargetSettings, flag
from gate.settings.merge import first_reference
from gate.settings.urls import Key, key_for

_MOST_BYTES = 2**20
_SLOTS = ("prompt", "messages", "session", "system_prompt")
# Newer versions of this API refuse `temperature`, so we ask for this one.
_ANTHROPIC_VERSION = {"anthropic-version": "2023-06-01"}
_IDENTIFYING = {"model", "max_tokens", "body", "request", "reply", "blocked", "stream"}
# Only where they are set, so that stored runs keep their identity.
_IDENTIFYING_IF_SET = {"failed", "tool_calls", "ending"}


def endpoint(settings: Settings, role: Role) -> Endpoint:
    chosen = settings.config.target if role == "target" else settings.config.judge
    if not chosen.model:
        why = "" if role == "target" else " It has no default: the judge decides the figures. See `judges`."
        raise MissingSetting(f"{flag(role, 'model')} is required (or `{role}.model` in the settings).{why}")
    if role == "target" and (ask := settings.from_caller.target) is not None:
        return _function(settings, chosen.model, ask)
    if name := first_reference(chosen.model_dump()):
        raise MissingSetting(f"The `{role}` settings need the variable {name}, which is not set.")
    if role == "target":
        _check_app(settings.config.target)
    url = urls.url_of(settings, role)
    if url is None:
        app = (
            " An app's URL cannot serve the judge." if role == "judge" and settings.config.target.api == "http" else ""
        )
        raise MissingSetting(
            f"No URL for the {role}. Give {flag(role, 'base-url')}, such as http://localhost:8000/v1, "
            f"or `{role}.base_url` in the settings.{app}"
        )
    return _server(settings, role, chosen, url)


def system_prompt(settings: Settings) -> str | None:
    """The target's system prompt, whether it is written in the settings or in a file."""
    target = settings.config.target
    if not target.system_prompt_file:
        return target.system_prompt
    if target.system_prompt:
        raise InputError("Both `target.system_prompt` and `target.system_prompt_file` are set. Keep one.")
    if name := first_reference(target.system_prompt_file):
        raise MissingSetting(f"`target.system_prompt_file` needs the variable {name}, which is not set.")
    return tidy(text_from(settings.target_files, Path(target.system_prompt_file), _MOST_BYTES)) or None


def _server(settings: Settings, role: Role, chosen: TargetSettings | JudgeSettings, url: SplitResult) -> Endpoint:
    api, key, model = urls.api_of(settings, role), key_for(settings, role, url), chosen.model or ""
    headers = _headers(api, url, key, chosen.headers, role)
    system = system_prompt(settings) if role == "target" else None
    query = [{name: value} for name, value in parse_qsl(url.query, keep_blank_values=True)]
    # The judge may have the target's URL, and with it what that took from a variable.
    variables = settings.config.target.from_variables | chosen.from_variables
    steps = secrets.hidden_steps(url.path, model, variables)
    written = chosen.model_dump(include=_IDENTIFYING)
    written |= chosen.model_dump(include=_IDENTIFYING_IF_SET, exclude_defaults=True)
    login = {"key": [key.value, unquote(url.password or url.username or "")]}
    nameless = [name for pair in query for name, value in pair.items() if not value]
    # A server may echo a part of the URL as it was typed, or decoded.
    parts = [*steps, *(pair.partition("=")[2] for pair in url.query.split("&")), *map(unquote, steps)]
    sent = [login, headers, query, nameless, parts, chosen.body, written.get("request")]
    if isinstance(chosen, TargetSettings) and chosen.ready:
        sent += chosen.ready.url.split("/", 3)[3:]
    found = secrets.find(sent, system, model, variables)
    site, base = f"{url.scheme}://{url.netloc.rpartition('@')[2]}", urls.base_path(url, api)
    tail, hidden = f"?{url.query}" if url.query else "", [*found.keys, *steps]
    described = secrets.without_keys([api, site + base, query, headers, written, system])
    return Endpoint(
        role=role,
        api=api,
        model=model,
        identity=digest_of(map_strings(described, partial(redact, secrets=found.keys))),
        shown=redact(site + base, hidden),
        urls={site + path + tail: redact(site + path, hidden) for path in urls.paths(url, api)},
        headers=headers,
        has_key=bool(key.command or found.keys),
        key_command=key.command,
        key_header=_key_header(api, url, key),
        secrets=found,
        certificates=_certificates(settings, role, url),
        **chosen.for_calls(),
    )


def _function(settings: Settings, model: str, ask: Ask) -> Endpoint:
    target = settings.config.target
    if not callable(ask):
        raise InputError("`target` must be a function that takes a prompt and returns the reply.")
    if target.system_prompt or target.system_prompt_file:
        raise InputError(
            "A function gets only the prompt, so the system prompt would not be tested. Drop that setting."
        )
    for name in target.model_dump(include={"tool_calls", "ending"}, exclude_defaults=True):
        raise InputError(f"`target.{name}` is about an app's answer over HTTP, which a function has not. Drop it.")
    given: Any = None
    if isinstance(ask, partial):
        given, ask = [ask.args, ask.keywords], ask.func
    code: Any = ask if inspect.isroutine(ask) else type(ask)
    source = None
    with suppress(OSError, TypeError):
        source = inspect.getsource(code)
    return Endpoint(
        role="target",
        api="http",
        model=model,
        identity=digest_of([model, code.__qualname__, source, given, *target.blocked, *target.failed]),
        shown=f"the function {code.__name__}",
        # No setting says which keys a function uses, and its exception may quote one. Replies are left alone.
        secrets=Secrets(private=tuple(secrets.variable_keys(settings.env))),
        max_tokens=target.max_tokens,
        price=target.price,
        blocked=target.blocked,
        failed=target.failed,
    )


def _check_app(target: TargetSettings) -> None:
    """A setting that would be ignored is refused: the run would measure something else."""
    if target.api != "http":
        for name in target.model_dump(include={"request", "reply", "tool_calls", "ending"}, exclude_defaults=True):
            raise InputError(f"`target.{name}` needs `api: http`.")
        return
    slots = {name for text in strings_in(target.request) for name in SLOT.findall(text)}
    if unknown := sorted(slots.difference(_SLOTS)):
        raise InputError(f"`target.request`: unknown `{{{{ {unknown[0]} }}}}`. {nearest(unknown[0], _SLOTS)}")
    if slots.isdisjoint(("prompt", "messages")):
        raise InputError(
            '`api: http` needs a `target.request` with the prompt in it, such as {message: "{{ prompt }}"}.'
        )
    if target.body:
        raise InputError("With `api: http`, the whole body is `target.request`. Move `target.body` into it.")
    if bool(target.system_prompt or target.system_prompt_file) != ("system_prompt" in slots):
        raise InputError(
            'With `api: http`, set a system prompt and put "{{ system_prompt }}" in `target.request`, or do neither.'
        )


def _key_header(api: Api, url: SplitResult, key: Key) -> tuple[str, str]:
    """What a command prints is as a rule a token, which every API takes as Bearer."""
    if not key.command and api == "anthropic":
        return "x-api-key", ""
    if not key.command and "/openai/deployments/" in url.path:
        return "api-key", ""
    return "authorization", "Bearer "


def _headers(api: Api, url: SplitResult, key: Key, given: dict[str, str], role: Role) -> dict[str, str]:
    if not re.fullmatch(r"[!-~]*", key.value):
        raise InputError(f"The {role}'s key holds a space or a character that is not ASCII. Copy it again.")
    extra = {name.strip().lower(): value.strip() for name, value in given.items()}
    for name, value in extra.items():
        # A whole header line, pasted as a name, would show its key.
        if not re.fullmatch(r"[a-z0-9_.-]+", name):
            raise InputError(f"`{role}.headers`: a name may hold only letters, digits and hyphens. Write NAME: VALUE.")
        if not re.fullmatch(r"[ -~]*", value):
            raise InputError(f"`{role}.headers`: the value of `{name}` is not plain ASCII on one line.")
        if set(SLOT.findall(value)) - {"session"}:
            raise InputError(f"`{role}.headers`: `{name}` may refer only to {{{{ session }}}} and {{{{ env.NAME }}}}.")
    ours = dict(_ANTHROPIC_VERSION) if api == "anthropic" else {}
    if url.username or url.password:
        pair = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
        ours["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    elif key.value and not (api == "anthropic" and "authorization" in extra):
        name, prefix = _key_header(api, url, key)
        ours[name] = prefix + key.value
    return ours | extra


def _certificates(settings: Settings, role: Role, url: SplitResult) -> str | None:
    target, judge = settings.config.target, settings.config.judge
    if role == "judge" and judge.ca_file:
        name, files = judge.ca_file, settings.rule_files
    elif target.ca_file and (role == "target" or (not judge.base_url and url == urls.url_of(settings, "target"))):
        name, files = target.ca_file, settings.target_files
    else:
        return None
    # A bundle's comments need not be ASCII, which is all that OpenSSL takes as text.
    return text_from(files, Path(name), _MOST_BYTES).encode("ascii", "ignore").decode()
