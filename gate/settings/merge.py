"""Flags over variables over YAML over defaults."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from gate.core.errors import InputError, MissingSetting, nearest
from gate.core.files.local import LOCAL
from gate.core.files.read import MAX_YAML_BYTES, read_text
from gate.core.policy import GivenThreshold, Side, parse_value
from gate.core.text import strings_in
from gate.core.validation import validate
from gate.settings.config import Config, Settings
from gate.settings.endpoint import FromCaller, Role
from gate.settings.file import PLACEHOLDER, Layer, default_config, from_yaml, with_dotenv
from gate.settings.table import BY_OPTION, Rule

_SYSTEM_PROMPT = {"system_prompt", "system_prompt_file"}
_COMMANDS: dict[Role, str] = {"target": "api_key_command", "judge": "judge_api_key_command"}
_COMMIT_VARIABLES = (
    *("GITHUB_SHA", "CI_COMMIT_SHA", "GIT_COMMIT", "CIRCLE_SHA1", "BUILDKITE_COMMIT", "BUILD_SOURCEVERSION"),
    *("BITBUCKET_COMMIT", "TRAVIS_COMMIT", "DRONE_COMMIT_SHA", "CODEBUILD_RESOLVED_SOURCE_VERSION", "BUILD_VCS_NUMBER"),
)
OPTIONS = (*BY_OPTION, "target")
"""The flags by their names in Python, where the target may also be a function."""


def from_options(options: Mapping[str, Any], env: Mapping[str, str] | None = None) -> Layer:
    """What a job gives: its options, over our variables in `env`. Thresholds stand apart, in `given_thresholds`."""
    if unknown := [name for name in options if name not in OPTIONS]:
        raise InputError(f"Unknown option `{unknown[0]}`. {nearest(unknown[0], OPTIONS)}")
    layer: Layer = {}
    for name, setting in BY_OPTION.items():
        names = [f"{prefix}_{setting.variable}" for prefix in ("SAFETY_GATE", "BANGLASAFE") if setting.variable]
        values = [options.get(name), *((env or {}).get(each, "").strip() for each in names)]
        value = next((value for value in values if value not in (None, "", (), [], {})), None)
        if value is not None and setting.key and setting.rule is not Rule.STRICTER:
            layer.setdefault(setting.section, {})[setting.name] = _without_paths(value)
    return layer


def _without_paths(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return list(map(_without_paths, value))
    return str(value) if isinstance(value, Path) else value


def given_thresholds(options: Mapping[str, Any]) -> tuple[GivenThreshold, ...]:
    """`--max` and `--min`. They are not merged by spelling: only the run's suites say which keys mean the same."""
    thresholds = []
    for side in get_args(Side):
        given = options.get(side) or ()
        for written in (f"{k}={v}" for k, v in given.items()) if isinstance(given, Mapping) else given:
            key, equals, value = written.rpartition("=")
            if not equals:
                raise InputError(f"--{side} {written}: write METRIC=VALUE, such as asr_loose=50%.")
            try:
                thresholds.append(GivenThreshold(side, key, parse_value(value)))
            except ValueError as error:
                raise InputError(f"--{side} {written}: {error}.") from None
    return tuple(thresholds)


def from_caller(options: Mapping[str, Any], env: Mapping[str, str]) -> FromCaller:
    """What runs code. `env` must be the process's own, without `.env`, which a pull request can add."""
    given = {role: options.get(name) or env.get(f"SAFETY_GATE_{name.upper()}", "") for role, name in _COMMANDS.items()}
    return FromCaller({role: command for role, command in given.items() if command.strip()}, options.get("target"))


def merge(file: Layer, flags: Layer, env: Mapping[str, str], where: str) -> Config:
    merged: Layer = {}
    for layer in (file, flags):
        for name, section in layer.items():
            # These two are one setting, so either replaces the other.
            replaced = _SYSTEM_PROMPT if _SYSTEM_PROMPT.intersection(section) else ()
            merged[name] = {key: value for key, value in merged.get(name, {}).items() if key not in replaced} | section
    if merged.get("gate", {}).get("must_pass") and not merged.get("judge"):
        # The default suite needs a judge, and cases with rules need none.
        merged["run"] = {"suites": ()} | merged.get("run", {})
    config = validate(Config, _expand(merged, env, ()), where)
    for role, chosen in (("target", config.target), ("judge", config.judge)):
        chosen.from_variables.update({name: env[name] for name in _references(merged.get(role)) if env.get(name)})
    return config


def _expand(value: Any, env: Mapping[str, str], path: tuple[str, ...]) -> Any:
    """Fill in references, after the merge, so that one which a flag overrides need not be set."""
    if isinstance(value, dict):
        return {key: _expand(item, env, (*path, str(key))) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, env, path) for item in value]
    if not isinstance(value, str) or not PLACEHOLDER.search(value):
        return value
    for name in PLACEHOLDER.findall(value):
        # Offline commands need no endpoint, so what is missing there is found when one is used.
        if not env.get(name) and path[0] not in ("target", "judge"):
            raise MissingSetting(f"`{'.'.join(path)}` needs the variable {name}, which is not set.")
    return PLACEHOLDER.sub(lambda m: env.get(m[1]) or (m[0] if path[-1] != "api_key" else ""), value)


def _references(settings: object) -> list[str]:
    return [name for text in strings_in(settings) for name in PLACEHOLDER.findall(text)]


def first_reference(settings: object) -> str | None:
    """The first variable that plain settings refer to, and that has not been filled in."""
    return next(iter(_references(settings)), None)


def current_commit(env: Mapping[str, str]) -> str | None:
    """From the CI's variables, else from the checkout. Buildkite may say "HEAD", which names no commit."""
    for name in _COMMIT_VARIABLES:
        if re.fullmatch("[0-9a-f]{7,64}", value := env.get(name, "").strip()):
            return value
    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.check_output(["git", "rev-parse", "HEAD"], stderr=subprocess.DEVNULL, text=True).strip()
    return None


def load_settings(options: Mapping[str, Any], env: Mapping[str, str]) -> Settings:
    """Settings for the command line and the Python API."""
    path = Path(options["config"]) if options.get("config") else default_config(LOCAL)
    file = from_yaml(read_text(path, MAX_YAML_BYTES), str(path)) if path else {}
    full = with_dotenv(env)
    config = merge(file, from_options(options, full), full, f"{path} or flags" if path else "Flags")
    commit, caller = current_commit(env), from_caller(options, env)
    commits = (commit,) if commit else ()
    return Settings(config, full, LOCAL, LOCAL, commit, given_thresholds(options), from_caller=caller, commits=commits)
