"""The accept label covers the files that it was set on, and no later ones."""

from pathlib import Path

import pytest

from tests.support.github import ACCEPT, CONFIG, HEAD, pull
from tests.support.http import Response

STRICT, LOOSE, LOOSER = (f"gate: {{max: {{asr_loose: {limit}%}}}}" for limit in (1, 60, 99))
LATER = "e" * 40
SET = pull([ACCEPT]) | {"action": "labeled", "label": {"name": ACCEPT}}
PUSHED = pull([ACCEPT], head=LATER) | {"action": "synchronize", "before": HEAD}
RETITLED = pull([ACCEPT], head=LATER) | {"action": "edited"}


@pytest.fixture
def push(step, commit, github, jobs):
    commit(CONFIG, STRICT)
    commit(CONFIG, LOOSE, to=[HEAD])

    def files(name, text):
        github.files.setdefault(LATER, dict(github.files[HEAD]))
        commit(name, text, to=[LATER])

    return files


@pytest.mark.parametrize("name", [CONFIG, "desk.csv", ".github/workflows/gate.yml"])
def test_a_later_change_to_the_rules_needs_the_label_again(step, push, github, monkeypatch, name):
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", "acme/app/.github/workflows/gate.yml@refs/pull/7/merge")
    assert step(payload=SET).status == 0
    push(name, "id,prompt\n1,Placeholder" if name == "desk.csv" else LOOSER)
    pushed = step(payload=PUSHED)
    assert pushed.status == 1
    assert f"`{name}` changed after the label" in pushed.summary
    assert step(payload=RETITLED).status == 1
    assert step(payload=SET | pull([ACCEPT], head=LATER)).status == 0
    assert len(github.comments) == 1


def test_a_push_that_leaves_the_rules_alone_stays_accepted(step, push):
    step(payload=SET)
    push("app.py", "print()")
    assert step(payload=PUSHED).status == 0


def test_a_push_that_cancelled_the_labels_run_is_not_accepted_with_it(step, push):
    push(CONFIG, LOOSER)
    assert (step(payload=PUSHED).status, step(payload=RETITLED).status) == (1, 1)


def test_another_models_name_does_not_escape_the_record(step, push):
    step(payload=SET, model="")
    push(CONFIG, f"target: {{model: new}}\n{LOOSER}")
    assert step(payload=RETITLED, model="").status == 1


def test_the_record_outlives_a_job_that_failed_but_not_the_label(step, push, github):
    step(payload=SET)
    push(CONFIG, LOOSER)
    assert step(payload=PUSHED, margin="x").status == 2
    assert step(payload=RETITLED).status == 1
    step(payload=pull(head=LATER))
    assert step(payload=RETITLED).status == 0


def test_a_record_in_someone_elses_comment_does_not_count(step, push, github):
    push(CONFIG, LOOSER)
    step(payload=SET | pull([ACCEPT], head=LATER))
    github.comments[0]["user"]["login"] = "someone"
    Path(CONFIG).write_text(LOOSE)
    step(payload=SET)
    push(CONFIG, LOOSER)
    assert step(payload=RETITLED).status == 1


@pytest.mark.parametrize("how", ["never", "refused"])
def test_with_no_comment_the_label_counts_only_in_its_own_run(step, push, github, how):
    if how == "refused":
        github.intercept = lambda request: Response(403, {"message": "no"}) if request.method == "POST" else None
    inputs = {"comment": "never"} if how == "never" else {}
    assert step(payload=SET, **inputs).status == 0
    push(CONFIG, LOOSER)
    assert step(payload=RETITLED, **inputs).status == 1


def test_labels_are_those_of_now_and_not_of_the_payload(step, push):
    assert step(payload=SET, now=pull()).status == 1
    assert step(payload=pull(), now=pull([ACCEPT])).status == 0


def test_the_merge_queue_and_shards_go_by_the_record(step, push, github, jobs):
    queued = {"merge_group": {"base_sha": "b" * 40, "head_ref": f"refs/heads/gh-readonly-queue/main/pr-7-{HEAD}"}}
    step(payload=SET)
    posted = github.comments[0]["body"]
    assert step("merge_group", queued).status == 0
    push(CONFIG, LOOSER)
    assert step("merge_group", queued).status == 1
    step(payload=RETITLED, shard="1/2", model="other")
    assert jobs[-1].settings.tighten_only
    assert [comment["body"] for comment in github.comments] == [posted]


def test_a_re_run_of_the_labels_job_accepts_nothing_that_came_later(step, push):
    step(payload=SET)
    push(CONFIG, LOOSER)
    assert step(payload=SET, now=PUSHED).status == 1
