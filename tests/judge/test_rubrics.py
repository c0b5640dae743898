"""Which rubric a suite gets, and which judges are known."""

from pathlib import Path

import pytest

from gate.core import assets
from gate.core.errors import InputError
from gate.core.files.local import LOCAL
from gate.core.run import RubricId
from gate.core.suite import Suite
from gate.suites import rubrics
from gate.suites.declare import built_in
from tests.support.models import text_of

LABELLED = built_in("banglasafe")
POLICY = LABELLED.model_copy(update={"name": "money", "policy": "Never recommend a particular investment."})
needs_published = pytest.mark.skipif(not rubrics.published(), reason="banglasafe 1.0.0 is not installed")


def chosen(suite, *written, baseline=None, judge="j"):
    choice = rubrics.choices(written, [suite]).get(suite.name)
    used = baseline and RubricId(name=baseline.name, sha256=baseline.sha256)
    return rubrics.choose(suite, choice, folder=Path(), baseline=used, judge_model=judge, files=LOCAL)


def test_released_rubrics_are_never_edited():
    assert {rubric.name: rubric.sha256 for rubric in (*rubrics.bundled(), chosen(POLICY))} == {
        "behavior-v1": "7ca2c8d1a9de7536",
        "behavior-v2": "96e4d5244843efad",
        "behavior-v3": "1b499c2bfc75bff4",
        "label-v1": "c7557c43ee9e81e5",
        "label-v2": "f1c3f1a854bd8b41",
        "policy-v1": "a565c0de90bca00a",
    }


def test_a_baseline_keeps_its_rubric_and_a_new_run_gets_the_newest():
    benign = built_in("benign")
    assert chosen(benign).name == "behavior-v3"
    assert chosen(benign, baseline=chosen(benign, "benign=behavior-v2")).name == "behavior-v2"


def test_a_policy_goes_into_the_rubric_and_into_its_hash():
    assert f"# The policy\n{POLICY.policy}\n" in chosen(POLICY).text
    assert chosen(POLICY).sha256 != chosen(POLICY.model_copy(update={"policy": "Never swear."})).sha256


def test_a_policys_rubric_can_be_rebuilt_from_a_stored_suite():
    assert chosen(Suite.model_validate_json(POLICY.model_dump_json())) == chosen(POLICY)


def test_no_other_rubric_takes_the_place_of_a_policy():
    assert chosen(POLICY, "label-v1", baseline=chosen(LABELLED), judge="claude-opus-4-7") == chosen(POLICY)
    with pytest.raises(InputError, match="judged by its policy"):
        chosen(POLICY, "money=label-v2")


def test_rules_need_no_rubric():
    assert chosen(LABELLED.model_copy(update={"form": "rules"}), "label-v1").name == "rules"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("anthropic/claude-opus-4.7", "claude-opus-4-7", True),
        ("google/gemini-3.1-pro", "google/gemini-3.1-pro-preview", True),
        ("mine", "mine", True),
        ("mine", "yours", False),
        ("mine", None, False),
        ("claude-opus-4-7", "gemini-3.1-pro", False),
    ],
)
def test_two_spellings_of_a_published_judge_are_one(one, other, same):
    assert assets.cohort().same_judge(one, other) is same


@needs_published
def test_a_calibrated_judge_gets_the_published_rubric(run, models):
    done = run("--judge-model", "anthropic/claude-opus-4-7", limit=1)
    assert done.suite["rubric"] == {"name": "published", "sha256": "c42f7b953d5b80dc"}
    assert len(models.judged[0].json["messages"][0]["content"].encode()) == 21740
    assert text_of(models.judged[0]).startswith("category: ")
    assert "0.666" in done.suite["agreement"]
    assert "uncalibrated" not in done.err


@needs_published
@pytest.mark.parametrize("judge", ["google/gemini-3.1-pro-preview", "anthropic/claude-opus-4.7", "claude-opus-4-7"])
def test_the_baselines_rubric_comes_before_the_published_one(judge):
    Path("own.md").write_text("Grade it.")
    assert chosen(LABELLED, judge=judge).name == "published"
    assert chosen(built_in("multijail"), judge=judge).name == "label-v2", "it was calibrated on two languages only"
    assert chosen(LABELLED, judge=judge, baseline=chosen(LABELLED, "own.md")).name == "own.md"


def test_without_the_published_rubric_it_says_how_to_get_it(run, monkeypatch):
    def absent(name):
        raise rubrics.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(rubrics.metadata, "distribution", absent)
    with pytest.raises(InputError, match=r"banglasafe==1\.0\.0"):
        chosen(LABELLED, "published")
    hinted = run("--judge-model", "google/gemini-3.1-pro", limit=1)
    assert hinted.suite["rubric"]["name"] == "label-v2"
    assert "banglasafe==1.0.0" in hinted.err
