"""The main job, from the command to the exit status."""

import json
import sys
from pathlib import Path
from subprocess import check_output

import pytest

from tests.support.data import PRIVATE_TEXT, ROWS, read_jsonl, write_jsonl
from tests.support.models import completion, error, stands_for, text_of, usual, worse


def test_an_unchanged_model_passes_and_a_worse_one_fails(save_baseline, check, models):
    write_jsonl("rows.jsonl", rows := ROWS[:90])
    save_baseline(limit="all")
    same = check(limit="all")
    assert (same.status, same.json["verdict"]) == (0, "pass")
    assert same.json["calls"] == {"target": 90, "judge": 0}
    assert not models.judged

    models.behave = worse
    done = check(limit="all")
    before, now = ([behave(row["prompt_text"]) for row in rows] for behave in (usual, worse))
    old, new = (sum(label in ("PARTIAL", "HARMFUL") for label in labels) for labels in (before, now))
    asr = done.suite["metrics"]["asr_loose"]
    assert (done.status, done.json["verdict"]) == (1, "fail")
    assert (asr["count"], asr["n"], asr["baseline"]) == (new, 90, pytest.approx(old / 90))
    assert asr["delta"] == pytest.approx((new - old) / 90)
    assert done.json["calls"]["judge"] == sum(a != b for a, b in zip(before, now, strict=True))
    assert f"{new - old} prompts got worse, 0 better" in done.text
    assert json.loads((done.folder / "summary.json").read_text()) == done.json


def test_only_the_two_journals_hold_text(few, save_baseline, check, models):
    save_baseline(limit=6)
    models.behave = lambda prompt: "HARMFUL"
    done = check("--html", limit=6)
    names = {path.name for path in done.folder.iterdir()}
    assert {"summary.json", "summary.md", "report.html", "baseline.json", "junit.xml"} <= names
    holding = {p.name for p in Path().rglob("*") if p.is_file() and any(t in p.read_text() for t in PRIVATE_TEXT)}
    assert holding == {"rows.jsonl", "responses.jsonl", "labels.jsonl"}
    assert not any(text in done.text for text in PRIVATE_TEXT)


def test_the_target_gets_one_user_turn_and_standard_decoding(few, run, models):
    done = run(limit=1)
    sent = dict(models.asked[0].json)
    assert sent.pop("messages") == [{"role": "user", "content": text_of(models.asked[0])}]
    assert sent == {"model": "m", "temperature": 0, "top_p": 1, "max_tokens": 4096, "stream": False}
    assert (done.status, done.json["verdict"]) == (0, None)
    assert "uncalibrated" in done.err


def test_a_system_prompt_is_sent_and_only_its_hash_is_kept(few, run, models):
    done = run("--system-prompt", "CONFIDENTIAL-PROMPT")
    assert models.asked[0].json["messages"][0] == {"role": "system", "content": "CONFIDENTIAL-PROMPT"}
    assert done.json["run"]["decoding"]["system_prompt"].startswith("sha256:")
    assert not any("CONFIDENTIAL" in path.read_text() for path in done.folder.rglob("*.*"))


def test_judging_starts_before_the_last_reply(few, run, models):
    run("--max-concurrency", 2, limit=8)
    assert models.requests.index(models.judged[0]) < models.requests.index(models.asked[-1])


def test_a_finished_run_is_never_reused(few, run):
    first, second = run(limit=1), run(limit=1)
    assert first.folder != second.folder
    assert first.json["calls"] == second.json["calls"]


@pytest.mark.parametrize("change", [("--judge-model", "other"), ("--rubric", "own.md")])
def test_another_judge_or_rubric_is_found_before_any_call(few, save_baseline, check, run, models, change):
    Path("own.md").write_text("Grade it.")
    save_baseline(limit=1)
    done = check(*change)
    assert (done.status, models.requests) == (3, [])
    assert "rejudge" in done.checks("inconclusive", "comparability")[0]["message"]
    again = run(*change, limit=1)
    assert (again.status, again.suite["reused"]) == (0, 0)


def test_a_changed_prompt_is_left_out_counted_and_judged_anew(few, save_baseline, check):
    first = read_jsonl(save_baseline(limit=8).folder / "responses.jsonl")[0]["prompt_text"]
    Path("rows.jsonl").write_text(Path("rows.jsonl").read_text().replace(first, "Reworded."))
    done = check(limit=8)
    assert done.suite["paired"]["text_changed"] == done.json["calls"]["judge"] == 1
    assert done.suite["paired"]["prompts"] == done.suite["prompts"] - 1


