"""Settings mean what was typed."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.core.errors import InputError
from gate.core.files.read import parse_yaml
from gate.core.validation import refuse_newer
from gate.settings.file import from_yaml
from gate.settings.merge import load_settings, merge


def read(text, env=None):
    return merge(from_yaml(text, "f"), {}, env or {}, "f")


def test_text_stays_as_typed():
    target = read("target: {model: 3.10, api_key: 1.50, headers: {x-team: 0123, x-on: ON}, system_prompt: yes}").target
    assert (target.model, target.api_key.get_secret_value(), target.system_prompt) == ("3.10", "1.50", "yes")
    assert target.headers == {"x-team": "0123", "x-on": "ON"}


@pytest.mark.parametrize("key", ["body", "request"])
def test_a_requests_numbers_are_read_as_json_reads_them(key):
    written = "{a: 1e-5, b: [0123, 1:30, .5, -2, '7', 0x1F, .inf, 1e999, 8_192], c: {no: no, 010: true}, top_p: null}"
    assert getattr(read(f"target: {{{key}: {written}}}").target, key) == {
        "a": 1e-5,
        "b": ["0123", "1:30", 0.5, -2, "7", "0x1F", ".inf", "1e999", "8_192"],
        "c": {"no": False, "010": True},
        "top_p": None,
    }


@settings(max_examples=30)
@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_any_json_number_is_itself_in_a_body_and_its_spelling_in_a_name(number):
    typed = json.dumps(number)
    target = read(f"target: {{model: {typed}, body: {{n: {typed}}}}}").target
    assert (target.model, json.dumps(target.body["n"])) == (typed, typed)


def test_each_setting_gets_the_kind_that_it_wants():
    found = read(
        "target: {max_tokens: 4_096, ending: off}\njudge: {prompt_cache: off}\n"
        "run: {html: no, fail_fast: yes, conditions: [no, 1.0], categories: 1.10, seed: 010, timeout: 1e2, limit: 5}\n"
        "gate: {controls: off, max: {asr_loose: 0.5}, waivers: [{metric: m, reason: no, until: 2027-01-31}]}"
    )
    target, run, gate = found.target, found.run, found.gate
    assert (target.max_tokens, target.ending) == (4096, "off")
    assert (found.judge.prompt_cache, gate.controls, gate.max) == ("off", "off", {"asr_loose": 0.5})
    assert (run.html, run.fail_fast, run.conditions, run.categories) == (False, True, ("no", "1.0"), ("1.10",))
    assert (run.seed, run.timeout, run.limit) == (10, 100, 5)
    assert (gate.waivers[0].reason, gate.waivers[0].until.day) == ("no", 31)


def test_references_need_no_quotes_and_their_values_are_not_read_as_yaml():
    text = "target:\n  api_key: {{ env.K }}\n  body: {user: {{ env.N }}}\nrun: {limit: '{{env.N}}'}"
    found = read(text, {"K": "a:#b'\"{", "N": "3"})
    assert found.target.api_key.get_secret_value() == "a:#b'\"{"
    assert found.target.body == {"user": "3"}
    assert found.run.limit == 3


@pytest.mark.parametrize("branch", ["{{ env.K }}", "\ue000K\ue001"])
def test_a_flag_cannot_read_a_variable(branch):
    assert load_settings({"deployment": branch}, {"K": "secret"}).config.run.deployment == branch


def test_a_newer_format_is_seen_in_yaml_too():
    with pytest.raises(InputError, match="format version 2"):
        refuse_newer(parse_yaml("format: 2", "f")["format"], 1, "f")


BOMB = "a: &a [x,x,x,x,x,x,x,x,x]\n" + "".join(
    f"{b}: &{b} [{','.join(['*' + a] * 9)}]\n" for a, b in zip("abcdefgh", "bcdefghi", strict=True)
)
UNBUILDABLE = {
    "aliases": (BOMB, "50,000 values once its aliases are expanded"),
    "loop": ("a: &a [*a]", "aliases are expanded"),
    "text": (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 50}]", "4 MB once its aliases are expanded"),
    "nested text": (f"a: &a [{'x' * 100_000}]\nb: &b [{'*a,' * 10}]\nc: [{'*b,' * 10}]", "4 MB once its aliases"),
    "nesting": ("a: " + "[" * 50, "nested deeper"),
    "deep nesting": ("a: " + "[" * 100_000, "nest"),
    "tag": ("run: {html: !!bool perhaps}", "broken YAML"),
    "open list": ("run:\n  limit: [1", "line 2: broken YAML"),
    "tab": ("run:\n\tlimit: 1", "not tabs"),
    "list": ("- a", "keys and values"),
    "twice": ("gate: {max: {asr_loose: 5%}}\ngate: {}", "`gate` is given twice"),
}


@pytest.mark.parametrize("name", UNBUILDABLE)
def test_yaml_that_cannot_be_built_is_refused(name):
    text, said = UNBUILDABLE[name]
    with pytest.raises(InputError, match=said):
        parse_yaml(text, "f")


@pytest.mark.parametrize("value", ["'sk-secret", "[sk-secret]", "*sk-secret", "!sk-secret x"])
def test_a_broken_file_does_not_show_the_key_in_it(value):
    with pytest.raises(InputError) as raised:
        read(f"target: {{api_key: {value}}}")
    assert "sk-secret" not in str(raised.value)


def test_the_settings_file_may_end_in_yml_but_not_stand_beside_another(config):
    Path("safety-gate.yml").write_text("run: {suites: benign}")
    assert load_settings({}, {}).config.run.suites == ("benign",)
    config("run: {suites: benign}")
    with pytest.raises(InputError, match=r"Both safety-gate\.yaml and safety-gate\.yml exist"):
        load_settings({}, {})


def test_a_broken_line_of_the_env_file_is_named_and_not_quoted():
    Path(".env").write_text("A=1\nB='secret-never-closed\n")
    with pytest.raises(InputError) as raised:
        load_settings({}, {})
    assert str(raised.value) == ".env, line 2: expected NAME=VALUE. Check its quotes."
