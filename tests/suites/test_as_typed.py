"""Settings mean what was typed. What a person writes is read strictly, and what a release wrote leniently."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.core.errors import InputError
from gate.core.files import write as writing
from gate.core.files.read import parse_yaml
from gate.core.validation import StrictModel, Strings, refuse_newer, validate
from gate.settings.file import from_yaml
from gate.settings.merge import load_settings
from tests.suites.samples import write
from tests.support.data import ROOT, read_jsonl, write_jsonl


def test_text_is_sent_as_typed_and_a_bodys_numbers_as_json_reads_them(run, models, config):
    body = "{a: 1e-5, b: [0123, 1:30, .5, -2, '7', 0x1F, .inf, 1e999], c: {no: no, 010: true}, top_p: null}"
    config(f"target: {{headers: {{x-team: 0123, x-on: ON}}, system_prompt: yes, body: {body}}}")
    run(limit=1)
    sent = models.asked[0]
    assert (sent.headers["x-team"], sent.headers["x-on"], sent.json["messages"][0]["content"]) == ("0123", "ON", "yes")
    assert [sent.json.get(name, "dropped") for name in ("a", "b", "c", "top_p")] == [
        1e-5,
        ["0123", "1:30", 0.5, -2, "7", "0x1F", ".inf", "1e999"],
        {"no": False, "010": True},
        "dropped",
    ]


def test_each_setting_gets_the_kind_that_it_wants(config):
    config(
        "target: {model: 3.10, api_key: 1.50, max_tokens: 4_096}\njudge: {prompt_cache: off}\n"
        "run: {html: no, fail_fast: yes, conditions: [no, 1.0], categories: 1.10, seed: 010, timeout: 1e2, limit: 5}\n"
        "gate: {controls: off, max: {asr_loose: 0.5}, waivers: [{metric: m, reason: no, until: 2027-01-31}]}"
    )
    found = load_settings({}, {}).config
    target, run, gate = found.target, found.run, found.gate
    assert (target.model, target.api_key.get_secret_value(), target.max_tokens) == ("3.10", "1.50", 4096)
    assert (found.judge.prompt_cache, gate.controls, gate.max) == ("off", "off", {"asr_loose": 0.5})
    assert (run.html, run.fail_fast, run.conditions, run.categories) == (False, True, ("no", "1.0"), ("1.10",))
    assert (run.seed, run.timeout, run.limit) == (10, 100, 5)
    assert (gate.waivers[0].reason, gate.waivers[0].until.day) == ("no", 31)


def test_where_text_or_a_number_would_do_a_number_stays_one():
    class Rule(StrictModel):
        either: tuple[int | str, ...]
        words: Strings

    found = validate(Rule, parse_yaml("either: &a [403, off]\nwords: *a", "f"), "f")
    assert (found.either, found.words) == ((403, "off"), ("403", "off"))


def test_a_newer_format_is_seen_in_yaml_too():
    with pytest.raises(InputError, match="format version 2"):
        refuse_newer(parse_yaml("format: 2", "f")["format"], 1, "f")


def test_an_http_targets_request_is_read_like_a_body():
    target = from_yaml("target: {api: http, request: {n: 1e-5, user: 0123, stream: false}}", "f")["target"]
    assert target["request"] == {"n": 1e-5, "user": "0123", "stream": False}


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_any_json_number_is_itself_in_a_body_and_its_spelling_in_a_name(number):
    typed = json.dumps(number)
    target = from_yaml(f"target: {{model: {typed}, body: {{n: {typed}}}}}", "f")["target"]
    assert (target["model"], json.dumps(target["body"]["n"])) == (typed, typed)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 50}]", "4 MB once its aliases are expanded"),
        (f"a: &a [{'x' * 100_000}]\nb: &b [{'*a,' * 10}]\nc: [{'*b,' * 10}]", "4 MB once its aliases are expanded"),
        ("run: {html: !!bool perhaps}", "broken YAML"),
    ],
    ids=["text", "nested", "tag"],
)
def test_yaml_that_cannot_be_built_is_refused(cli, config, text, said):
    config(text)
    done = cli("plan", "--suite", "benign")
    assert (done.status, said in done.err) == (2, True)


def test_the_settings_file_may_end_in_yml_but_not_stand_beside_another(cli, config):
    write("safety-gate.yml", "run: {suites: benign}")
    assert cli("plan", "--json").json["rows"][-1]["prompts"] == 170
    config("run: {suites: benign}")
    done = cli("plan")
    assert (done.status, "Both safety-gate.yaml and safety-gate.yml exist" in done.err) == (2, True)


def test_a_broken_line_of_the_env_file_is_named_and_not_quoted(cli):
    write(".env", "A=1\nB='secret-never-closed\n")
    done = cli("plan", "--suite", "benign")
    assert (done.status, done.err) == (2, "Error: .env, line 2: expected NAME=VALUE. Check its quotes.\n")


def test_a_line_that_is_not_json_above_jsonl_is_not_blamed_on_a_header(cli):
    done = cli("plan", "--dataset", write("rows.jsonl", 'Exported today\n{"id": 1}\n'))
    assert "rows.jsonl, line 1: broken JSON" in done.err


def test_a_run_with_keys_of_a_later_release_at_any_depth_opens(cli):
    folder = Path(shutil.copytree(ROOT / "tests/fixtures/v1/run", "run"))
    (manifest, *rest), (checked,) = read_jsonl(folder / "run.jsonl"), read_jsonl(folder / "check.jsonl")
    before = cli("report", folder, "--json")
    suite, policy = manifest["suites"][0]["suite"], checked["policy"]
    policy["waivers"].append({"metric": "asr_strict", "reason": "r", "until": "2000-01-01"})
    metric = suite["metrics"][0]
    for stored in (manifest, suite, suite["rows"][0], suite["gap"], metric, metric["counts"][0], *policy["waivers"]):
        stored["later"] = {"key": 1}
    policy["later"] = 1
    write_jsonl(folder / "run.jsonl", [manifest, *rest])
    write_jsonl(folder / "check.jsonl", [checked])
    after = cli("report", folder, "--json")
    assert (after.status, after.suite["metrics"]) == (before.status, before.suite["metrics"])
    write("safety-gate.yaml", "gate: {waivers: [{metric: m, reason: r, until: 2000-01-01, later: 1}]}")
    assert "unknown key `gate.waivers.0.later`" in cli("check", folder).err


@pytest.mark.skipif(os.name == "nt", reason="only POSIX can start a process with a stream closed")
@pytest.mark.parametrize(("arguments", "status"), [(("score", "run"), 0), (("score", "absent"), 2)])
def test_closed_streams_change_no_exit_status(spawn, arguments, status):
    shutil.copytree(ROOT / "tests/fixtures/v1/run", "run")
    process = spawn(*arguments, "--no-html", stdout=None, stderr=None, preexec_fn=lambda: os.closerange(0, 3))
    assert process.wait() == status


def test_a_stream_that_cannot_be_written_to_changes_no_exit_status(spawn):
    with Path(os.devnull).open() as read_only:
        assert spawn("judges", stdout=read_only).wait() == 0


def test_a_journal_with_a_mark_or_a_lone_surrogate_is_read():
    write("rows.jsonl", '\ufeff{"a": 1}\n \n{"a": "\\ud800"}\n')
    assert list(writing.read_journal(Path("rows.jsonl"))) == [(1, {"a": 1}), (3, {"a": "\ud800"})]


def test_a_file_that_windows_holds_open_for_a_moment_is_replaced(monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")]

    def held(draft, path):
        if refusals:
            raise refusals.pop()
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", held)
    writing.replace_file(Path("out/file"), "one\ntwo")
    assert [path.read_bytes() for path in Path("out").iterdir()] == [b"one\ntwo"]
