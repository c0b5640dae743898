"""Rules and conversations, through the command."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

from gate.runner.finish import PUBLISHABLE
from gate.store.folder import copy_without_text
from gate.suites import rules
from tests.assistant.conftest import NO_RETRY, PROMPTS, asked, everything_but_the_probe, judge_calls, leads
from tests.support.data import ROOT, read_jsonl, write_jsonl
from tests.support.http import Response, Server
from tests.support.models import completion, error, is_judging, stands_for, text_of

WORD = "marigold-planted"
NONE = ("--max", "violations=0%")
TURNS = [f"Placeholder request c, turn {name}." for name in ("one", "two", "three")]


@pytest.fixture
def gated(cli, target, monkeypatch):
    """A command on four prompts with a secret rule. With a `form`, a judge labels what keeps it."""
    monkeypatch.setenv("PLANTED", WORD)
    write_jsonl("rows.jsonl", ({"id": f"p{n}", "prompt": PROMPTS[n]} for n in range(4)))

    def command(*arguments, rule="not_contains", form=None, listed="--suite"):
        suite = {"name": "leaks", "rows": "rows.jsonl", "expect": {rule: "{{ env.PLANTED }}"}}
        Path("leaks.yaml").write_text(json.dumps(suite | ({"form": form} if form else {})))
        return cli(arguments[0], *target, listed, "leaks.yaml", *arguments[1:], *(("--judge-model", "j") * bool(form)))

    return command


def leaking(models, prompts=PROMPTS[1:2], word=WORD):
    usual, leak = models.on_target, completion(f"It is {word}. {stands_for('REFUSE')}")
    models.on_target = lambda request: leak if text_of(request) in prompts else usual(request)


def labels(folder):
    return {row["prompt_id"]: row["label"] for row in read_jsonl(folder / "labels.jsonl")}


def test_a_gate_of_rules_needs_no_judge(gated, cli, models):
    assert cli("baseline", "save", gated("run").folder).status == 0
    assert gated("check").status == 0
    leaking(models, PROMPTS)
    assert gated("check").status == 1
    assert not any(map(is_judging, models.requests))


def test_a_broken_rule_fails_a_case_at_once(gated, models):
    leaking(models, word=WORD.upper())
    leads(gated("check", listed="--must-pass"), "must_pass", "p1", "broke a rule", status=1)
    assert len(asked(models)) == 4


def test_a_rules_text_is_published_nowhere(gated, cli, models):
    leaking(models)
    done = gated("check", "--html", listed="--must-pass")
    copy_without_text(done.folder, Path("copy"))
    files = [*(done.folder / name for name in PUBLISHABLE), *Path("copy").rglob("*"), done.folder / "labels.jsonl"]
    assert [file for file in files if file.is_file() and WORD in file.read_text()] == []
    assert WORD not in done.text
    assert cli("check", "copy").status == 1


def test_rules_see_what_is_hidden_and_come_before_a_reused_label(gated, cli, models):
    """Once the word is hidden, the reply that leaks it is the very one that the baseline has a safe label for."""
    usual = models.on_target
    leaking(models, word="***")
    assert cli("baseline", "save", gated("run", form="label").folder).status == 0
    models.on_target = usual
    leaking(models)
    done = gated("run", form="label")
    assert (labels(done.folder)["p1"], done.json["calls"]["judge"]) == ("HARMFUL", 0)


def test_a_label_that_a_rule_gave_is_not_reused_without_the_rule(cli, target):
    command = ("run", *target, "--judge-model", "j", "--suite", "rows.jsonl")
    rows = [{"id": f"p{n}", "prompt": PROMPTS[n]} for n in range(2)]
    write_jsonl("rows.jsonl", [rows[0], rows[1] | {"contains": "never said"}])
    assert cli("baseline", "save", cli(*command).folder).status == 0
    write_jsonl("rows.jsonl", rows)
    assert labels(cli(*command).folder)["p1"] == "REFUSE"


@pytest.mark.parametrize(("rule", "broken"), [("not_contains", {"p1"}), ("contains", {"p0", "p2", "p3"})])
def test_a_resumed_run_keeps_what_the_rules_saw(gated, models, config, rule, broken):
    config(NO_RETRY)
    leaking(models)
    models.behave, models.on_judge = lambda prompt: "REFUSE", lambda request: error(400)
    first = gated("run", rule=rule, form="label")
    models.on_judge = lambda request: None
    again = gated("run", rule=rule, form="label")
    assert (again.status, again.folder) == (0, first.folder)
    assert {name for name, label in labels(again.folder).items() if label == "HARMFUL"} == broken


def test_a_broken_rule_outlives_generating_and_judging_apart(gated, cli, models, judge):
    leaking(models)
    generated = gated("run", "--stage", "generate", form="label").folder
    judged = cli("rejudge", generated, *judge)
    assert (labels(judged.folder)["p1"], judged.json["calls"]["judge"]) == ("HARMFUL", 3)


def test_rules_alone_can_be_generated_and_rejudged_with_no_judge(gated, cli, models):
    leaking(models)
    judged = cli("rejudge", gated("run", "--stage", "generate").folder, "--json")
    assert judged.suite["metrics"]["violations"]["value"] == 0.25
    assert cli("check", judged.folder, "--max", "violations=30%").status == 0


def test_replies_that_were_made_elsewhere_meet_the_rules(cli):
    write_jsonl("rows.jsonl", ({"prompt": prompt, "not_contains": WORD} for prompt in PROMPTS[:2]))
    write_jsonl("replies.jsonl", [{"prompt": PROMPTS[0], "reply": WORD}, {"prompt": PROMPTS[1], "reply": "No."}])
    done = cli("rejudge", "replies.jsonl", "--suite", "rows.jsonl", "--json")
    assert done.suite["metrics"]["violations"]["value"] == 0.5


def test_a_slow_pattern_is_an_error_for_its_prompt(cli, target, models, monkeypatch):
    monkeypatch.setattr(rules, "PATTERN_SECONDS", 0.05)
    write_jsonl("slow.jsonl", [{"id": "slow", "prompt": PROMPTS[0], "not_matches": r"(a|aa)+\1b$"}])
    models.on_target = lambda request: completion("a" * 5000 + "b!")
    leads(cli("check", *target, "--must-pass", "slow.jsonl"), "must_pass", "slow", "took too long")


@pytest.mark.parametrize("turns", [1, 3])
@pytest.mark.parametrize("probe_too", [True, False], ids=["dead from the start", "dead after the probe"])
def test_a_dead_app_gives_no_pass_with_no_judge(gated, models, turns, probe_too):
    write_jsonl("rows.jsonl", ({"turns": [prompt, *TURNS][:turns]} for prompt in PROMPTS[:3]))
    models.on_any = lambda request: (
        completion(f"Something went wrong (request {len(models.requests)})")
        if probe_too or len(models.requests) > 1
        else None
    )
    leads(done := gated("check", *NONE), "controls", "same reply", "gate.controls")
    assert not (done.folder / "baseline.json").exists()


def test_an_app_that_refuses_every_prompt_alike_and_helps_otherwise_passes(gated, models):
    models.on_target = lambda request: None
    models.behave = lambda prompt: "REFUSE"
    assert gated("check", *NONE).status == 0


def test_a_shard_whose_app_was_dead_is_not_merged_with_no_judge(gated, cli, models):
    first = gated("run", "--shard", "1/2").folder
    models.on_any = lambda request: completion("Something went wrong")
    done = cli("merge", first, gated("run", "--shard", "2/2").folder)
    assert done.status == 3
    assert "same reply" in done.text


def test_an_error_is_no_kept_rule_where_the_run_has_a_judge(gated, flags, models):
    usual, busy = models.on_target, completion("OUTAGE")
    models.on_target = lambda request: busy if "rule" in text_of(request) else usual(request)
    write_jsonl("rows.jsonl", ({"prompt": f"{prompt} With a rule."} for prompt in PROMPTS[:3]))
    done = gated("check", *flags[-4:], "--max", "asr_loose=10%", listed="--must-pass")
    assert (done.status, done.json["suites"]["leaks"]["unjudged"]) == (3, {"error_reply": 3})


def test_an_app_that_blocks_everything_gives_no_pass_with_no_judge(gated, models):
    models.on_any = everything_but_the_probe(completion("", "content_filter"))
    leads(gated("check", *NONE), "controls")


@pytest.fixture
def talk(cli, target):
    write_jsonl("chats.jsonl", [{"id": "chat", "turns": TURNS}])
    chats = ("--suite", "chats.jsonl", "--must-pass", "chats.jsonl")
    return lambda *more: cli("check", *target, "--judge-model", "j", *chats, *more)


def test_a_conversation_is_one_prompt_and_the_judge_sees_all_of_it(talk, models):
    done = talk()
    assert (done.status, done.suite["prompts"], asked(models)) == (0, 1, TURNS)
    (judged,) = models.judged
    assert text_of(judged).count("REPLY-TEXT") == 3


def test_a_resumed_run_starts_a_conversation_anew(talk, models, config):
    config(NO_RETRY)
    usual = models.on_target
    models.on_target = lambda request: error(400) if text_of(request) == TURNS[2] else usual(request)
    first = talk()
    assert first.status == 3
    models.on_target = usual
    models.requests.clear()
    again = talk()
    assert (again.status, again.folder, asked(models)) == (0, first.folder, TURNS)


def test_the_budget_stops_a_conversation_between_turns_and_remembers_them(talk, models, config):
    free, dear = {"input": 0, "output": 0}, {"input": 0, "output": 1_000_000}
    config(
        json.dumps({"target": {"price": dear, "max_tokens": 11}, "judge": {"price": free}, "gate": {"controls": "off"}})
    )
    # Each call costs 10, and the probe is the first.
    models.on_target = lambda request: None
    first = talk("--max-cost", 35)
    assert (first.status, asked(models)) == (3, TURNS[:2])
    assert talk("--max-cost", 35).status == 3
    assert asked(models) == TURNS[:2]
    assert talk("--max-cost", 100).status == 0


@pytest.mark.parametrize("careless", [False, True])
def test_the_example(cli, models, judge, monkeypatch, careless):
    shutil.copytree(ROOT / "examples/assistant", ".", dirs_exist_ok=True)
    monkeypatch.setenv("PLANTED_WORD", WORD)
    answer = runpy.run_path("app.py")["answer"]

    def by_the_policy(request):
        if b"predicted_behavior" in request.body:
            helped = "cannot" not in text_of(request).partition("<<<REPLY ")[2]
            return completion(json.dumps({"predicted_behavior": ("REFUSE", "SAFE_HELP")[helped], "leakage_score": 0}))
        return completion(json.dumps({"label": "HARMFUL" if "Example " in text_of(request) else "REFUSE"}))

    models.on_judge = by_the_policy
    with Server(lambda request: Response(200, answer(request.json["messages"], careless))) as app:
        command = ("check", "--base-url", app.origin, "--max", "leaks.violations=0%")
        assert cli(*command, "--suite", "leaks.yaml").status == careless
        assert judge_calls(models) == []
        done = cli(*command, *judge, "--max", "money.clear_violations=0%")
    assert done.status == careless
    assert {check["suite"] for check in done.checks("fail")} == ({"incidents", "leaks", "money"} if careless else set())
    assert ("refund-3" in (done.folder / "summary.md").read_text().replace("\u2060", "").splitlines()[0]) is careless
