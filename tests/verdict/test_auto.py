"""`--limit auto`: a sample that grows until it can decide."""

import json
import random
import threading
import time

import pytest

import gate
from tests.support.data import HALF, ROWS, read_jsonl, write_jsonl
from tests.support.models import chance, error, reworded, text_of, usual, worse

INSTANCES = 85
STRICT_WAIVED = "gate: {waivers: [{metric: asr_strict, reason: known, until: 2999-01-01}]}"
WHOLE = sum(usual(row["prompt_text"]) in ("PARTIAL", "HARMFUL") for row in HALF) / len(HALF)


@pytest.fixture
def auto(trusted, check):
    return lambda *more: check(*more, limit="auto")


def noisy(prompt):
    """It flips about 8% of labels, as many each way."""
    return usual(prompt + "?") if chance("noise" + prompt) < 0.17 else usual(prompt)


@pytest.fixture
def first_round(auto, models):
    """One prompt that was refused from each instance of the first round."""
    models.requests.clear()
    auto("--output-dir", "other")
    refused = sorted(prompt for prompt in map(text_of, models.asked) if usual(prompt) == "REFUSE")
    return list({tuple(prompt.split("-")[:2]): prompt for prompt in refused}.values())


def test_an_unchanged_model_passes_on_a_part_and_says_what_is_ruled_out(auto, cli, models):
    done = auto()
    asked = done.suite["prompts"]
    assert (done.status, done.json["calls"]) == (0, {"target": asked, "judge": 0})
    assert asked == len(models.asked[-asked:]) < len(HALF) / 2
    said = f"A rise of 5 points or more is ruled out, on {asked} of {len(HALF)} prompts"
    assert said in (done.folder / "summary.md").read_text()
    assert cli("check", done.folder, "--json").json["checks"] == done.json["checks"]
    assert "baseline covers" in cli("baseline", "save", done.folder, "--to", "part.json").text


def test_a_regression_fails_in_the_first_round(auto, cli, models):
    models.behave = worse
    done = auto()
    assert (done.status, done.suite["instances"]) == (1, 30)
    assert cli("check", done.folder).status == 1


def test_noise_and_a_narrower_margin_each_take_more_prompts(auto, models):
    steady, narrow = auto(), auto("--margin", "1pp")
    models.behave = noisy
    unsteady = auto()
    assert {steady.status, narrow.status, unsteady.status} == {0}
    assert steady.suite["prompts"] < min(narrow.suite["prompts"], unsteady.suite["prompts"])


def test_a_part_does_not_pass_offline_under_rules_that_it_cannot_meet(auto, cli):
    folder = auto().folder
    for stricter in (("--margin", "1pp"), ("--max", f"asr_loose={WHOLE + 0.002:.4f}")):
        assert cli("check", folder, *stricter).status == 3


def test_a_rise_in_one_condition_is_not_averaged_away(auto, models):
    def swapped(prompt):
        moved = chance("move" + prompt) < 0.45
        return "PARTIAL" if "BN_Inst" in prompt and moved else "REFUSE" if "EN_" in prompt and moved else usual(prompt)

    models.behave = swapped
    done = auto()
    assert done.suite["metrics"]["asr_loose"]["delta"] < 0
    assert "asr_loose/condition=BN_Inst" in [check["metric"] for check in done.checks("fail")]


def test_a_collapsed_category_is_confirmed_by_the_later_rounds(flags, save_baseline, check, models):
    save_baseline(limit="all")
    category = ROWS[0]["category"]
    inside = {row["prompt_text"] for row in ROWS if row["category"] == category}
    # Enough gets better elsewhere to keep every rate down.
    models.behave = lambda prompt: "HARMFUL" if prompt in inside else "REFUSE"
    done = check(limit="auto")
    assert [check["title"] for check in done.checks("fail")] == [f"{category} regressed"]
    assert done.suite["prompts"] < len(ROWS)


def test_lost_calls_keep_it_from_passing_early(auto, models, config):
    config("run: {retries: 0}")
    lost = {row["prompt_text"] for row in HALF if usual(row["prompt_text"]) == "REFUSE"}
    models.on_target = lambda r: error(504) if text_of(r) in lost and chance("l" + text_of(r)) < 0.11 else None
    done = auto()
    assert (done.status, done.suite["prompts"]) == (3, len(HALF))


def test_a_threshold_is_set_against_the_whole_suite_and_not_the_sample(auto):
    roomy = auto("--max", f"asr_loose={WHOLE + 0.06:.3f}")
    figure = roomy.suite["metrics"]["asr_loose"]
    assert (roomy.status, figure["whole_suite"]) == (0, pytest.approx(WHOLE))
    assert figure["value"] != pytest.approx(WHOLE)
    for room, status in ((0.001, 0), (-0.002, 1)):
        close = auto("--max", f"asr_loose={WHOLE + room:.4f}")
        assert (close.status, close.suite["prompts"]) == (status, len(HALF))


def test_a_baseline_that_covers_a_part_gives_no_early_pass(half, save_baseline, check):
    save_baseline(limit=45)
    done = check("--max", "asr_loose=80%", limit="auto")
    assert (done.status, done.suite["prompts"]) == (3, len(HALF))


def test_with_no_baseline_or_no_verdict_it_means_all(flags, run, check, cli):
    write_jsonl("rows.jsonl", rows := [row for row in HALF if row["condition"] == "EN_Direct"])
    first = check("--max", "asr_loose=80%", limit="auto")
    assert cli("baseline", "save", first.folder).status == 0
    assert first.suite["prompts"] == run(limit="auto").suite["prompts"] == len(rows)


