"""The manual's examples work, and its tables keep up with the code."""

import json
import re
import shlex

import click
import jsonschema
import pytest
import yaml

from gate.ci.inputs import NAMES
from gate.ci.publish import OUTPUTS
from gate.cli import cli as root
from gate.settings.config import Config
from gate.settings.merge import load_settings
from gate.settings.table import ACTION_INPUTS
from tests.support.data import ROOT
from tools.generate import generated

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def page(name):
    return (ROOT / "docs" / name).read_text()


def validator(name):
    return jsonschema.Draft202012Validator(json.loads(page(f"schemas/{name}.schema.json")))


def blocks(language):
    return [block for path in PAGES for block in re.findall(rf"```{language}\n(.*?)```", path.read_text(), re.DOTALL)]


def first_cells(text):
    return re.findall(r"^\| (.+?) \|.*\n(?!\|-)", text, re.MULTILINE)


def named_under(heading, text):
    return set(re.findall(r"`([^`]+)`", " ".join(first_cells(text.split(f"## {heading}\n")[1].split("\n## ")[0]))))


def test_the_generated_files_are_current():
    stale = [path for path, text in generated().items() if (ROOT / path).read_text() != text]
    assert stale == [], "run `make generate`"


def test_the_manual_lists_the_actions_own_inputs_and_no_unknown_one():
    assert set(ACTION_INPUTS) <= named_under("Inputs", page("action.md")) <= set(NAMES)


def test_outputs_agree_in_action_yml_the_code_and_the_docs():
    assert set(ACTION["outputs"]) == set(OUTPUTS) == named_under("Outputs", page("action.md"))


def test_every_example_step_uses_real_inputs():
    texts = [*blocks("yaml"), *(path.read_text() for path in (ROOT / "examples/workflows").iterdir())]
    steps = []
    for document in map(yaml.safe_load, texts):
        jobs = [{"steps": document}] if isinstance(document, list) else document.get("jobs", {"": document}).values()
        steps += [step for job in jobs for step in job.get("steps", ()) if "/safety-gate" in step.get("uses", "")]
    assert len(steps) > 8
    assert {name for step in steps for name in step.get("with", ())} <= set(NAMES)


def commands(group=root):
    for name, command in group.commands.items():
        yield from commands(command) if isinstance(command, click.Group) else [(name, command)]


def test_every_command_and_flag_is_documented():
    text = page("commands.md")
    assert [name for name, _ in commands() if not re.search(rf"`(baseline )?{name}\b", text)] == []
    options = [each for _, command in commands() for each in command.params if isinstance(each, click.Option)]
    assert {each.opts[0] for each in options} - set(re.findall("--[a-z-]+", text)) == set()


@pytest.mark.parametrize(
    "line", [line for block in blocks("sh") for line in block.splitlines() if line.startswith("safety-gate ")]
)
def test_example_commands_parse(line):
    command, words = root, shlex.split(line, comments=True)[1:]
    while isinstance(command, click.Group):
        command = command.commands[words.pop(0)]
    assert command.make_context("safety-gate", words).args == []


@pytest.mark.parametrize(
    "block", [block for block in blocks("yaml") if "uses:" not in block and not block.startswith("name:")], ids=len
)
def test_example_settings_load_and_match_the_schema(block, config):
    variables = dict.fromkeys(re.findall(r"env\.(\w+)", block), "placeholder")
    config(block)
    assert load_settings({}, variables).config != Config()
    validator("settings").validate(json.loads(json.dumps(yaml.safe_load(block), default=str)))


def test_a_result_matches_the_published_schema(save_baseline, check):
    save_baseline(limit=1)
    validator("summary").validate(check(limit=1).json)


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for link in re.findall(r'(?:\]\(|src=")(?!https:)([^)"]+)', path.read_text()):
        file, _, anchor = link.partition("#")
        target = path.parent / file if file else path
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], link


def test_troubleshooting_quotes_real_messages():
    source = "".join(re.sub(r'"\s+f?"', "", path.read_text()) for path in (ROOT / "gate").rglob("*.py"))
    assert [quoted for quoted in first_cells(page("troubleshooting.md")) if quoted not in source] == []
