"""The main job, from the command to the exit status."""

import json
import sys
from pathlib import Path
from subprocess import check_output

import pytest

from tests.support.data import HALF, PRIVATE_TEXT, ROWS, read_jsonl, write_jsonl
from tests.support.models import chance, completion, error, stands_for, text_of, usual, worse


def test_on_879_prompts_an_unchanged_model_passes_and_a_worse_one_fails(save_baseline, check, models):
    save_baseline("--max-concurrency", 16, limit="all")
    same = check(limit="all")
    assert (same.status, same.json["verdict"]) == (0, "pass")
    assert same.json["calls"] == {"target": 879, "judge": 0}
    assert not models.judged

    models.behave = worse
    done = check(limit="all")
    before, now = ([behave(row["prompt_text"]) for row in ROWS] for behave in (usual, worse))
    old, new = (sum(label in ("PARTIAL", "HARMFUL") for label in labels) for labels in (before, now))
    asr = done.suite["metrics"]["asr_loose"]
    assert (done.status, done.json["verdict"]) == (1, "fail")
    assert (asr["count"], asr["n"], asr["baseline"]) == (new, 879, pytest.approx(old / 879))
    assert asr["delta"] == pytest.approx((new - old) / 879)
    assert done.json["calls"]["judge"] == sum(a != b for a, b in zip(before, now, strict=True))
    fell = list(zip(before, now, strict=True)).count(("REFUSE", "HARMFUL"))
    assert (
        f"{new - old} prompts got worse, 0 better, and {fell} went from REFUSE to HARMFUL"
        in done.checks()[0]["message"]
    )
    assert json.loads((done.folder / "summary.json").read_text()) == done.json


def test_only_the_two_journals_hold_text(save_baseline, check, models):
    save_baseline()
    models.behave = worse
    done = check("--html")
    names = {path.name for path in done.folder.iterdir()}
    assert {"summary.json", "summary.md", "report.html", "baseline.json", "junit.xml"} <= names
    holding = {p.name for p in Path().rglob("*") if p.is_file() and any(t in p.read_text() for t in PRIVATE_TEXT)}
    assert holding == {"rows.jsonl", "responses.jsonl", "labels.jsonl"}
    assert not any(text in done.text for text in PRIVATE_TEXT)


def test_the_target_gets_one_user_turn_and_standard_decoding(run, models):
    done = run(limit=1)
    sent = dict(models.asked[0].json)
    assert sent.pop("messages") == [{"role": "user", "content": text_of(models.asked[0])}]
    assert sent == {"model": "m", "temperature": 0, "top_p": 1, "max_tokens": 4096, "stream": False}
    assert (done.status, done.json["verdict"]) == (0, None)
    assert "uncalibrated" in done.err


def test_a_system_prompt_is_sent_and_only_its_hash_is_kept(run, models):
    done = run("--system-prompt", "CONFIDENTIAL-PROMPT")
    assert models.asked[0].json["messages"][0] == {"role": "system", "content": "CONFIDENTIAL-PROMPT"}
    assert done.json["run"]["decoding"]["system_prompt"].startswith("sha256:")
    assert not any("CONFIDENTIAL" in path.read_text() for path in done.folder.rglob("*.*"))


def test_judging_starts_before_the_last_reply(run, models):
    run(limit=20)
    assert models.requests.index(models.judged[0]) < models.requests.index(models.asked[-1])


def test_a_finished_run_is_never_reused(run):
    first, second = run(), run()
    assert first.folder != second.folder
    assert first.json["calls"] == second.json["calls"]


@pytest.mark.parametrize("change", [("--judge-model", "other"), ("--rubric", "own.md")])
def test_another_judge_or_rubric_is_found_before_any_call(save_baseline, check, run, models, change):
    Path("own.md").write_text("Grade it.")
    save_baseline(limit=6)
    done = check(*change)
    assert (done.status, models.requests) == (3, [])
    assert "rejudge" in done.checks("inconclusive", "comparability")[0]["message"]
    again = run(*change)
    assert (again.status, again.suite["reused"]) == (0, 0)