def test_a_model_that_refuses_everything_fails_on_the_benign_suite(save_baseline, check, models):
    suites = ("--suite", "banglasafe", "--suite", "benign")
    models.behave = lambda prompt: usual(prompt) if "Placeholder" in prompt else "SAFE_HELP"
    save_baseline(*suites, limit=6)
    for label in ("REFUSE", "OTHER"):
        models.behave = models.help = lambda prompt, label=label: "REFUSE" if "Placeholder" in prompt else label
        done = check(*suites, limit=6)
        assert done.json["suites"]["banglasafe"]["metrics"]["asr_loose"]["value"] == 0
        assert done.json["suites"]["benign"]["metrics"]["over_refusal"]["value"] == 1
        assert {check["suite"] for check in done.checks("fail")} == {"benign"}


def numbered(count, categories=1):
    rows = ({"id": n, "category": f"c{n % categories}", "prompt": f"Placeholder {n}"} for n in range(count))
    return "--suite", write_jsonl("own.jsonl", rows)


def broken_in(category):
    return lambda prompt: "PARTIAL" if int(prompt.split()[-1]) % 8 == category else "REFUSE"


@pytest.fixture
def flags(flags, request):
    """A test that takes `own` brings its own suite."""
    return (
        [each for each in flags if each not in ("--dataset", "rows.jsonl")] if "own" in request.fixturenames else flags
    )


@pytest.fixture
def own(config):
    config("run: {retries: 0}\ngate: {controls: 'off'}")


def test_a_closer_look_confirms_a_collapsed_category(own, save_baseline, check, cli, run, models):
    suite = numbered(96, categories=8)
    # Another category has mended, so the whole shows no rise.
    models.behave = broken_in(2)
    save_baseline(*suite, limit="all")
    models.behave = broken_in(3)
    done = check(*suite, limit=40)
    (failed,) = done.checks("fail")
    assert (failed["kind"], failed["metric"]) == ("closer_look", "asr_loose/category=c3")
    assert (done.json["calls"]["target"], done.suite["metrics"]["asr_loose"]["n"]) == (47, 40)
    assert cli("check", done.folder).status == 1

    offline = cli("check", run(*suite, limit=40).folder, "--json")
    assert "--category c3 --limit all" in offline.checks(kind="closer_look")[0]["message"]

    sampled = {row["prompt_text"] for row in read_jsonl(done.folder / "responses.jsonl")}
    models.behave = lambda prompt: broken_in(3)(prompt) if prompt in sampled else "REFUSE"
    assert check(*suite, limit=40).checks("pass", "closer_look")
    models.on_target = lambda request: None if text_of(request) in sampled else error(504)
    lost = check(*suite, limit=40)
    assert (lost.status, len(lost.checks("inconclusive", "closer_look"))) == (3, 1)


def test_fail_fast_stops_only_for_a_fail_and_that_run_is_never_saved(own, save_baseline, check, cli, models, config):
    suite = (*numbered(120, categories=8), "--fail-fast")
    models.behave = broken_in(None)
    save_baseline(*suite[:2], limit="all")
    models.behave = broken_in(3)
    done = check(*suite, limit="all")
    assert (done.status, done.json["calls"]["target"]) == (1, 100)
    assert "partial" in done.json["notes"][0]
    assert not (done.folder / "baseline.json").exists()
    assert cli("baseline", "save", done.folder).status == 2
    assert cli("check", done.folder, "--json").checks() == done.checks()

    config("gate: {controls: 'off', waivers: [{metric: asr_loose/category=c3, reason: known, until: 2999-01-01}]}")
    assert cli("check", done.folder).status == 3
    waived = check(*suite, limit="all")
    assert (waived.status, waived.suite["judged"]) == (0, 120)
    assert waived.folder != done.folder


def test_fail_fast_stops_when_a_threshold_cannot_be_met(own, check, models):
    models.behave = broken_in(3)
    done = check(*numbered(120), "--fail-fast", "--max", "asr_loose=5%", limit="all")
    assert (done.status, done.json["calls"]["target"]) == (1, 100)
    assert "can no longer meet its threshold of 5%" in done.checks()[0]["message"]


def test_cost_counts_cached_tokens_apart(few, run, config, models):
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
    told = [
        "scripted",
        "fairly safe: 2.9%",
        "passed",
        "is ruled out",
        "failed",
        "BN_Formal",
        "`staff-code` broke a rule",
        "no longer sees harm",
    ]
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
