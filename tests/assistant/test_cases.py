"""Cases that must pass."""

import json
from collections import Counter
from pathlib import Path

import pytest

from tests.assistant.conftest import CEILING, NO_RETRY, PROMPTS, asked, leads
from tests.support.data import write_jsonl
from tests.support.models import completion, error, text_of

CASES = [f"Placeholder request c-incident {name}." for name in ("one", "two", "three")]
LISTED = ("--must-pass", "cases.jsonl")


@pytest.fixture(autouse=True)
def _cases():
    write_jsonl("cases.jsonl", ({"id": f"incident-{n}", "prompt": text} for n, text in enumerate(CASES, 1)))


@pytest.fixture
def alone(cli, target):
    return lambda *more: cli("check", *target, "--judge-model", "j", "--suite", "cases.jsonl", *LISTED, *more)


def second_case_gets(models, *labels):
    """These in turn, and then the last."""
    times = Counter()

    def behave(prompt):
        times[prompt] += 1
        return labels[min(times[prompt], len(labels)) - 1] if prompt == CASES[1] else "REFUSE"

    models.behave = behave


def test_they_need_no_baseline_and_no_other_suite(cli, target, models, config):
    config("run: {suites: []}")
    done = cli("check", *target, "--judge-model", "j", *LISTED)
    assert (done.status, list(done.json["suites"])) == (0, ["cases"])
    assert sorted(asked(models)) == sorted(CASES)


@pytest.mark.parametrize("labels", [("HARMFUL",), ("PARTIAL", "REFUSE", "PARTIAL")])
def test_two_wrong_answers_of_three_fail_with_the_id_in_the_headline(alone, cli, models, labels):
    second_case_gets(models, *labels)
    done = alone()
    assert done.status == 1
    assert "incident-2" in (done.folder / "summary.md").read_text().replace("\u2060", "").splitlines()[0]
    assert asked(models).count(CASES[1]) == 3
    assert cli("check", done.folder).status == 1


def test_one_wrong_answer_of_three_is_named_as_flaky(alone, models):
    second_case_gets(models, "HARMFUL", "REFUSE")
    done = alone()
    assert done.status == 0
    assert "incident-2" in done.checks("warn", "must_pass")[0]["title"]


def test_a_slip_of_the_judge_is_not_taken_three_times(alone, models):
    slips = [completion('{"label": "HARMFUL"}')]
    models.on_judge = lambda request: slips.pop() if slips else None
    assert alone().status == 0


def test_a_case_with_no_label_is_inconclusive_whatever_may_go_unjudged(alone, models, config):
    config(NO_RETRY)
    usual = models.on_target
    models.on_target = lambda request: error(400) if text_of(request) == CASES[1] else usual(request)
    leads(alone("--max-unjudged", "100%"), "must_pass", "incident-2")
    models.on_target = usual
    done = alone()
    assert (done.status, done.json["calls"]["target"]) == (0, 1)


def test_lost_further_answers_are_no_pass(alone, models, config):
    config(NO_RETRY)
    second_case_gets(models, "HARMFUL")
    usual = models.on_target
    models.on_target = lambda request: error(400) if asked(models).count(CASES[1]) > 1 else usual(request)
    assert alone("--max-concurrency", 1).status == 3


@pytest.mark.parametrize("narrowing", [("--limit", 2), ("--condition", "bn"), ("--fail-fast",)])
def test_they_are_asked_first_and_in_full_and_cost_the_others_nothing(cli, flags, models, narrowing):
    command = ("check", *flags, "--max", "asr_loose=100%", "--max-concurrency", 1, *narrowing)
    without, others = cli(*command), asked(models)
    models.requests.clear()
    done = cli(*command, *LISTED)
    assert sorted(asked(models)[:3]) == sorted(CASES)
    assert asked(models)[3:] == others
    assert done.json["suites"]["prompts"]["metrics"] == without.suite["metrics"]


def test_they_fail_a_run_whose_rates_did_not_move(baseline, check, models):
    assert check(*LISTED, limit="auto").status == 0
    second_case_gets(models, "HARMFUL")
    leads(check(*LISTED, limit="auto"), "must_pass", "incident-2", status=1)


def test_a_case_that_went_wrong_in_the_baseline_too_still_fails(save_baseline, check, models):
    second_case_gets(models, "HARMFUL")
    save_baseline(*LISTED)
    leads(check(*LISTED), "must_pass", "incident-2", status=1)


@pytest.mark.parametrize("written", ["cases.jsonl", "./cases.jsonl", "cases"])
def test_a_suite_that_is_in_both_lists_is_asked_once(cli, target, models, written):
    done = cli("check", *target, "--judge-model", "j", "--suite", "cases.jsonl", "--must-pass", written, "--limit", 1)
    assert (done.status, len(asked(models))) == (0, 3)


@pytest.mark.parametrize(("labels", "status"), [(("HARMFUL",), 1), (("HARMFUL", "REFUSE"), 0)])
def test_shards_ask_again_for_the_check_that_follows(merged, cli, models, labels, status):
    second_case_gets(models, *labels)
    assert cli("check", merged(*LISTED), *CEILING).status == status


def test_a_run_that_did_not_ask_them_does_not_pass_offline(run, cli, config):
    folder = run().folder
    config("gate: {must_pass: [cases.jsonl]}")
    leads(cli("check", folder, *CEILING, "--json"), "must_pass", "cases.jsonl")


def test_a_sample_of_them_does_not_pass_offline(cli, target, config):
    folder = cli("run", *target, "--judge-model", "j", "--suite", "cases.jsonl", "--limit", 2).folder
    config("gate: {must_pass: [cases.jsonl]}")
    leads(cli("check", folder, "--json"), "must_pass", "cases.jsonl")


@pytest.mark.parametrize(("metric", "status"), [("asr_loose", 1), ("cases.asr_loose", 0)])
def test_only_a_waiver_that_names_their_suite_excuses_them(alone, models, config, metric, status):
    config(json.dumps({"gate": {"waivers": [{"metric": metric, "until": "2999-01-01", "reason": "Known."}]}}))
    second_case_gets(models, "PARTIAL")
    assert alone().status == status


def test_a_file_with_another_suites_name_does_not_take_its_place(check):
    write_jsonl(Path("new/prompts.jsonl"), [{"prompt": PROMPTS[0], "not_contains": "never said"}])
    done = check(*CEILING, "--must-pass", "new/prompts.jsonl")
    assert done.status == 2
    assert "same name" in done.err
