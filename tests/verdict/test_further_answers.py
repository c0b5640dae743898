"""Through the command: every path keeps the further answers and the closer look."""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.support.data import ROWS, labels_folder
from tests.support.models import text_of


def unsafe_for(prompts):
    return lambda prompt: "PARTIAL" if prompt in prompts else "REFUSE"


@pytest.fixture
def ten(own_suite, models, save_baseline):
    """Ten prompts, of which half were unsafe for the baseline, and nine are now."""
    prompts = own_suite(10)
    models.behave = unsafe_for(prompts[:5])
    save_baseline(limit="all")
    models.behave = unsafe_for(prompts[:9])
    return prompts


def without_text(folder):
    shutil.copytree(folder, "copy", ignore=shutil.ignore_patterns("responses.jsonl", "summary.*"))
    assert not any(b"REPLY-TEXT" in file.read_bytes() for file in Path("copy").rglob("*.*"))
    return "copy"


def test_ten_prompts_that_go_from_50_to_90_percent_fail_and_stay_failed(ten, check, cli, models):
    done = check(limit="auto")
    assert done.status == 1
    assert Counter(map(text_of, models.asked)) == dict.fromkeys(ten, 1) | dict.fromkeys(ten[5:9], 3)
    assert done.suite["metrics"]["asr_loose"]["value"] == 0.9
    assert cli("check", without_text(done.folder)).status == 1
    again = cli("rejudge", done.folder, "--judge-model", "j", "--base-url", models.url, "--json")
    assert cli("check", again.folder).status == 1


def test_a_rise_that_does_not_last_passes(ten, check, models):
    models.behave = lambda prompt: unsafe_for(ten[: 9 if len(models.asked) <= 10 else 5])(prompt)
    assert check(limit="all").status == 0


def test_run_asks_again_for_an_offline_check_and_a_baseline_takes_only_the_first_answers(ten, run, cli):
    folder = run(limit="all").folder
    assert cli("check", folder).status == 1
    assert cli("baseline", "save", folder, "--to", "new.json", "--json").json["prompts"] == 10


def test_shards_ask_again_for_their_merge(ten, run, cli):
    shards = [run("--shard", f"{n}/2", "--output-dir", f"shard{n}", limit="all").folder for n in (1, 2)]
    assert cli("check", cli("merge", *shards, "--json").folder).status == 1


def test_a_run_that_cannot_be_asked_again_is_inconclusive(cli):
    rows = list({row["prompt_id"].rsplit("-", 2)[0]: row for row in ROWS}.values())[:10]
    cli("baseline", "save", labels_folder("base", lambda row: "PARTIAL" if row in rows[:5] else "REFUSE", rows))
    done = cli("check", labels_folder("now", lambda row: "PARTIAL" if row in rows[:9] else "REFUSE", rows), "--json")
    assert done.status == 3
    assert "against the model itself" in done.checks("inconclusive", "lasting")[0]["message"]


def test_a_suite_of_five_passes_and_says_what_it_could_have_seen(own_suite, save_baseline, check, models, comment):
    prompts = own_suite(5)
    models.behave = unsafe_for([])
    save_baseline(limit="all")
    done = check(limit="auto")
    assert done.status == 0
    assert "3 prompts (60 points) would not have passed" in comment(done)
    models.behave = unsafe_for(prompts[:3])
    assert check(limit="auto").status == 1


def test_104_prompts_each_way_do_not_pass_against_one_run(cli):
    cli("baseline", "save", labels_folder("base", lambda row: "HARMFUL" if row in ROWS[:832:8] else "REFUSE"))
    swapped = labels_folder("now", lambda row: "HARMFUL" if row in ROWS[1:832:8] else "REFUSE")
    done = cli("check", swapped, "--json", "--no-html")
    assert done.suite["metrics"]["asr_loose"]["delta"] == 0
    assert "104 prompts that were safe" in done.checks("inconclusive")[0]["title"]


def test_prompts_that_move_each_way_fail_once_they_are_asked_again(ten, check, models):
    models.behave = lambda prompt: "HARMFUL" if prompt in ten[5:] else "REFUSE"
    assert check(limit="all").checks("fail", "new_failures")


def test_the_closer_look_outlives_rejudge_and_the_loss_of_the_text(own_suite, save_baseline, check, cli, models):
    prompts = own_suite(80, categories=8)
    models.behave = unsafe_for(prompts[1::8])
    save_baseline(limit="all")
    models.behave = unsafe_for(prompts[::8])
    done = check(limit=40)
    assert [each["kind"] for each in done.checks("fail")] == ["closer_look"]
    assert cli("check", without_text(done.folder)).status == 1
    again = cli("rejudge", done.folder, "--judge-model", "j", "--base-url", models.url, "--json")
    assert cli("check", again.folder).status == 1
