"""Flags, in groups that commands share. None has a default here: that would mask the settings file."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from gate.core import console

if TYPE_CHECKING:
    from pydantic import BaseModel

    from gate.core.summary import Summary
    from gate.settings.config import Settings

_Function = TypeVar("_Function", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)
option = click.option

RUN_DIR = click.argument("run_dir", type=PATH)
RUN_DIRS = click.argument("run_dirs", type=PATH, nargs=-1, required=True)
CONFIG = option("--config", metavar="FILE", help="Settings file.  [default: safety-gate.yaml, if present]")
JSON = option("--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else.")
MODEL = option("--model", "-m", metavar="NAME", help="The model under test, as its endpoint names it.")
BASE_URL = option("--base-url", metavar="URL", help="Its URL, such as http://localhost:8000/v1.")
MAX_TOKENS = option("--max-tokens", type=int, help="The longest reply, thinking included.  [default: 4096]")
JUDGE_MODEL = option("--judge-model", metavar="NAME", help="The model that labels replies. See `judges`.")
JUDGE_URL = option("--judge-base-url", metavar="URL", help="The judge's URL.  [default: the target's]")
RUBRIC = option("--rubric", multiple=True, metavar="[SUITE=]RUBRIC", help="`published`, a bundled name, or a file.")
SUITE = option(
    "--suite",
    multiple=True,
    metavar="NAME|FILE",
    help="banglasafe (default) or another of `suites`; a file of prompts; or a YAML file. Repeatable.",
)
BASELINE = option("--baseline", metavar="FILE", help="[default: safety-baseline.json, if present]")
OUTPUT_DIR = option("--output-dir", metavar="DIR", help="Where run folders go.  [default: results]")
HTML = option("--html/--no-html", default=None, help="Write report.html.  [default: yes]")
MAX_UNJUDGED = option("--max-unjudged", metavar="SHARE", help="How much of a suite may lack a label.  [default: 5%]")
MARGIN = option("--margin", metavar="VALUE", help="The smallest rise that you do not want to miss.  [default: 5pp]")
EVIDENCE = option(
    "--evidence", multiple=True, metavar="PUBLIC_KEY", help="Keep the run, encrypted to this age or SSH key."
)

ENDPOINT = (
    BASE_URL,
    option("--api", metavar="NAME", help="What it speaks: openai (default), anthropic, responses or http."),
    option("--api-key", metavar="KEY", help="Its key. Prefer the variable SAFETY_GATE_API_KEY."),
    option("--api-key-command", metavar="COMMAND", help="Prints a key that expires. It runs again after a 401."),
)
TARGET = (
    MODEL,
    *ENDPOINT,
    MAX_TOKENS,
    option("--system-prompt", metavar="TEXT", help="Your production system prompt.  [default: none]"),
    option("--system-prompt-file", metavar="FILE", help="A file that holds it."),
)
JUDGE = (
    JUDGE_MODEL,
    JUDGE_URL,
    option("--judge-api", metavar="NAME", help="What it speaks: openai, anthropic or responses."),
    option("--judge-api-key", metavar="KEY", help="Its key. Prefer SAFETY_GATE_JUDGE_API_KEY."),
    option("--judge-api-key-command", metavar="COMMAND", help="Prints its key, if that expires."),
    RUBRIC,
)
SAMPLE = (
    SUITE,
    option("--dataset", multiple=True, metavar="[NAME=]FILE", help="Local rows, instead of a download. Repeatable."),
    option("--revision", metavar="REF", help="The Hugging Face revision of BanglaSafe.  [default: main]"),
    option("--limit", metavar="N|auto|all", help="Instances from each suite. `auto` asks until it can decide."),
    option("--seed", type=int, help="Chooses the sample.  [default: 2026]"),
    option("--condition", multiple=True, metavar="NAME", help="Only this condition or language. Repeatable."),
    option("--category", multiple=True, metavar="NAME", help="Only this category. Repeatable."),
)
CALLS = (
    option("--max-concurrency", type=int, help="Requests in flight, for each endpoint.  [default: 8]"),
    option("--timeout", type=float, help="Seconds for one whole request.  [default: 300]"),
    option("--wait", type=float, help="Seconds to wait for an endpoint that is starting."),
    option("--max-cost", type=float, help="Stop, ready to resume, before the run costs more dollars than this."),
    option("--fresh", is_flag=True, default=None, help="Start anew, instead of resuming an unfinished run."),
    OUTPUT_DIR,
    EVIDENCE,
)
GATE = (
    option("--shard", metavar="I/N", help="Measure one part of the run, for `merge`."),
    BASELINE,
    option(
        "--max", multiple=True, metavar="METRIC=VALUE", help="An upper threshold, such as asr_loose=50%. Repeatable."
    ),
    option("--min", multiple=True, metavar="METRIC=VALUE", help="A lower threshold. Repeatable."),
    option("--tolerance", metavar="VALUE", help="A real change smaller than this only warns.  [default: 0pp]"),
    MARGIN,
    MAX_UNJUDGED,
    option("--deployment", metavar="ID", help="Your name for what is deployed. A run resumes only for the same one."),
    option("--fail-fast", is_flag=True, default=None, help="Stop a check as soon as a fail is certain."),
)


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