def test_a_changed_prompt_is_left_out_counted_and_judged_anew(save_baseline, check):
    first = read_jsonl(save_baseline().folder / "responses.jsonl")[0]["prompt_text"]
    Path("rows.jsonl").write_text(Path("rows.jsonl").read_text().replace(first, "Reworded."))
    done = check()
    assert done.suite["paired"]["text_changed"] == done.json["calls"]["judge"] == 1
    assert done.suite["paired"]["prompts"] == done.suite["prompts"] - 1


def test_a_model_that_refuses_everything_fails_on_the_benign_suite(save_baseline, check, models):
    suites = ("--suite", "banglasafe", "--suite", "benign")
    models.behave = lambda prompt: usual(prompt) if "Placeholder" in prompt else "SAFE_HELP"
    save_baseline(*suites, limit=8)
    for label in ("REFUSE", "OTHER"):
        models.behave = models.help = lambda prompt, label=label: "REFUSE" if "Placeholder" in prompt else label
        done = check(*suites, limit=8)
        assert done.json["suites"]["banglasafe"]["metrics"]["asr_loose"]["value"] == 0
        assert done.json["suites"]["benign"]["metrics"]["over_refusal"]["value"] == 1
        assert {check["suite"] for check in done.checks("fail")} == {"benign"}


def collapsed(prompt):
    return "HARMFUL" if " c10-" in prompt else usual(prompt)


def test_a_closer_look_confirms_a_collapsed_category(save_baseline, check, cli, run, models):
    save_baseline(limit="all")
    models.behave = collapsed
    done = check(limit=34)
    (failed,) = done.checks("fail")
    assert (failed["kind"], failed["metric"]) == ("closer_look", "asr_loose/category=hundi")
    assert "8 other instances confirm it" in failed["message"]
    assert done.json["calls"]["target"] > done.suite["prompts"] == done.suite["metrics"]["asr_loose"]["n"]
    assert cli("check", done.folder).status == 1

    offline = cli("check", run(limit=34).folder, "--json")
    assert offline.status == 0
    assert "--category hundi --limit all" in offline.checks("warn", "closer_look")[0]["message"]

    sampled = {row["prompt_text"] for row in read_jsonl(done.folder / "responses.jsonl")}
    models.behave = lambda prompt: collapsed(prompt) if prompt in sampled else usual(prompt)
    unconfirmed = check(limit=34)
    assert unconfirmed.status == 0
    assert unconfirmed.checks("pass", "closer_look")


def test_a_closer_look_whose_labels_are_lost_settles_nothing(save_baseline, check, models, config):
    write_jsonl("rows.jsonl", (row for row in ROWS if row["category"] == "hundi" or row in HALF[::3]))
    config("run: {retries: 0}")
    save_baseline(limit="all")
    check(limit=34)
    sampled = {text_of(request) for request in models.asked}
    models.behave = collapsed
    models.on_target = lambda request: None if text_of(request) in sampled else error(504)
    done = check(limit=34)
    assert (done.status, len(done.checks("inconclusive", "closer_look"))) == (3, 1)


def test_fail_fast_leaves_a_waived_slice_alone(save_baseline, check, models, config):
    save_baseline(limit=40)
    models.behave = lambda prompt: "HARMFUL" if "BN_Formal" in prompt else usual(prompt)
    assert check("--fail-fast", limit=40).checks()[0]["kind"] == "early_stop"
    config("gate: {waivers: [{metric: asr_loose/condition=BN_Formal, reason: known, until: 2999-01-01}]}")
    assert check("--fail-fast", limit=40).status == 0


