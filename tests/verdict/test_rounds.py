"""Through the command: `--limit auto` and `--fail-fast`."""

import json
import random
import threading
import time
from pathlib import Path

import pytest

import gate
from gate.runner import progress
from tests.support.models import chance, text_of, usual, worse

SIZE = 200
WIDE = ("--margin", "6pp")
_BASELINE = []


@pytest.fixture
def auto(own_suite, save_baseline, check):
    """The baseline is measured once, and then copied."""
    own_suite(SIZE)
    file = Path("safety-baseline.json")
    if not _BASELINE:
        save_baseline("--output-dir", "first", limit="all")
        _BASELINE.append(file.read_bytes())
    file.write_bytes(_BASELINE[0])
    return lambda *more: check(*WIDE, *more, limit="auto")


def noisy(prompt):
    """It flips about 8% of labels, as many each way."""
    return usual(prompt + "?") if chance("noise" + prompt) < 0.17 else usual(prompt)


def test_an_unchanged_model_passes_on_a_part_and_says_what_is_ruled_out(auto, cli, models, comment):
    done = auto()
    assert done.status == 0
    assert done.json["calls"] == {"target": 100, "judge": 0}
    assert f"or more in ASR is ruled out, on 100 of {SIZE} prompts" in comment(done)[:400]
    assert cli("check", done.folder, *WIDE, "--json").json["checks"] == done.json["checks"]
    assert cli("check", done.folder, "--margin", "1pp").status == 3
    assert "baseline covers" in cli("baseline", "save", done.folder, "--to", "part.json").text

    result = gate.check(model="m", judge_model="j", base_url=models.url, suite="own.jsonl", limit="auto", html=False)
    assert result.run.auto


def test_a_regression_fails_in_the_first_round_under_auto_and_fail_fast(auto, check, cli, models):
    models.behave = worse
    for done in (auto(), check("--fail-fast", limit="all")):
        assert done.status == 1
        assert done.suite["prompts"] == 100
        assert cli("check", done.folder).status == 1
    assert cli("baseline", "save", done.folder, "--to", "part.json").status == 2


def test_a_tolerated_rise_stops_early(auto, models):
    models.behave = lambda prompt: (
        "PARTIAL" if usual(prompt) == "REFUSE" and chance(prompt[::-1]) < 0.2 else usual(prompt)
    )
    done = auto("--tolerance", "20pp")
    assert done.status == 0
    assert done.suite["prompts"] == 100


def test_it_comes_to_the_same_verdict_after_a_kill_and_in_any_order_of_answers(auto, spawn, cli, flags, models):
    models.behave = noisy
    whole = auto("--output-dir", "undisturbed", "--max-concurrency", 1)
    assert whole.suite["prompts"] > 110
    models.requests.clear()
    reached, released = threading.Event(), threading.Event()

    def hold(request):
        time.sleep(random.Random(text_of(request)).random() / 200)
        if len(models.asked) > 105:
            reached.set()
            released.wait(60)

    models.on_target = hold
    process = spawn("check", *flags, *WIDE, "--limit", "auto", "--max-concurrency", 8)
    assert reached.wait(60)
    process.kill()
    process.wait()
    released.set()
    assert cli("check", "results").status == 3
    assert auto().json["checks"] == whole.json["checks"]
    assert len(models.asked) <= whole.json["calls"]["target"] + 8


def test_progress_names_the_round(auto, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    told = auto("--margin", "1pp").err
    assert 0 < told.index("Round 1: ") < told.index("Round 2: ")


def test_with_no_baseline_or_no_verdict_it_means_all(own_suite, run, check, cli):
    own_suite(110)
    first = check("--max", "asr_loose=80%", limit="auto")
    assert cli("baseline", "save", first.folder).status == 0
    assert first.suite["prompts"] == run(limit="auto").suite["prompts"] == 110


def test_with_a_shard_it_is_refused(check, models):
    done = check("--shard", "1/2", limit="auto")
    assert done.status == 2
    assert "depends on all the labels" in done.text
    assert models.asked == []


def test_plan_gives_the_expected_and_the_greatest_cost(auto, cli, config):
    config(json.dumps({role: {"price": {"input": 1, "output": 2}} for role in ("target", "judge")}))
    planned = cli("plan", "--suite", "own.jsonl", "--margin", "10pp", "--limit", "auto", "--json").json["auto"]
    assert planned["prompts"] < planned["most_prompts"] == SIZE
    assert planned["cost"] / planned["most_cost"] == pytest.approx(planned["prompts"] / SIZE, abs=0.01)
