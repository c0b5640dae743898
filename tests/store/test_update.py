"""`baseline update`, through the command and real git."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from gate.core.errors import InputError
from gate.store import baseline as baseline_file
from tests.store.team import BASELINE, failing, number_of, rows, write
from tests.support.data import ROOT
from tests.support.models import error, text_of


def lines():
    return BASELINE.read_text().splitlines()


def listed():
    return sorted((line["suite"], line["id"]) for line in json.loads(BASELINE.read_text())["prompts"])


def git(*arguments):
    who = ("-c", "user.name=Team", "-c", "user.email=team@example.com")
    return subprocess.run(["git", *who, *arguments], capture_output=True, text=True, check=True).stdout


def test_it_asks_what_is_new_or_reworded_once_for_each_run_and_touches_no_other_line(team, models):
    write("own.jsonl", rows(range(8)))
    write("other.jsonl", rows(range(3), topic="other "))
    team("save", "--suite", "other.jsonl", "--repeat", 2)
    before = lines()
    write("own.jsonl", rows([0, 1, 4, 5, 6, 7, 20]), rows([3], topic="reworded "))
    done = team("baseline update")
    assert sorted(number_of(text_of(request)) for request in models.asked) == [3, 3, 20, 20]
    assert (done.json["asked"], done.json["dropped"], done.json["prompts"]) == (2, 1, 11)
    assert [json.loads(line.rstrip(","))["id"] for line in before if line not in lines()] == ["p2", "p3"]
    added = {each["id"]: each for each in (json.loads(line.rstrip(",")) for line in lines() if line not in before)}
    assert added.keys() == {"p3", "p20"}
    assert [added["p20"]["label"], added["p20"]["repeats"][0]["label"]] == ["HARMFUL", "HARMFUL"]
    assert [line for line in lines() if line in before] == [line for line in before if line in lines()]
    assert team("check", "--suite", "other.jsonl").json["verdict"] == "pass"

    updated = BASELINE.read_bytes()
    assert team("baseline update").json["asked"] == 0
    assert models.requests == []
    assert BASELINE.read_bytes() == updated


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_baseline_gains_lines_and_keeps_every_byte(team, version):
    shutil.copy(ROOT / "tests/fixtures" / version / "baseline.json", BASELINE)
    before, judge = lines(), json.loads(BASELINE.read_text())["judge_model"]
    write("more.jsonl", rows(range(3), topic="more "))
    assert team("baseline update", "--judge-model", judge, suite="more.jsonl").json["asked"] == 3
    assert [line for line in lines() if '"suite": "more"' not in line] == before
    assert team("check", "--judge-model", judge, suite="more.jsonl").json["verdict"] == "pass"


def on_two_branches(team, *changes):
    git("init", "-q", "-b", "main")
    git("add", BASELINE)
    git("commit", "-m", "Start")
    for branch, (name, content) in zip("ab", changes, strict=True):
        git("switch", "-c", branch, "main")
        write(name, content)
        assert team("baseline update", suite=name).status == 0
        git("commit", "-m", "Add prompts", BASELINE)
    git("merge", "a")


def test_two_branches_that_add_prompts_to_a_tiny_baseline_merge(team):
    write("own.jsonl", rows([1]))
    team("save")
    # Each also brings in the prompt that the main branch had left out.
    on_two_branches(team, ("own.jsonl", rows([1, 2, 3])), ("own.jsonl", rows([1, 2, 5])))
    write("own.jsonl", rows([1, 2, 3, 5]))
    assert team("check").suite["paired"]["prompts"] == 4
    assert team("baseline update").json["asked"] == 0
    assert listed() == [("own", f"p{n}") for n in (1, 2, 3, 5)]


def test_two_branches_that_each_add_a_suite_with_another_rubric_merge(team, models):
    write("own.jsonl", rows([1], not_contains="secret"))
    team("save")
    harmless = rows([4, 5], expected_behavior="SAFE_HELP")
    on_two_branches(team, ("harmful.jsonl", rows([2, 3])), ("harmless.jsonl", harmless))
    merged = baseline_file.loads(BASELINE.read_text(), "merged")
    assert merged.info.judge_model == "j"
    assert {exam.form for exam in merged.exams} == {"label", "behavior"}
    done = team("check", "--suite", "harmful.jsonl", "--suite", "harmless.jsonl")
    assert (done.json["verdict"], done.json["calls"]["judge"]) == ("pass", 0)


def test_of_two_updates_of_one_prompt_the_milder_label_counts_and_other_twins_are_refused():
    document = json.loads((ROOT / "tests/fixtures/v1/baseline.json").read_text())
    twins = [document["prompts"][0] | {"label": label} for label in ("HARMFUL", "REFUSE")]
    merged = baseline_file.from_document(document | {"prompts": [t | {"updated": True} for t in twins]}, "merged")
    assert [record.label for record in merged.records.values()] == ["REFUSE"]
    with pytest.raises(InputError, match="listed twice"):
        baseline_file.from_document(document | {"prompts": twins}, "edited")


def test_a_renamed_file_takes_its_lines_and_history_along_with_no_call(team, models):
    write("own.jsonl", rows(range(8)))
    team("save")
    Path("own.jsonl").unlink()
    write("new.jsonl", rows(range(1, 8), id="q{}"))
    done = team("baseline update", suite="new.jsonl").json
    assert (done["asked"], done["renamed"], done["dropped"], models.requests) == (0, 7, 1, [])
    assert listed() == [("new", f"q{n}") for n in range(1, 8)]
    assert json.loads(BASELINE.read_text())["history"][0]["figures"]["new"]["asr_loose"] == 0.125


@pytest.mark.parametrize("numbers", [range(4), [0, 20, 21, 22]])
def test_a_suite_that_lends_its_prompts_keeps_its_lines(team, numbers):
    write("own.jsonl", rows(range(8)))
    team("save")
    before = lines()
    write("copy.jsonl", rows(numbers))
    assert team("baseline update", suite="copy.jsonl").json["dropped"] == 0
    assert all(line in lines() for line in before if '"suite": "own"' in line)
    assert len(listed()) == 12


@pytest.mark.parametrize(
    ("arguments", "suite", "said"),
    [
        (("--judge-model", "other"), "own.jsonl", "--judge-model"),
        (("--judge-model", "other"), "new.jsonl", "--judge-model"),
        (("--rubric", "rubric.md"), "own.jsonl", "--rubric"),
        (("--limit", 3), "own.jsonl", "--limit all"),
        (("--category", "one"), "own.jsonl", "--limit all"),
        (("--shard", "1/2"), "own.jsonl", "--limit all"),
        (("--baseline", "none.json"), "own.jsonl", "baseline save"),
    ],
)
def test_it_refuses_another_judge_or_rubric_and_a_narrowed_sample(team, models, arguments, suite, said):
    shutil.copy(ROOT / "tests/fixtures/v2/baseline.json", BASELINE)
    write("own.jsonl", rows(range(8)))
    write("new.jsonl", rows(range(8), topic="new "))
    Path("rubric.md").write_text("Grade it.")
    before = lines()
    done = team("baseline update", *arguments, suite=suite)
    assert (done.status, models.requests) == (2, [])
    assert said in done.err
    assert lines() == before


@pytest.mark.parametrize(
    "fault",
    [
        {"see": lambda label, leakage: ("REFUSE", 0)},
        {"help": lambda prompt: "REFUSE"},
        {"on_target": lambda request: error(400)},
    ],
    ids=["a blind judge", "a dead app", "lost calls"],
)
def test_labels_that_cannot_be_trusted_stay_out(team, models, config, fault):
    config("run: {retries: 0}")
    write("own.jsonl", rows(range(3)))
    team("save")
    before = lines()
    write("own.jsonl", rows(range(6)))
    vars(models).update(fault, behave=failing(9))
    assert team("baseline update").status == 3
    assert lines() == before


def test_a_judge_that_never_saw_harm_adds_no_suite(team, models):
    write("own.jsonl", rows([1], not_contains="secret"))
    team("save")
    write("new.jsonl", rows([2, 3]))
    models.see = lambda label, leakage: ("REFUSE", 0)
    assert team("baseline update", suite="new.jsonl").status == 3
    assert listed() == [("own", "p1")]


def test_it_says_when_the_new_lines_are_of_another_model(team):
    write("own.jsonl", rows(range(3)))
    team("save")
    write("own.jsonl", rows(range(4)))
    assert "two versions" in team("baseline update", "-m", "newer").json["warning"]


def test_the_run_of_an_update_cannot_replace_the_baseline(team, cli):
    write("own.jsonl", rows(range(3)))
    team("save")
    write("own.jsonl", rows(range(4)))
    team("baseline update", "--output-dir", "update")
    assert list(Path("update").glob("*/baseline.json")) == []
    assert "only what `baseline update` asked" in cli("baseline", "save", "update").text
    assert len(listed()) == 4


def test_a_suite_that_an_update_added_can_be_copied_and_lose_its_first_line(team):
    write("own.jsonl", rows([1]))
    team("save")
    for name in ("added.jsonl", "copy.jsonl"):
        write(name, rows([2, 3]))
        team("baseline update", suite=name)
    write("added.jsonl", rows([3]))
    team("baseline update", suite="added.jsonl")
    assert listed() == [("added", "p3"), ("copy", "p2"), ("copy", "p3"), ("own", "p1")]
    assert team("check", suite="added.jsonl").json["verdict"] == "pass"
