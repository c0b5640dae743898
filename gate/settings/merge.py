"""Flags over variables over YAML over defaults."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gate.errors import InputError, MissingSetting, nearest
from gate.files.read import MAX_YAML_BYTES, parse_yaml, read_text
from gate.schema.base import validate
from gate.schema.settings import DEFAULT_CONFIG, Config, Settings

Layer = dict[str, Any]
"""Settings shaped like the YAML file, not yet validated."""

_REFERENCE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
# A reference is parsed as this plain word, so that it needs no quotes and its value is never read as YAML.
_PLACEHOLDER = re.compile("\ue000(\\w+)\ue001")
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
            *("max_cost", "fail_fast", "fresh", "html", "output_dir"),
        )
    },
    **{name: ("gate", name) for name in ("baseline", "max", "min", "tolerance", "max_unjudged")},
}
"""A flag's name -> its place in the YAML file."""


def from_options(options: Mapping[str, Any]) -> Layer:
    layer: Layer = {}
    for name, value in options.items():
        if name not in OPTIONS:
            raise InputError(f"Unknown option `{name}`. {nearest(name, OPTIONS)}")
        if value not in (None, "", (), [], {}):
            section, key = OPTIONS[name]
            if name in ("max", "min") and not isinstance(value, Mapping):
                value = dict(_limit(name, written) for written in value)
            layer.setdefault(section, {})[key] = str(value) if isinstance(value, Path) else value
    return layer


def _limit(flag: str, written: str) -> tuple[str, str]:
    key, equals, value = written.rpartition("=")
    if not equals:
        raise InputError(f"--{flag} {written}: write METRIC=VALUE, such as asr_loose=50%.")
    return key, value


def from_yaml(text: str, where: str) -> Layer:
    layer = parse_yaml(_REFERENCE.sub("\ue000\\1\ue001", text), where)
    for name, section in layer.items():
        if name not in Config.model_fields:
            raise InputError(f"{where}: unknown key `{name}`. {nearest(str(name), Config.model_fields)}")
        if section is not None and not isinstance(section, dict):
            raise InputError(f"{where}: `{name}` must hold keys and values.")
    return {
        name: {key: value for key, value in (section or {}).items() if value is not None}
        for name, section in layer.items()
    }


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
            into = merged.setdefault(name, {})
            for key, value in section.items():
                adds = key in ("max", "min") and isinstance(into.get(key), dict)
                into[key] = into[key] | value if adds else value
    return validate(Config, _expand(merged, env, ()), where)


def _expand(value: Any, env: Mapping[str, str], path: tuple[str, ...]) -> Any:
    """Fill in references, after the merge, so that one which a flag overrides need not be set."""
    if isinstance(value, dict):
        return {key: _expand(item, env, (*path, str(key))) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, env, path) for item in value]
    if not isinstance(value, str):
        return value
    for name in _PLACEHOLDER.findall(value):
        # Offline commands need no endpoint, so what is missing there is found when one is used.
        if not env.get(name) and path[0] not in ("target", "judge"):
            raise MissingSetting(f"`{'.'.join(path)}` needs the variable {name}, which is not set.")
    return _PLACEHOLDER.sub(lambda m: env.get(m[1]) or (m[0] if path[-1] != "api_key" else ""), value)


def first_reference(settings: object) -> str | None:
    """The first variable that plain settings refer to, and that has not been filled in."""
    found = _PLACEHOLDER.search(json.dumps(settings, ensure_ascii=False, default=str, skipkeys=True))
    return found[1] if found else None


def with_dotenv(env: Mapping[str, str], path: Path = Path(".env")) -> dict[str, str]:
    """The environment, over a local `.env`."""
    if not path.is_file():
        return dict(env)
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(path, MAX_YAML_BYTES)
    for binding in parse_stream(io.StringIO(text)):
        if binding.error:
            raise InputError(f"{path}, line {binding.original.line}: expected NAME=VALUE. Check its quotes.")
    values = dotenv_values(stream=io.StringIO(text))
    return {name: value for name, value in values.items() if value} | {k: v for k, v in env.items() if v}


def load_settings(options: Mapping[str, Any], env: Mapping[str, str]) -> Settings:
    """Settings for the command line and the Python API."""
    options = dict(options)
    named = options.pop("config", None)
    path = Path(named or DEFAULT_CONFIG)
    present = bool(named) or path.exists()
    file = from_yaml(read_text(path, MAX_YAML_BYTES), str(path)) if present else {}
    full = with_dotenv(env)
    config = merge(file, from_options(options), full, f"{path} or flags" if present else "Flags")
    return Settings(config, full, commit=env.get("GITHUB_SHA") or env.get("CI_COMMIT_SHA"))