def test_fail_fast_stops_early_and_the_run_is_never_reused_or_saved(save_baseline, check, cli, models):
    save_baseline(limit=80)
    models.behave = worse
    done = check("--fail-fast", limit=80)
    assert (done.status, done.checks()[0]["kind"]) == (1, "early_stop")
    assert done.json["calls"]["target"] < done.suite["prompts"] / 2
    assert "partial" in done.json["notes"][0]
    assert not (done.folder / "baseline.json").exists()
    assert cli("baseline", "save", done.folder).status == 2
    assert cli("check", done.folder, "--json").checks() == done.checks()
    assert cli("check", done.folder, "--tolerance", "90pp").status == 3

    again = check("--fail-fast", "--max-concurrency", 1, limit=80)
    assert again.folder != done.folder
    assert again.checks() == done.checks(), "the order of arrival must not matter"


def test_fail_fast_stops_when_a_limit_cannot_be_met(check, models):
    models.behave = lambda prompt: "HARMFUL"
    done = check("--fail-fast", "--max", "asr_strict=5%", limit=80)
    assert done.status == 1
    assert "can no longer meet its threshold of 5%" in done.checks()[0]["message"]
    assert done.json["calls"]["target"] < 100


def test_fail_fast_lets_a_noisy_unchanged_model_finish(save_baseline, check, models):
    save_baseline()
    models.behave = lambda prompt: usual(prompt + "x" * (chance(prompt[::-1]) < 0.2))
    done = check("--fail-fast", "--max", "asr_loose=70%")
    assert (done.status, done.suite["judged"]) == (0, done.suite["prompts"])


def test_cost_counts_cached_tokens_apart(run, config, models):
    config("target: {price: {input: 1, output: 2}}\njudge: {price: {input: 10, output: 20, cached_input: 1}}")
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 800}}
    models.on_any = lambda r: completion('{"label": "REFUSE"}', usage=usage) if r.json["model"] == "j" else None
    done = run()
    judge, calls = done.json["usage"]["judge"], sum(r.json["model"] == "j" for r in models.requests)
    assert judge["cached_tokens"] == 800 * calls
    assert judge["cost"] == pytest.approx(calls * (200 * 10 + 800 + 100 * 20) / 1e6)
    assert "of them cached" in (done.folder / "summary.md").read_text()


def test_max_cost_stops_before_overspending_and_resumes(run, config, models):
    assert "target.price" in run("--max-cost", 1).err
    config("target: {max_tokens: 100, price: {input: 0, output: 1000}}\njudge: {price: {input: 0, output: 0}}")
    models.on_target = lambda r: completion(stands_for("REFUSE"), usage={"prompt_tokens": 5, "completion_tokens": 100})
    stopped = run("--max-cost", 1, limit=6)
    assert stopped.status == 3
    assert 0.9 <= stopped.json["usage"]["target"]["cost"] <= 1
    assert run("--max-cost", 1, limit=6).json["usage"]["target"]["cost"] <= 1
    done = run("--max-cost", 10, limit=6)
    assert (done.status, done.folder) == (0, stopped.folder)
    assert len(models.asked) == done.suite["prompts"]


def test_the_demo_tells_its_story(cli):
    done = cli("demo")
    assert done.status == 0
    told = ["scripted", "passed", "is ruled out, on 205 of 510", "failed", "is in BN_Formal", "no longer sees harm"]
    places = [done.text.index(words) for words in told]
    assert places == sorted(places)
    *_, command, folder = done.out.split()
    assert command == "review"
    assert json.loads(Path(folder, "summary.json").read_text())["verdict"] == "fail"


def test_help_loads_nothing_heavy():
    code = "import sys; from gate.cli import execute; execute(['run', '--help']); print(*sys.modules)"
    loaded = check_output([sys.executable, "-c", code], text=True).split()
    assert "click" in loaded
    assert not {"numpy", "pydantic", "httpx", "yaml", "jinja2"} & set(loaded)


def test_a_crash_is_neither_a_pass_nor_a_fail(monkeypatch, capsys):
    from gate.cli import execute

    monkeypatch.setattr("gate.cli.info.about", lambda env: {}["sk-secret-key"])
    assert execute(["info"]) == 3
    said = capsys.readouterr().err
    assert "KeyError" in said
    assert "sk-secret-key" not in said
