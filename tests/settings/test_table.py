"""The table of settings, against the models and the entry points."""

import subprocess
import sys
from functools import reduce

import pytest

from gate.api import Options
from gate.ci.inputs import Inputs
from gate.cli import cli as root
from gate.settings.config import Config
from gate.settings.file import from_yaml
from gate.settings.merge import OPTIONS, from_options, load_settings, merge
from gate.settings.table import BY_KEY, BY_OPTION, Rule, Setting, unused


def test_the_table_and_the_models_have_the_same_keys():
    sections = Config.model_fields.items()
    assert set(BY_KEY) == {f"{name}.{key}" for name, section in sections for key in section.annotation.model_fields}


def test_the_models_defaults_are_the_tables():
    for key, setting in BY_KEY.items():
        if setting.default:
            assert Config.model_validate({setting.section: {setting.name: setting.default}}) == Config(), key
        else:
            assert reduce(getattr, key.split("."), Config()) in (None, (), {}), key


def test_no_model_holds_a_default_of_its_own():
    for setting in (setting for setting in BY_KEY.values() if setting.default):
        assert Config.model_fields[setting.section].annotation.model_fields[setting.name].default is setting.default


def test_python_has_an_option_for_each_flag():
    assert set(Options.__annotations__) == set(OPTIONS)


def test_run_takes_every_flag():
    assert {param.name for param in root.commands["run"].params} == {*BY_OPTION, "as_json"}


def test_a_flag_an_option_an_input_and_the_file_give_the_same_setting():
    flags = root.commands["run"].make_context("run", ["--must-pass", "a.csv", "--must-pass", "b.csv"]).params
    del flags["as_json"]
    inputs = Inputs.read({"INPUT_MUST-PASS": "a.csv\nb.csv"}).options()
    layers = [*map(from_options, (flags, inputs, {"must_pass": ["a.csv", "b.csv"]}))]
    assert layers == [from_yaml("gate: {must_pass: [a.csv, b.csv]}", "f")] * 3


def test_a_new_setting_is_closed_to_a_pull_request():
    new = Setting("gate.new", "Does something.", "--new N")
    assert (new.rule, new.from_change, new.from_strangers) == (Rule.BASE, False, False)


def test_our_variables_count_as_the_jobs_and_not_as_the_files():
    env = {"SAFETY_GATE_JUDGE_BASE_URL": "http://job.test"}
    assert from_options({}, env) == {"judge": {"base_url": "http://job.test"}}
    assert merge({}, {}, env, "f").judge.base_url is None


@pytest.mark.parametrize(
    ("options", "suites"), [({}, ()), ({"judge_model": "j"}, ("banglasafe",)), ({"suite": "benign"}, ("benign",))]
)
def test_cases_with_no_judge_run_without_the_default_suite(options, suites):
    assert load_settings({"must_pass": "cases.csv"} | options, {}).config.run.suites == suites


@pytest.mark.parametrize(
    ("command", "options", "said"),
    [
        ("run", {"max": ["asr_loose=1%"], "limit": "3"}, "Warning: `run` gives no verdict, so --max changed nothing."),
        ("run", {"max": (), "fail_fast": None}, None),
        ("check", {"max": ["asr_loose=1%"], "limit": "3"}, None),
        ("plan", {"judge_api_key": "k"}, "Warning: `plan` calls no model, so --judge-api-key changed nothing."),
    ],
)
def test_a_flag_that_does_nothing_in_its_command_is_named(command, options, said):
    assert unused(command, options) == said


def test_the_commands_give_that_warning(cli):
    assert "so --max changed nothing" in cli("run", "--max", "asr_loose=1%", "--config", "absent").err
    assert "so --seed changed nothing" in cli("check", "absent", "--seed", "1", "--margin", "3pp").err


def test_help_loads_no_slow_library():
    code = "import sys, gate.cli; gate.cli.execute(['check', '--help']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "--must-pass" in printed
    assert {"pydantic", "numpy", "httpx", "yaml"}.isdisjoint(printed)
