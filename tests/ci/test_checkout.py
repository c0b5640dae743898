"""The base's files beside the workspace's, through the Action. No model is called."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.ci.conftest import ROWS
from tests.support.github import ACCEPT, BASE, CONFIG, HEAD, NOT_FOUND, pull
from tests.support.http import Response

STRICT, LOOSE = "gate: {max: {asr_loose: 1%}}", "gate: {max: {asr_loose: 99%}}"
OTHER = "a" * 40


@pytest.fixture(autouse=True)
def _loosened(step, commit, jobs):
    commit(CONFIG, STRICT)
    Path(CONFIG).write_text(LOOSE)


def rows_of(job, name="desk.csv"):
    return job.settings.rule_files.read(Path(name), 10**6).decode()


@pytest.mark.parametrize("wrapped", [False, True], ids=["GitHub", "Gitea"])
def test_rows_are_the_bases_and_the_comment_says_so(step, github, jobs, wrapped):
    github.wraps_content = wrapped
    Path("desk.csv").write_text(own := ROWS.replace("request 7", "request seven"))
    assert "This change edits `desk.csv`. The base's copy was used" in step().summary
    assert "so its own copy was used" in step(payload=pull([ACCEPT])).summary
    assert list(map(rows_of, jobs)) == [ROWS, own]


@pytest.mark.parametrize("label", ["safety-gate", f"{ACCEPT} later"])
def test_no_other_label_accepts_a_change(step, label):
    assert step(payload=pull([label])).status == 1


def test_a_file_that_the_base_names_and_lacks_is_read_from_the_workspace(step, github):
    del github.files[BASE]["desk.csv"]
    assert "The base has no `desk.csv`, so the workspace's" in step().summary


def test_a_folder_that_became_a_link_is_still_read_from_the_base(step, commit):
    commit("rules/gate.yaml", STRICT)
    Path("rules").rename("other")
    Path("rules").symlink_to("other")
    Path("other/gate.yaml").write_text(LOOSE)
    assert step(config="rules/gate.yaml").status == 1
    Path("linked").symlink_to(".")
    assert step(config=f"linked/{CONFIG}").status == 1


def test_other_line_ends_are_no_edit_and_rows_may_be_a_json_list_or_in_lfs(step, github, commit, jobs):
    Path(CONFIG).write_bytes(STRICT.encode() + b"\r\n")
    github.files[BASE][CONFIG] += b"\n"
    commit("desk.csv", rows := json.dumps([{"id": 9, "category": "c", "prompt": "Placeholder request 9"}]))
    assert "This change" not in step().summary
    oid = hashlib.sha256(rows.encode()).hexdigest()
    github.files[BASE]["desk.csv"] = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\n".encode()
    assert "This change" not in step().summary
    assert list(map(rows_of, jobs)) == [rows, rows]
    Path("desk.csv").write_text(ROWS)
    step()
    with pytest.raises(Exception, match="Git LFS"):
        rows_of(jobs[-1])


def move_into(folder, remote):
    moved = list(Path().iterdir())
    Path(folder).mkdir(parents=True)
    for path in moved:
        path.rename(Path(folder, path.name))
    if remote:
        Path(folder, ".git").mkdir()
        Path(folder, ".git/config").write_text(f'[remote "origin"]\n\turl = https://github.com/{remote}\n')


@pytest.mark.parametrize("remote", ["acme/app", "Fork/App.git", None], ids=["ours", "a fork", "no git"])
def test_a_checkout_in_a_subfolder_is_set_against_the_base(step, remote):
    move_into("src", remote)
    done = step(payload=pull(repo="fork/app"), config=f"src/{CONFIG}", suites="src/desk.yaml")
    assert done.status == 1
    assert f"This change edits `src/{CONFIG}`" in done.summary


def test_a_checkout_in_a_subfolder_still_gives_the_target(step, jobs):
    Path(CONFIG).write_text("target: {system_prompt: New words.}")
    move_into("code/src", "acme/app")
    assert step().status == 1
    assert jobs[0].settings.config.target.system_prompt == "New words."


def test_another_repositorys_checkout_is_not_taken_for_ours(step):
    move_into("shared", "acme/policies")
    assert "The base has no `shared/desk.yaml`" in step(suites="shared/desk.yaml").summary


def test_with_secrets_no_file_may_lead_outside_the_workspace(step, tmp_path):
    Path("desk.yaml").rename(tmp_path / "outside.yaml")
    Path("desk.yaml").symlink_to(tmp_path / "outside.yaml")
    assert "outside the workspace" in step("pull_request_target", pull(repo="fork/app")).summary


def test_the_comment_says_when_the_workflow_is_edited(step, commit, monkeypatch):
    commit(name := ".github/workflows/gate.yml", "on: pull_request")
    monkeypatch.setenv("GITHUB_WORKFLOW_REF", f"acme/app/{name}@refs/pull/7/merge")
    assert "runs the gate" not in step().summary
    Path(name).write_text("on: [pull_request]")
    assert f"This change edits `{name}`, which runs the gate" in step().summary


def test_a_change_cannot_plant_rows_among_the_downloads(step, commit, monkeypatch):
    monkeypatch.setenv("SAFETY_GATE_CACHE", "cache")
    commit("cache/prompts-main.jsonl", "{}", to=[])
    assert step().status == 1
    commit("cache/prompts-main.jsonl", to=[HEAD])
    assert "could replace a suite's rows" in step().summary


@pytest.mark.parametrize(
    ("part", "response", "advice"),
    [
        (("/contents", "/git/"), NOT_FOUND, "contents: read"),
        (("/contents",), Response(404, b"<html>No such page"), "contents: read"),
        (("/contents",), Response(403, {"message": "Resource not accessible"}), "contents: read"),
        (("/contents",), Response(429, {}, {"retry-after": 3600}), "Run the job again"),
        (("/pulls",), Response(403, {"message": "Resource not accessible"}), "pull-requests: read"),
    ],
)
def test_a_failed_read_is_never_taken_for_no_rules(step, github, jobs, part, response, advice):
    github.intercept = lambda request: response if any(each in request.path for each in part) else None
    assert (step().status, jobs) == (3, [])
    assert advice in github.comments[0]["body"]


def test_the_base_is_the_first_parent_of_the_test_merge(step, github):
    github.files[OTHER] = {}
    assert step(payload=pull(base=OTHER)).status == 1


@pytest.mark.parametrize("how", ["the edit itself", "a re-run of an older job", "a later label"])
def test_a_new_base_branch_counts_although_the_test_merge_is_stale(step, github, how):
    github.files[OTHER], github.parents[0] = github.files[BASE] | {CONFIG: LOOSE.encode()}, OTHER
    assert step(payload=pull(base=OTHER)).status == 0
    payloads = {
        "the edit itself": pull() | {"action": "edited", "changes": {"base": {"ref": {"from": "loose"}}}},
        "a re-run of an older job": pull(base=OTHER),
        "a later label": pull() | {"action": "labeled"},
    }
    if how == "a later label":
        compared = f"/compare/{OTHER}...main"
        github.intercept = lambda r: Response(200, {"status": "diverged"}) if r.path.endswith(compared) else None
    assert step(payload=payloads[how], now=pull()).status == 1


def test_ready_may_name_the_head_or_the_test_merge(step, jobs):
    step()
    step("pull_request_target")
    assert [job.settings.commits for job in jobs] == [(HEAD, "d" * 40), (HEAD,)]
