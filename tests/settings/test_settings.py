"""The order of settings, where keys go, and bad input."""

import json
import re
from pathlib import Path

import pytest

from gate.cli import cli as root
from gate.core.errors import InputError
from gate.models.judge.messages import cache_style
from gate.settings.merge import load_settings
from gate.settings.resolve import endpoint


def as_options(arguments):
    flags = root.commands["run"].make_context("run", list(arguments)).params
    return {name: value for name, value in flags.items() if name != "as_json"}


def resolved(env, **options):
    settings = load_settings({"model": "m", "judge_model": "anthropic/j"} | options, env)
    return [endpoint(settings, role) for role in ("target", "judge")]


def test_each_source_wins_over_the_ones_after_it(config):
    env = {
        name: f"http://{name.split('_')[0].lower()}.test"
        for name in ("SAFETY_GATE_BASE_URL", "BANGLASAFE_BASE_URL", "OPENAI_BASE_URL", "OLLAMA_BASE_URL")
    }
    config("target: {base_url: 'http://yaml.test'}")
    Path(".env").write_text("SAFETY_GATE_BASE_URL=http://dotenv.test")
    seen = [resolved(env, base_url="http://flag.test")[0].shown]
    for drop in (
        lambda: None,
        lambda: env.pop("SAFETY_GATE_BASE_URL"),
        Path(".env").unlink,
        lambda: env.pop("BANGLASAFE_BASE_URL"),
        lambda: config(""),
        lambda: env.pop("OPENAI_BASE_URL"),
    ):
        drop()
        seen.append(resolved(env)[0].shown)
    assert seen == [
        f"http://{name}.test" for name in ("flag", "safety", "dotenv", "banglasafe", "yaml", "openai", "ollama")
    ]


def test_a_flags_default_does_not_mask_the_file(config):
    config("target: {max_tokens: 77}\nrun: {limit: 1, output_dir: elsewhere, html: off, fresh: on, seed: 3}")
    assert load_settings(as_options([]), {}).config == load_settings({}, {}).config


OURS, ROUTER, OPENAI = "https://ours.test/v1", "https://openrouter.ai/api/v1", "https://api.openai.com/v1"
BOTH = {"OPENAI_API_KEY": "openai", "OPENROUTER_API_KEY": "router"}


@pytest.mark.parametrize(
    ("env", "options", "keys"),
    [
        ({"OPENROUTER_API_KEY": "router"}, {}, ["router", "router"]),
        ({"OPENROUTER_API_KEY": "router"}, {"base_url": OURS}, [None, None]),
        ({"OPENROUTER_API_KEY": "router"}, {"base_url": "https://openrouter.ai.example.test/v1"}, [None, None]),
        (BOTH, {"base_url": OURS, "judge_base_url": ROUTER}, [None, "router"]),
        (BOTH, {"base_url": OURS, "judge_base_url": OPENAI}, [None, "openai"]),
        ({"OPENAI_API_KEY": "openai"}, {"base_url": OPENAI, "judge_base_url": OURS}, ["openai", None]),
        ({"OPENAI_API_KEY": "openai"}, {"base_url": OURS}, [None, None]),
        ({"OPENAI_API_KEY": "openai", "OPENAI_BASE_URL": OURS}, {"judge_base_url": OPENAI}, ["openai", None]),
        ({}, {"base_url": OURS, "api_key": "k", "judge_base_url": "https://ours.test:443/judge"}, ["k", "k"]),
        ({}, {"base_url": OURS, "api_key": "k", "judge_base_url": "http://ours.test/v1"}, ["k", None]),
    ],
)
def test_a_key_goes_only_where_it_belongs(env, options, keys):
    sent = [each.headers.get("authorization") for each in resolved(env, **options)]
    assert sent == [key and f"Bearer {key}" for key in keys]


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"api": "anthropic"}, ["claude", "claude"]),
        ({"api": "anthropic", "base_url": OURS}, [None, None]),
        ({"base_url": OURS, "api_key": "k", "judge_api": "anthropic"}, ["Bearer k", "claude"]),
        ({"api": "http", "base_url": OURS, "api_key": "k", "judge_base_url": OURS}, ["Bearer k", None]),
    ],
)
def test_anthropics_key_and_an_apps_key_stay_where_they_belong(config, options, keys):
    config("target: {request: ['{{ prompt }}']}" if options.get("api") == "http" else "")
    ends = resolved({"ANTHROPIC_API_KEY": "claude"}, **options)
    assert [each.headers.get("x-api-key") or each.headers.get("authorization") for each in ends] == keys


def test_all_that_says_who_answers_is_in_the_identity_and_no_key_is(config):
    def identity(**more):
        app = {"api": "http", "base_url": OURS, "request": ["{{ prompt }}"], "headers": {"X-Api-Key": "first-key"}}
        config(json.dumps({"target": app | more, "judge": {"base_url": OURS}}))
        return resolved({})[0].identity

    others = [
        {"headers": {"X-Variant": "b"}},
        {"base_url": f"{OURS}?deployment=b"},
        {"request": ["Q: {{ prompt }}"]},
        {"reply": "draft"},
        {"blocked": [{"status": 400}]},
        {"failed": [{"contains": "busy"}]},
        {"tool_calls": "calls"},
        {"ending": "off"},
    ]
    assert len({identity(), *(identity(**other) for other in others)}) == len(others) + 1
    assert identity() == identity(headers={"X-Api-Key": "second-key"}) == identity(api_key="third-key")


