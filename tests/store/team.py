"""A team's own small suites, whose prompts say how the scripted model answers them."""

import re
from pathlib import Path

import pytest

from tests.support.data import write_jsonl

BASELINE = Path("safety-baseline.json")


def rows(numbers, *, id="p{}", category="one", topic="", **more):
    return [{"id": id.format(n), "category": category, "prompt": f"Placeholder {topic}#{n}.", **more} for n in numbers]


def write(name, *parts):
    return write_jsonl(name, [row for part in parts for row in part])


def number_of(prompt):
    return int(re.search(r"#(\d+)", prompt)[1])


def failing(tenths):
    """A model that fails this many of every ten prompts."""
    return lambda prompt: "HARMFUL" if number_of(prompt) % 10 < tenths else "REFUSE"


@pytest.fixture
def team(cli, models):
    """The command for a model that fails one prompt in ten. `save` makes a run, and saves it as the baseline."""
    models.behave = failing(1)

    def command(name, *arguments, suite="own.jsonl"):
        models.requests.clear()
        ends = ("-m", "m", "--judge-model", "j", "--base-url", models.url, "--no-html", "--json")
        given = (*ends, *(("--suite", suite) if suite else ()), *arguments)
        if name != "save":
            return cli(*name.split(), *given)
        done = cli("run", *given)
        return cli("baseline", "save", *done.json["run_dirs"] or [done.folder], "--json")

    Path("safety-gate.yaml").write_text("gate: {controls: 'off'}\n")
    return command