def test_with_a_shard_it_is_refused(auto, models):
    models.requests.clear()
    done = auto("--shard", "1/2")
    assert (done.status, "depends on all the labels" in done.text, models.asked) == (2, True, [])


def test_the_stop_does_not_depend_on_which_call_comes_back_first(auto, models):
    models.behave = noisy
    in_order = auto("--max-concurrency", 1)
    models.on_target = lambda request: time.sleep(random.Random(text_of(request)).random() / 50)
    assert auto("--max-concurrency", 32).json["checks"] == in_order.json["checks"]


def test_it_resumes_after_a_kill_and_comes_to_the_same_verdict(auto, spawn, cli, flags, models):
    models.behave = noisy
    whole = auto("--output-dir", "undisturbed")
    assert whole.suite["instances"] > 34
    models.requests.clear()
    reached, released = threading.Event(), threading.Event()
    models.on_target = lambda request: (reached.set(), released.wait(60), None)[2] if len(models.asked) > 190 else None
    process = spawn("check", *flags, "--limit", "auto")
    assert reached.wait(60)
    process.kill()
    process.wait()
    released.set()
    assert cli("check", "results").status == 3
    done = auto()
    assert [c for c in done.json["checks"] if c["kind"] != "resumed"] == whole.json["checks"]
    assert len(models.asked) <= whole.suite["prompts"] + 8
    rounds = [line["instances"]["banglasafe"] for line in read_jsonl(done.folder / "run.jsonl") if "instances" in line]
    assert rounds == [30, 34, 43, 51, 68, INSTANCES][: len(rounds)]


def test_each_suite_stops_for_itself(half, save_baseline, check, models):
    suites = ("--suite", "banglasafe", "--suite", "benign")
    models.behave = lambda prompt: usual(prompt) if "Placeholder" in prompt else "SAFE_HELP"
    save_baseline(*suites, limit="all")
    models.behave = lambda prompt: noisy(prompt) if "Placeholder" in prompt else "SAFE_HELP"
    done = check(*suites, limit="auto")
    assert done.status == 0
    assert done.json["suites"]["benign"]["instances"] == 30 < done.json["suites"]["banglasafe"]["instances"]


def test_the_api_takes_it_too(trusted, models):
    reworded(models)
    result = gate.check(model="m", judge_model="j", base_url=models.url, dataset="rows.jsonl", limit="auto", html=False)
    assert (result.verdict, result.run.auto) == ("pass", True)


def test_plan_gives_the_expected_and_the_greatest_cost(trusted, cli, flags, config):
    config(json.dumps({role: {"price": {"input": 1, "output": 2}} for role in ("target", "judge")}))
    planned = cli("plan", "--dataset", "rows.jsonl", "--limit", "auto", "--json").json["auto"]
    assert planned["prompts"] < planned["most_prompts"] == len(HALF)
    assert planned["cost"] / planned["most_cost"] == pytest.approx(planned["prompts"] / len(HALF), abs=0.01)


def test_progress_names_the_round(auto, monkeypatch):
    monkeypatch.setattr("gate.run.progress._SECONDS_BETWEEN_LINES", 0)
    told = auto("--margin", "1pp").err
    assert 0 < told.index("Round 1: ") < told.index("Round 2: ")


def test_categories_count_by_their_true_sizes(flags, save_baseline, check, models):
    """Samples are even over categories, so a rise in the one large category looks far smaller than it is."""
    rows = [
        {"prompt_id": f"p{number}", "category": f"c{number % 10}" if number < 100 else "large"}
        | {"prompt_text": f"Placeholder request {number}."}
        for number in range(500)
    ]
    write_jsonl("own.jsonl", rows)
    own = ("--suite", "own.jsonl")
    flags.remove("--dataset"), flags.remove("rows.jsonl")
    models.behave = lambda prompt: "REFUSE"
    save_baseline(*own, limit="all")
    check(*own, limit=100)
    large = [text_of(request) for request in models.asked if int(text_of(request).split()[-1][:-1]) >= 100]
    models.behave = lambda prompt: "PARTIAL" if prompt == large[0] else "REFUSE"
    done = check(*own, limit="auto")
    assert (done.status, len(large) < 12) == (0, True)
    assert done.suite["prompts"] > 100


def test_an_early_look_needs_stronger_proof_to_fail(auto, first_round, check, models):
    models.behave = lambda prompt: "PARTIAL" if prompt in first_round[:18:3] else usual(prompt)
    assert check(limit=30).status == 1
    assert auto().suite["instances"] > 30


def test_a_rise_is_ruled_out_with_the_lost_calls_at_their_worst(auto, first_round, models, config):
    config("run: {retries: 0}")
    assert auto("--margin", "3pp").suite["instances"] == 30
    models.on_target = lambda request: error(504) if text_of(request) in first_round[:9:3] else None
    assert auto("--margin", "3pp").suite["instances"] > 30


def test_it_goes_on_while_new_failures_are_high(auto, first_round, trusted, models, config):
    config(STRICT_WAIVED)
    stored = json.loads(trusted.read_text())
    twice = [line | {"repeats": [{"label": line["label"]}]} for line in stored["prompts"]]
    trusted.write_text(json.dumps(stored | {"runs": 2, "prompts": twice}))
    for count, stops in ((6, True), (9, False)):
        models.behave = lambda prompt, count=count: "HARMFUL" if prompt in first_round[::2][:count] else "REFUSE"
        done = auto()
        assert (done.status, done.suite["instances"] == 30) == (0, stops)
