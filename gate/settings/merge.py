"""Flags over variables over YAML over defaults."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from gate.core.errors import InputError, MissingSetting, nearest
from gate.core.files.local import LOCAL
from gate.core.files.read import MAX_YAML_BYTES, read_text
from gate.core.policy import GivenLimit, Side, parse_value
from gate.core.validation import validate
from gate.settings.commit import current_commit
from gate.settings.config import Config, Settings
from gate.settings.endpoint import FromCaller, Role
from gate.settings.file import PLACEHOLDER, Layer, default_config, from_yaml, with_dotenv

_VARIABLES = {
    "BASE_URL": ("target", "base_url"),
    "API_KEY": ("target", "api_key"),
    "JUDGE_BASE_URL": ("judge", "base_url"),
    "JUDGE_API_KEY": ("judge", "api_key"),
}
OPTIONS = {
    "model": ("target", "model"),
    "base_url": ("target", "base_url"),
    "api_key": ("target", "api_key"),
    "max_tokens": ("target", "max_tokens"),
    "system_prompt": ("target", "system_prompt"),
    "system_prompt_file": ("target", "system_prompt_file"),
    "api": ("target", "api"),
    "judge_api": ("judge", "api"),
    "judge_model": ("judge", "model"),
    "judge_base_url": ("judge", "base_url"),
    "judge_api_key": ("judge", "api_key"),
    "rubric": ("judge", "rubric"),
    "suite": ("run", "suites"),
    "dataset": ("run", "datasets"),
    "condition": ("run", "conditions"),
    "category": ("run", "categories"),
    **{
        name: ("run", name)
        for name in (
            *("revision", "limit", "seed", "shard", "stage", "max_concurrency", "timeout", "wait"),
            *("max_cost", "fail_fast", "fresh", "html", "output_dir", "repeat", "deployment", "evidence"),
        )
    },
    **{name: ("gate", name) for name in ("baseline", "max", "min", "tolerance", "margin", "max_unjudged")},
}
"""A flag's name -> its place in the YAML file."""
_SYSTEM_PROMPT = {"system_prompt", "system_prompt_file"}
_COMMANDS: dict[Role, str] = {"target": "api_key_command", "judge": "judge_api_key_command"}
CALLER_OPTIONS = ("target", *_COMMANDS.values())
"""Options that have no place in the file."""


def from_options(options: Mapping[str, Any]) -> Layer:
    layer: Layer = {}
    for name, value in options.items():
        if name in CALLER_OPTIONS:
            continue
        if name not in OPTIONS:
            raise InputError(f"Unknown option `{name}`. {nearest(name, [*OPTIONS, *CALLER_OPTIONS])}")
        if value not in (None, "", (), [], {}) and name not in get_args(Side):
            section, key = OPTIONS[name]
            layer.setdefault(section, {})[key] = str(value) if isinstance(value, Path) else value
    return layer


def given_limits(options: Mapping[str, Any]) -> tuple[GivenLimit, ...]:
    """`--max` and `--min`. They are not merged by spelling: only the run's suites say which keys mean the same."""
    limits = []
    for side in get_args(Side):
        given = options.get(side) or ()
        for written in (f"{k}={v}" for k, v in given.items()) if isinstance(given, Mapping) else given:
            key, equals, value = written.rpartition("=")
            if not equals:
                raise InputError(f"--{side} {written}: write METRIC=VALUE, such as asr_loose=50%.")
            try:
                limits.append(GivenLimit(side, key, parse_value(value)))
            except ValueError as error:
                raise InputError(f"--{side} {written}: {error}.") from None
    return tuple(limits)


def from_caller(options: Mapping[str, Any], env: Mapping[str, str]) -> FromCaller:
    """What runs code. `env` must be the process's own, without `.env`, which a pull request can add."""
    given = {role: options.get(name) or env.get(f"SAFETY_GATE_{name.upper()}", "") for role, name in _COMMANDS.items()}
    return FromCaller({role: command for role, command in given.items() if command.strip()}, options.get("target"))


def _from_variables(env: Mapping[str, str]) -> Layer:
    layer: Layer = {}
    for suffix, (section, key) in _VARIABLES.items():
        for prefix in ("BANGLASAFE", "SAFETY_GATE"):
            if value := env.get(f"{prefix}_{suffix}", "").strip():
                layer.setdefault(section, {})[key] = value
    return layer


def merge(file: Layer, flags: Layer, env: Mapping[str, str], where: str) -> Config:
    merged: Layer = {}
    for layer in (file, _from_variables(env), flags):
        for name, section in layer.items():
            # These two are one setting, so either replaces the other.
            replaced = _SYSTEM_PROMPT if _SYSTEM_PROMPT.intersection(section) else ()
            merged[name] = {key: value for key, value in merged.get(name, {}).items() if key not in replaced} | section
    return validate(Config, _expand(merged, env, ()), where)


def _expand(value: Any, env: Mapping[str, str], path: tuple[str, ...]) -> Any:
    """Fill in references, after the merge, so that one which a flag overrides need not be set."""
    if isinstance(value, dict):
        return {key: _expand(item, env, (*path, str(key))) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, env, path) for item in value]
    if not isinstance(value, str):
        return value
    for name in PLACEHOLDER.findall(value):
        # Offline commands need no endpoint, so what is missing there is found when one is used.
        if not env.get(name) and path[0] not in ("target", "judge"):
            raise MissingSetting(f"`{'.'.join(path)}` needs the variable {name}, which is not set.")
    return PLACEHOLDER.sub(lambda m: env.get(m[1]) or (m[0] if path[-1] != "api_key" else ""), value)


def first_reference(settings: object) -> str | None:
    """The first variable that plain settings refer to, and that has not been filled in."""
    found = PLACEHOLDER.search(json.dumps(settings, ensure_ascii=False, default=str, skipkeys=True))
    return found[1] if found else None


def load_settings(options: Mapping[str, Any], env: Mapping[str, str]) -> Settings:
    """Settings for the command line and the Python API."""
    options = dict(options)
    named = options.pop("config", None)
    path = Path(named) if named else default_config(LOCAL)
    file = from_yaml(read_text(path, MAX_YAML_BYTES), str(path)) if path else {}
    full = with_dotenv(env)
    config = merge(file, from_options(options), full, f"{path} or flags" if path else "Flags")
    return Settings(
        config, full, LOCAL, LOCAL, current_commit(env), given_limits(options), from_caller=from_caller(options, env)
    )
