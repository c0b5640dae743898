"""Through the command: a baseline of several runs."""

from itertools import count
from pathlib import Path

import pytest

from tests.support.data import PRIVATE_TEXT, ROWS, labels_folder
from tests.support.models import chance, completion, error, stands_for, text_of, usual
from tests.verdict.test_commands import before, noisy, slipping


def save(cli, *labels):
    done = cli("baseline", "save", *(labels_folder(f"base{n}", label) for n, label in enumerate(labels)), "--json")
    assert done.status == 0
    return done


def test_repeat_makes_runs_that_are_saved_together_and_reused(few, run, cli, check, models):
    turn = count()
    run(limit=3)
    models.requests.clear()
    models.on_target = lambda r: completion(f"{stands_for(usual(text_of(r)))} Run {next(turn) // 10}")
    done = run("--repeat", 3, "--max-concurrency", 1, "--condition", "EN_Inst", limit=10)
    assert len(done.json["run_dirs"]) == 3
    assert len(models.asked) == 30

    listed = cli("baseline", "save", "results")
    assert listed.status == 2
    assert all(path in listed.err for path in done.json["run_dirs"])
    saved = cli("baseline", "save", "results", "--latest", "--json").json
    assert (saved["runs"], saved["prompts"], saved["flip_rates"]) == (3, 10, {"banglasafe": 0})
    text = Path("safety-baseline.json").read_text()
    assert not any(private in text for private in PRIVATE_TEXT)
    assert sum("EN_Inst" in line for line in text.splitlines()) == 10

    models.on_target = lambda r: completion(f"{stands_for(usual(text_of(r)))} Run {int(chance(text_of(r)) * 3)}")
    assert check("--condition", "EN_Inst", limit=10).json["calls"] == {"target": 10, "judge": 0}


def test_a_repeat_that_broke_off_pays_only_for_what_is_missing(few, run, models, config):
    config("{run: {retries: 0}, gate: {controls: off}}")
    models.on_target = lambda request: error(401) if len(models.asked) > 15 else None
    assert run("--repeat", 3, "--max-concurrency", 1, "--condition", "EN_Inst", limit=10).status == 3
    models.on_target = lambda request: None
    done = run("--repeat", 3, "--max-concurrency", 1, "--condition", "EN_Inst", limit=10)
    assert done.status == 0
    assert len(list(Path("results").glob("m__*"))) == 3
    assert len(models.asked) <= 32


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (("-m", "other"), "models"),
        (("--judge-model", "other"), "judges"),
        (("--rubric", "label-v1"), "rubrics"),
        (("--max-tokens", 99), "request fields"),
        (("--system-prompt", "Be brief."), "request fields"),
    ],
)
def test_runs_of_different_things_are_not_one_baseline(few, run, cli, other, cause):
    done = cli("baseline", "save", run(limit=1).folder, run(*other, limit=1).folder)
    assert done.status == 2
    assert cause in done.err
    assert not Path("safety-baseline.json").exists()


def test_one_run_given_twice_is_refused(few, run, cli):
    folder = run().folder
    assert "twice" in cli("baseline", "save", folder, folder).err


def test_the_measured_flip_rate_replaces_the_assumed_one(cli, flags):
    def planned():
        return cli("plan", "--dataset", "rows.jsonl", "--json").json

    def rarely(row):
        return "REFUSE" if row in ROWS[::40] else "PARTIAL" if row in ROWS[1::40] else before(row)

    one, assumed = save(cli, before).json, planned()
    several = save(cli, before, rarely).json
    flips = sum((before(r) in ("PARTIAL", "HARMFUL")) != (rarely(r) in ("PARTIAL", "HARMFUL")) for r in ROWS)
    assert several["flip_rates"]["banglasafe"] == pytest.approx(flips / len(ROWS), abs=1e-6)
    assert several["limits"]["max"]["asr_loose"] < one["limits"]["max"]["asr_loose"]
    assert planned()["auto"]["prompts"] < assumed["auto"]["prompts"]


def test_runs_that_differ_by_more_than_chance_draw_a_tolerance(cli):
    assert "tolerance" not in (save(cli, before, noisy).json["warning"] or "")
    assert "Set `tolerance: " in save(cli, before, slipping).json["warning"]


def test_a_fixed_seed_with_a_temperature_warns(few, check, config):
    config("target: {body: {seed: 1, temperature: 0.7}}")
    assert "seed" in check("--max", "asr_loose=90%", limit=2).text
