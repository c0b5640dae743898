"""Flags, in groups that commands share. None has a default here: that would mask the settings file."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gate.core import console
from gate.settings.table import BY_OPTION

if TYPE_CHECKING:
    from pydantic import BaseModel

    from gate.core.summary import Summary
    from gate.settings.config import Settings

_Function = TypeVar("_Function", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
option = click.option


def flag(name: str) -> Callable[[Any], Any]:
    """The flag of a setting. Its value stays text, which is validated as the settings file's is."""
    setting = BY_OPTION[name]
    spelling, _, metavar = setting.flag.partition(" ")
    spellings = {"model": ["--model", "-m"], "html": ["--html/--no-html"]}.get(name, [spelling])
    said = setting.help + " Repeatable." * setting.many + f"  [default: {setting.default}]" * bool(setting.default)
    if not metavar:
        return option(*spellings, is_flag=True, default=None, help=said)
    return option(*spellings, metavar=metavar, multiple=setting.many, help=said)


RUN_DIR = click.argument("run_dir", type=PATH)
RUN_DIRS = click.argument("run_dirs", type=PATH, nargs=-1, required=True)
JSON = option("--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else.")
MODEL, BASE_URL, JUDGE_MODEL, JUDGE_URL = map(flag, ("model", "base_url", "judge_model", "judge_base_url"))
CONFIG, SUITE, BASELINE, MARGIN, MAX_UNJUDGED = map(flag, ("config", "suite", "baseline", "margin", "max_unjudged"))
OUTPUT_DIR, HTML, EVIDENCE, MUST_PASS = map(flag, ("output_dir", "html", "evidence", "must_pass"))

ENDPOINT = (BASE_URL, *map(flag, ("api", "api_key", "api_key_command")))
TARGET = (MODEL, *ENDPOINT, *map(flag, ("max_tokens", "system_prompt", "system_prompt_file")))
JUDGE = (JUDGE_MODEL, JUDGE_URL, *map(flag, ("judge_api", "judge_api_key", "judge_api_key_command", "rubric")))
SAMPLE = (SUITE, MUST_PASS, *map(flag, ("dataset", "revision", "limit", "seed", "condition", "category")))
CALLS = (*map(flag, ("max_concurrency", "timeout", "wait", "max_cost", "fresh")), OUTPUT_DIR, EVIDENCE)
GATE = (BASELINE, MARGIN, MAX_UNJUDGED, *map(flag, ("max", "min", "tolerance", "fail_fast", "shard", "deployment")))


def flags(*options: Callable[[_Function], _Function]) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        for add in reversed(options):
            function = add(function)
        return function

    return decorate


def settings_from(options: dict[str, Any]) -> "Settings":
    from gate.settings.merge import load_settings

    return load_settings(options, os.environ)


def finish(summary: "Summary", as_json: bool) -> int:
    if as_json:
        console.show_json(summary.to_json())
        for check in summary.having("inconclusive")[:1]:
            console.say(f"Inconclusive: {check.message}")
    else:
        from gate.reports import terminal

        colour = console.wants_colour()
        console.show(terminal.render(summary, colour=colour), colour=colour)
    return summary.exit_status


def answer(document: "BaseModel | dict[str, Any]", text: str, as_json: bool) -> None:
    if as_json:
        data = document if isinstance(document, dict) else document.model_dump(mode="json")
        console.show_json(json.dumps({"schema": 1, **data}, indent=1))
    else:
        console.show(text)