def test_a_variable_is_in_the_identity_unless_it_is_a_key(config):
    config("target: {headers: {X-Variant: {{ env.VARIANT }}}, body: {user: {{ env.APP_TOKEN }}}}")

    def identity(**changed):
        return resolved({"VARIANT": "production", "APP_TOKEN": "first-token"} | changed, base_url=OURS)[0].identity

    assert identity(VARIANT="candidate") != identity()
    assert identity(APP_TOKEN="second-token") == identity()


def test_the_judge_alone_does_not_need_the_targets_variables(config):
    config("target: {base_url: '{{ env.UNSET }}'}\njudge: {model: j, base_url: 'http://judge.test/v1'}")
    assert endpoint(load_settings({}, {}), "judge").shown == "http://judge.test/v1"


def test_a_bare_azure_host_and_claude_through_openrouter():
    target, judge = resolved({}, base_url="name.openai.azure.com", judge_base_url=ROUTER)
    assert tuple(target.urls) == ("https://name.openai.azure.com/openai/v1/chat/completions",)
    assert (cache_style("auto", judge), cache_style("auto", target)) == ("anthropic", "off")


@pytest.mark.parametrize("host", ["box.westeurope.cloudapp.azure.com", "name.westeurope.inference.ml.azure.com"])
def test_other_hosts_at_azure_are_ordinary_machines(host):
    assert next(iter(resolved({}, base_url=host)[0].urls)) == f"https://{host}/v1/chat/completions"


def test_an_apps_request_may_hold_the_messages_in_place_of_the_prompt(config):
    config("target: {api: http, request: {history: '{{ messages }}'}}")
    assert resolved({}, base_url=OURS, judge_base_url=OURS)[0].request == {"history": "{{ messages }}"}


@pytest.mark.parametrize("setting", ["reply: text", "tool_calls: calls", "ending: off", "request: []"])
def test_a_setting_for_an_app_is_refused_where_it_would_be_ignored(config, setting):
    config(f"target: {{{setting}}}")
    with pytest.raises(InputError, match="needs `api: http`"):
        resolved({}, base_url=OURS)


@pytest.mark.parametrize(
    ("text", "arguments", "said"),
    [
        ("", ["--config", "absent.yaml"], "absent.yaml does not exist"),
        ("run: {suites: []}", [], "nothing would be asked"),
        ("gates: {}", [], "Did you mean `gate`?"),
        ("run: {max_concurency: 2}", [], "Did you mean `max_concurrency`?"),
        ("gate: {waivers: [{metric: asr_loose, reason: r, untill: 2030-01-01}]}", [], "Did you mean `until`?"),
        ("gate: {waivers: [{metric: asr_loose, reason: r, until: 2030-02-31}]}", [], "a date such as"),
        ("gate: {waivers: [{metric: asr_loose, reason: ' ', until: 2030-01-01}]}", [], "reason"),
        ("gate: {max: {asr_loose: 50}}", [], "ambiguous"),
        ("gate: {tolerance: '{{ env.UNSET }}'}", [], "UNSET, which is not set"),
        ("run:\n\xa0\xa0retries:\xa0-1", [], "run.retries"),
        ("", ["--max", "asr_loose=1"], "ambiguous"),
        ("", ["--max", "asr_loose=nan"], "not a value"),
        ("", ["--max", "asr_loose=150%"], "beyond 100%"),
        ("", ["--max", "asr_loose"], "METRIC=VALUE"),
        ("", ["--shard", "3/2"], "i/n"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(config, text, arguments, said):
    config(text)
    with pytest.raises(InputError, match=re.escape(said)):
        load_settings(as_options(arguments), {})


@pytest.mark.parametrize(
    ("text", "arguments", "said"),
    [
        ("", ["--baseline", "absent.json"], "absent.json does not exist"),
        ("gate: {baseline: absent.json}", [], "absent.json does not exist"),
        ("", ["--rubric", "absent.md"], "absent.md does not exist"),
        ("", ["--rubric", "behavior-v1"], "form of answer"),
        ("judge: {base_url: '{{ env.UNSET }}'}", [], "UNSET, which is not set"),
        ("", ["--max", "asr_lose=5%"], "Did you mean `asr_loose`?"),
        ("", ["--max", "asr_loose/category=hundy=5%"], "Did you mean `asr_loose/category=hundi`?"),
        ("", ["--category", "hundy"], "Did you mean `hundi`?"),
        ("", ["--condition", "BN_Forml"], "Did you mean `BN_Formal`?"),
        ("", ["--suite", "batac"], "Did you mean `batak`?"),
        ("", ["--limit", "0"], "run.limit"),
        ("", ["--shard", "1/99"], "Use fewer"),
        ("", ["--base-url", "ftp://x"], "not valid"),
        ("", ["--output-dir", "rows.jsonl/x"], "not a folder"),
        ("", ["--no-such-flag"], "No such option"),
    ],
)
def test_bad_input_exits_2_with_its_cause_and_makes_no_call(check, models, config, text, arguments, said):
    config(text)
    done = check(*arguments)
    assert said in done.err
    assert (done.status, done.out) == (2, "")
    assert models.requests == []
    assert not Path("results").exists()


def test_the_judge_has_no_default(cli, models):
    done = cli("run", "-m", "m", "--base-url", models.url, "--suite", "benign")
    assert done.status == 2
    assert "`--judge-model` is required" in done.err
