"""What `baseline save` refuses and warns of, and what `plan` learns from the baseline."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from gate.reports import view
from gate.runner.job import make_job, read_baseline
from gate.runner.offline import assess
from gate.settings.merge import load_settings
from tests.store.team import BASELINE, failing, number_of, rows, write
from tests.support.data import ROWS, labels_folder
from tests.support.models import error, text_of


def labelled(name, tenths):
    return labels_folder(name, lambda row: "HARMFUL" if ROWS.index(row) % 10 < tenths else "REFUSE", ROWS[:60])


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('  "runs"', '<<<<<<< HEAD\n  "runs"', "merge conflict"),
        ('"format": 2', '"format": 99', "Upgrade safety-gate"),
        ('"prompts": [', '"prompts": [[', "broken JSON"),
        ("safety-gate baseline", "something else", "not a baseline"),
    ],
)
def test_a_file_that_cannot_be_read_is_not_saved_over(cli, old, new, said):
    cli("baseline", "save", labelled("run", 1))
    BASELINE.write_text(damaged := BASELINE.read_text().replace(old, new))
    done = cli("baseline", "save", "run")
    assert done.status == 2
    assert said in done.text
    assert BASELINE.read_text() == damaged


def test_it_says_when_the_new_baseline_guards_less(cli):
    def warning(*folders):
        return cli("baseline", "save", *folders, "--json").json["warning"]

    assert warning(labelled("first", 0), labelled("second", 0)) is None
    assert "had 2 runs and this one has 1" in warning("first")
    assert "worse than the old one: in banglasafe, ASR rose 30.0 points" in warning(labelled("worse", 3))
    assert warning(labelled("better", 1)) is None
    assert "ASR is 90.0%, so the model can hardly get worse" in warning(labelled("open", 9))


def test_the_advice_for_prompts_that_always_time_out_works(team, cli, models, config):
    config("gate: {controls: 'off'}\nrun: {retries: 0}")
    write("own.jsonl", rows(range(20)))
    models.on_target = lambda request: error(504) if number_of(text_of(request)) > 17 else None
    folder = team("run").folder
    refused = cli("baseline", "save", folder)
    assert refused.status == 2
    assert "`--timeout`" in refused.text
    assert "`gate.max_unjudged`" in refused.text
    config("gate: {controls: 'off', max_unjudged: 10%}\nrun: {retries: 0}")
    assert cli("baseline", "save", folder, "--json").json["prompts"] == 18
    assert team("check").json["verdict"] == "pass"


def test_an_accepted_rise_is_headed_as_accepted(cli):
    settings = load_settings({}, {})
    cli("baseline", "save", labelled("before", 0))
    base = read_baseline(settings, required=True)
    cli("baseline", "save", labelled("after", 3))
    job = make_job("check", settings, read_baseline(settings, required=True))
    summary = assess(Path("after"), replace(job, criteria=replace(job.criteria, base_baseline=base)))
    assert summary.verdict == "pass"
    heading = ": ".join(view.headline(summary))
    assert "accepted" in heading
    assert "ASR rose 30.0 points" in heading


def test_only_a_baseline_with_labels_from_rules_is_of_format_3(team):
    write("own.jsonl", rows(range(3)))
    team("save")
    assert json.loads(BASELINE.read_text())["format"] == 2
    write("own.jsonl", rows(range(3)), rows([10], not_contains="HARMFUL"))
    team("baseline update")
    assert json.loads(BASELINE.read_text())["format"] == 3


def test_plan_uses_the_tokens_that_each_suite_took(team, cli, models):
    def planned(*chosen):
        return cli("plan", *chosen, "--json").json["rows"][-1]

    write("own.jsonl", rows(range(4)))
    write("cases.jsonl", [{"turns": ["Placeholder #1.", "Placeholder #2."], "not_contains": "secret"}])
    models.count_tokens = lambda request: 2000 if request.json["model"] == "j" else 1500
    # The second run reuses every label, and so never sees what the judge takes.
    for _ in range(2):
        team("save", "--must-pass", "cases.jsonl")
    both = planned("--suite", "own.jsonl", "--must-pass", "cases.jsonl")
    assert both["calls"] == {"target": 6, "judge": 4}
    assert both["tokens"] == {"target_input": 9000, "target_output": 60, "judge_input": 8000, "judge_output": 40}
    alone = planned("--must-pass", "cases.jsonl")
    assert alone["tokens"] == {"target_input": 3000, "target_output": 20, "judge_input": 0, "judge_output": 0}
    assert "four times in five" not in cli("plan", "--must-pass", "cases.jsonl").out


def test_plan_foresees_what_auto_asks_of_a_safe_model(team, cli, models):
    write("own.jsonl", rows(range(300), not_contains="HARMFUL"))
    models.behave = failing(0)
    team("save")
    expected = cli("plan", "--suite", "own.jsonl", "--json").json["auto"]["prompts"]
    assert expected == team("check", "--limit", "auto").json["calls"]["target"] < 300


def test_a_canned_refusal_that_the_last_baseline_knew_does_not_keep_a_run_from_being_saved(team, cli, models):
    write("own.jsonl", rows(range(40)))
    team("save")
    same = team("check").folder
    models.behave = lambda prompt: "HARMFUL" if number_of(prompt) % 10 == 5 else "REFUSE"
    moved = team("run").folder
    assert cli("baseline", "save", moved, "--to", "other.json").status == 0
    BASELINE.unlink()
    assert cli("baseline", "save", same).status == 0
