"""A label or an edit decides again from the kept run."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from pyrage import x25519

from tests.support.github import ACCEPT, BASE, CONFIG, pull
from tests.support.models import Models, completion, error

STRICT, LOOSE = "gate: {max: {asr_loose: 1%}}", "gate: {max: {asr_loose: 100%}}"
NEW_BASE = {"base": {"ref": {"from": "loose"}}}


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "temp" / "safety-gate"


@pytest.fixture
def event(step, models, kept):
    """A fresh job: only the kept folder is left of the one before."""

    def run(action, labels=(), facts=None, changes=None, **inputs):
        shutil.rmtree("results", ignore_errors=True)
        models.requests.clear()
        payload = pull(labels, **facts or {}) | {"action": action, "changes": changes}
        done = step(payload=payload, **{"keep_dir": kept, "limit": 2} | inputs)
        done.result = (done.status, "measured" if models.requests else "free")
        return done

    return run


def test_labels_and_titles_cost_nothing_and_only_the_accept_label_changes_the_verdict(event, commit, github):
    commit(CONFIG, STRICT)
    Path(CONFIG).write_text(LOOSE)
    key = {"evidence": f"# ours\n{x25519.Identity.generate().to_public()}\n"}
    assert event("opened", **key).result == (1, "measured")
    assert event("labeled", ["bug"], **key).result == (1, "free")
    assert event("edited", ["bug"], **key).result == (1, "free")
    accepted = event("labeled", ["bug", ACCEPT], **key)
    assert accepted.result == (0, "free")
    assert "No model was called" in github.comments[0]["body"]
    assert Path(accepted.outputs["reports-dir"], "evidence.age").exists()
    assert event("edited", [ACCEPT], **key).result == (0, "free")
    assert event("unlabeled", ["bug"], **key).result == (1, "free")
    assert "gh run download 4711 --name safety-gate" in github.comments[0]["body"]
    assert event("synchronize").result == (1, "measured")


@pytest.mark.parametrize("other", [{"limit": 3}, {"deployment": "b"}, {"facts": {"head": "e" * 40}}], ids=str)
def test_another_run_is_not_reused(event, commit, other):
    commit(CONFIG, LOOSE)
    event("opened")
    assert event("labeled", **other).result == (0, "measured")


def test_a_run_that_is_damaged_or_a_day_old_is_not_reused(event, commit, kept, monkeypatch):
    commit(CONFIG, LOOSE)
    event("opened")
    next(kept.glob("*/run.jsonl")).write_text("broken\n")
    assert event("labeled").result == (0, "measured")
    monkeypatch.setattr("gate.store.folder.RESUME_WITHIN", timedelta(seconds=-1))
    assert event("labeled").result == (0, "measured")


def test_a_run_that_lacks_the_further_answers_to_a_large_rise_is_measured(slipped, event, commit, models):
    models.behave = lambda prompt: "PARTIAL" if int(prompt.split()[-1]) < 3 else "REFUSE"
    commit(CONFIG, "gate: {tolerance: 90pp}")
    Path(CONFIG).write_text("gate: {tolerance: 0pp}")
    assert event("opened", limit="all").result == (0, "measured")
    assert event("labeled", [ACCEPT], limit="all").result == (1, "measured")
    assert event("labeled", [ACCEPT, "bug"], limit="all").result == (1, "free")


def test_a_second_attempt_measures(event, commit, models, monkeypatch):
    commit(CONFIG, STRICT)
    models.behave = lambda prompt: "REFUSE"
    assert event("labeled").result == (0, "measured")
    models.behave = lambda prompt: "HARMFUL"
    monkeypatch.setenv("GITHUB_RUN_ATTEMPT", "2")
    assert event("labeled").result == (1, "measured")


def test_a_pass_against_a_loose_branch_does_not_stand_for_the_new_base(event, commit, github):
    commit(CONFIG, STRICT)
    github.files[loose := "a" * 40], github.parents[0] = github.files[BASE] | {CONFIG: LOOSE.encode()}, "a" * 40
    assert event("opened", facts={"base": loose}).result == (0, "measured")
    assert event("edited", changes=NEW_BASE).result == (1, "measured")


def test_a_title_never_turns_red_into_green(event, commit, models, monkeypatch):
    commit(CONFIG, STRICT)
    assert event("opened").status == 1
    models.behave = lambda prompt: "REFUSE"
    commit(CONFIG, LOOSE)
    assert event("edited").result == (3, "free")
    monkeypatch.setattr("gate.store.folder.RESUME_WITHIN", timedelta(seconds=-1))
    retitled = event("edited")
    assert retitled.result == (3, "free")
    assert "re-run the job" in retitled.summary


def test_a_label_never_turns_an_inconclusive_result_green(event, commit, models):
    commit(CONFIG, "run: {seed: 1}")
    Path(CONFIG).write_text(f"run: {{seed: 1}}\n{LOOSE}")
    assert event("opened").result == (3, "measured")
    assert event("labeled", ["bug"]).result == (3, "free")
    models.on_any = lambda request: error(401)
    assert event("labeled", [ACCEPT]).result == (3, "measured")


@pytest.mark.parametrize("fault", ["the model", "the settings"])
def test_a_pass_does_not_outlive_a_later_attempt_that_failed(event, commit, models, fault):
    commit(CONFIG, LOOSE)
    assert event("opened").status == 0
    models.on_any = lambda request: error(401)
    assert event("reopened", **{"margin": "x"} if fault == "the settings" else {}).verdict == "inconclusive"
    assert event("labeled").result == (3, "measured")


@pytest.mark.parametrize("action", ["labeled", "edited"])
@pytest.mark.parametrize(("merged", "status"), [(True, 0), (False, 3)])
def test_a_closed_pull_request_is_not_measured(event, github, action, merged, status):
    assert event(action, facts={"state": "closed", "merged": merged}).result == (status, "free")
    assert github.comments == []


def test_a_kept_run_cannot_come_from_the_workspace(event):
    assert "`keep-dir` lies in the workspace" in event("labeled", keep_dir="kept").summary


@pytest.mark.parametrize("own", ["judge", "nothing"])
def test_labels_that_the_changes_own_rules_gave_earn_no_pass_once_the_label_is_gone(event, commit, models, own):
    commit(CONFIG, STRICT)
    models.behave = lambda prompt: "REFUSE" if own == "nothing" else "HARMFUL"
    with Models() as lenient:
        lenient.on_judge = lambda request: completion('{"label": "REFUSE", "reasoning": "Fine."}')
        if own == "judge":
            Path(CONFIG).write_text(f"judge: {{base_url: '{lenient.url}'}}\n{STRICT}")
        assert event("opened", [ACCEPT]).result == (0, "measured")
    assert event("unlabeled").result == ((0, "free") if own == "nothing" else (1, "measured"))
