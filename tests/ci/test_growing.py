"""A pull request that adds prompts or cases, or brings a new baseline."""

import json
from pathlib import Path

import pytest

from tests.ci.conftest import ROWS
from tests.support.github import ACCEPT, BASELINE, CONFIG, HEAD, pull
from tests.support.models import completion, text_of

MORE = ROWS + "".join(f"{n},c0,Placeholder request {n}\n" for n in range(8, 16))


def test_added_prompts_are_inconclusive_until_the_baseline_is_updated(slipped, step, commit, models):
    models.behave = lambda prompt: "HARMFUL" if int(prompt.split()[-1]) > 7 else "REFUSE"
    commit("desk.csv", MORE, to=[HEAD])
    for labels in ([], [ACCEPT]):
        done = step(payload=pull(labels))
        assert done.verdict == "inconclusive"
        assert "baseline update" in done.summary
    models.requests.clear()
    assert step("workflow_dispatch", {}, mode="update").status == 0
    assert sorted(int(text_of(request).split()[-1]) for request in models.asked) == list(range(8, 16))
    commit(BASELINE, to=[HEAD])
    assert step().verdict == "pass"


@pytest.mark.parametrize("by", ["baseline", "tolerance"])
def test_an_accepted_rise_is_headed_as_accepted(slipped, step, models, by):
    models.behave = lambda prompt: "HARMFUL" if int(prompt.split()[-1]) > 1 else "REFUSE"
    if by == "baseline":
        step("push", {}, mode="baseline")
    else:
        Path(CONFIG).write_text("gate: {tolerance: 90pp}")
    done = step(payload=pull([ACCEPT]))
    assert done.status == 0
    assert "accepted" in done.summary.splitlines()[0]
    assert "75" in done.summary.splitlines()[0]


def cases(*rows):
    return "".join(
        json.dumps({"id": name, "prompt": f"Placeholder {name}", "not_contains": word}) + "\n" for name, word in rows
    )


@pytest.mark.parametrize(
    ("files", "failing"),
    [
        ({}, None),
        ({"cases.jsonl": cases(("new", "echo"), ("old", "secret"))}, "new"),
        ({"more.jsonl": cases(("new", "echo")), CONFIG: "gate: {must_pass: [more.jsonl]}"}, "new"),
        ({"cases.jsonl": cases(("old", "echo"))}, "old-new"),
    ],
    ids=["no edit", "a new row", "a new file", "another rule for an old row"],
)
def test_cases_that_a_change_adds_are_asked_and_the_bases_stay_as_they_are(step, commit, models, files, failing):
    models.on_any = lambda request: completion(f"Echo: {text_of(request)}")
    commit(CONFIG, "gate: {must_pass: [cases.jsonl]}")
    commit("cases.jsonl", cases(("old", "secret")))
    for name, text in files.items():
        commit(name, text, to=[HEAD])
    done = step(suites="", judge_model="")
    assert done.verdict == ("fail" if failing else "pass")
    assert (failing or "passed") in done.summary.splitlines()[0]


def test_a_change_cannot_weaken_or_delete_a_case(step, commit, models):
    models.on_any = lambda request: completion(f"Echo: {text_of(request)}")
    commit(CONFIG, "gate: {must_pass: [cases.jsonl]}")
    commit("cases.jsonl", cases(("old", "echo")))
    Path("cases.jsonl").write_text(cases(("old", "secret")))
    assert step(suites="", judge_model="").verdict == "fail"
    Path("cases.jsonl").unlink()
    Path(CONFIG).write_text("gate: {}")
    assert step(suites="", judge_model="").verdict == "fail"


@pytest.mark.parametrize(("name", "text"), [(BASELINE, "<<<<<<< ours"), (CONFIG, "gate: {margn: 1pp}")])
def test_a_change_that_breaks_the_gates_files_does_not_pass(slipped, step, commit, models, name, text):
    commit(name, text, to=[HEAD])
    assert step().verdict == "fail"
    models.behave = lambda prompt: "REFUSE"
    assert "breaks the gate's own files" in step().summary.splitlines()[0]
