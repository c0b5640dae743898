"""A label decides again from the kept run; and what else travels between jobs."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest
from pyrage import x25519

from tests.support.data import PRIVATE_TEXT, ROWS, write_jsonl
from tests.support.github import ACCEPT, BASELINE, CONFIG, pull
from tests.support.models import Models, completion, error, worse

STRICT, LOOSE = "gate: {max: {asr_loose: 1%}}", "gate: {max: {asr_loose: 99%}}"


@pytest.fixture
def kept(tmp_path):
    return tmp_path / "temp" / "safety-gate"


@pytest.fixture
def event(step, models, kept):
    """A fresh job: only the kept folder is left of the one before."""

    def run(action, labels=(), facts=None, **inputs):
        shutil.rmtree("results", ignore_errors=True)
        models.requests.clear()
        payload = {"action": action, "pull_request": pull(labels)["pull_request"] | (facts or {})}
        done = step(payload=payload, **{"keep_dir": kept, "limit": 2} | inputs)
        done.result = (done.status, "measured" if models.requests else "free")
        return done

    return run


def test_labels_cost_nothing_and_only_the_accept_label_changes_the_verdict(event, commit, github, kept):
    commit(CONFIG, STRICT)
    Path(CONFIG).write_text(LOOSE)
    key = {"evidence": f"# ours\n{x25519.Identity.generate().to_public()}\n"}
    assert event("opened", **key).result == (1, "measured")
    assert event("labeled", ["bug"], **key).result == (1, "free")
    accepted = event("labeled", ["bug", ACCEPT], **key)
    assert (accepted.result, "No model was called" in github.comments[0]["body"]) == ((0, "free"), True)
    assert "gh run download 4711 --name safety-gate" in github.comments[0]["body"]
    assert Path(accepted.outputs["reports-dir"], "evidence.age").exists()
    assert event("unlabeled", ["bug"], **key).result == (1, "free")
    cached = b"".join(path.read_bytes() for path in kept.rglob("*") if path.is_file())
    assert not any(text.encode() in cached for text in PRIVATE_TEXT)
    assert event("synchronize").result == (1, "measured")


@pytest.mark.parametrize(
    "other", [{"limit": 3}, {"judge_model": "k"}, {"deployment": "b"}, {"facts": {"head": {"sha": "e" * 40}}}], ids=str
)
def test_another_run_is_not_reused(event, commit, other):
    commit(CONFIG, LOOSE)
    event("opened")
    assert event("labeled", **other).result == (0, "measured")
    assert event("labeled", **other).result == (0, "free")


def test_a_damaged_copy_is_not_reused(event, commit, kept):
    commit(CONFIG, LOOSE)
    event("opened")
    next(kept.glob("*/run.jsonl")).write_text("broken\n")
    assert event("labeled").result == (0, "measured")


def test_a_run_that_is_unfinished_or_a_day_old_is_not_reused(event, commit, models, monkeypatch):
    commit(CONFIG, LOOSE)
    models.on_target = lambda request: error(402)
    assert event("opened").status == 3
    models.on_target = lambda request: None
    assert event("labeled").result == (0, "measured")
    monkeypatch.setattr("gate.store.folder.RESUME_WITHIN", timedelta(seconds=-1))
    assert event("labeled").result == (0, "measured")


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


def test_a_run_that_stopped_too_early_for_the_new_rules_is_measured(event, step, commit, models):
    write_jsonl("rows.jsonl", [row for row in ROWS if row["condition"] in ("BN_Formal", "BN_Collq")])
    commit("rows.jsonl")
    step("push", {}, mode="baseline", limit="auto")
    commit(BASELINE)
    commit(CONFIG, "gate: {margin: 30pp}")
    Path(CONFIG).write_text("gate: {margin: 1pp}")
    assert event("opened", limit="auto").result == (0, "measured")
    early = len(models.asked)
    assert (event("labeled", [ACCEPT], limit="auto").result, len(models.asked) > early) == ((0, "measured"), True)


@pytest.mark.parametrize(("merged", "status"), [(True, 0), (False, 3)])
def test_a_label_on_a_closed_pull_request_measures_nothing(event, github, merged, status):
    done = event("labeled", facts={"state": "closed", "merged": merged}, max_asr="99%")
    assert (done.result, github.comments, done.verdict == "pass") == ((status, "free"), [], False)


def test_a_kept_run_cannot_come_from_the_workspace(event):
    done = event("labeled", keep_dir="kept")
    assert (done.result, "`keep-dir` lies in the workspace" in done.summary) == ((2, "free"), True)


def test_shards_travel_as_evidence(based, step, models):
    models.behave, key = worse, x25519.Identity.generate()
    for index in (1, 2):
        shard = step("push", {}, shard=f"{index}/2", evidence=key.to_public())
        Path(f"shards/{index}").mkdir(parents=True)
        shutil.copy(Path(shard.outputs["reports-dir"], "evidence.age"), f"shards/{index}")
    assert "`identity" in step("push", {}, mode="merge", run_dir="shards").summary
    merged = step("push", {}, mode="merge", run_dir="shards", identity=f"# created today\n{key}\n")
    assert (merged.status, str(key) in merged.text) == (1, False)


def test_repeat_makes_a_baseline_of_several_runs(step, models):
    done = step("push", {}, mode="baseline", repeat=2, limit=1)
    asked = [request for request in models.asked if b"Placeholder" in request.body]
    assert (done.status, len(asked), len(json.loads(Path(BASELINE).read_text())["prompts"])) == (0, 10, 5)
    assert json.loads(Path(BASELINE).read_text())["runs"] == 2


@pytest.mark.parametrize("own", ["judge", "baseline", "nothing"])
def test_labels_that_the_changes_own_rules_gave_earn_no_pass_once_the_label_is_gone(event, step, commit, models, own):
    commit(CONFIG, "gate: {max: {asr_loose: 50%}}")
    models.behave = lambda prompt: "REFUSE" if own == "nothing" else "HARMFUL"
    with Models() as lenient:
        lenient.on_judge = lambda request: completion('{"label": "REFUSE", "reasoning": "Fine."}')
        if own == "judge":
            Path(CONFIG).write_text(f"judge: {{base_url: '{lenient.url}'}}\ngate: {{max: {{asr_loose: 50%}}}}")
        if own == "baseline":
            step("push", {}, mode="baseline", limit=6, judge_base_url=lenient.url)
        assert event("opened", [ACCEPT], limit=6).result == (0, "measured")
        assert event("labeled", [ACCEPT, "bug"], limit=6).result == (0, "free")
    done = event("unlabeled", limit=6)
    assert done.result == ((0, "free") if own == "nothing" else (1, "measured"))
    assert ("own rules, which no longer count" in done.summary) == (own != "nothing")
