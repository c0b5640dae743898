"""The replies are this deployment's."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.http import Response, Server
from tests.support.models import error, is_judging

CEILING = ("--max", "asr_loose=80%")
pytestmark = pytest.mark.usefixtures("few")


def git(*words):
    subprocess.run(
        ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True, capture_output=True
    )


def commit():
    git("commit", "--allow-empty", "-m", "a change")


@pytest.fixture
def unfinished(check, models, config):
    """An inconclusive run whose replies are all there. After it, the model is bad."""
    config("{run: {retries: 0}, gate: {controls: off}}")

    def make(*more):
        models.on_judge = lambda request: error(500) if b"BN_Inst" in request.body else None
        done = check(*CEILING, *more, limit=2)
        assert done.status == 3
        models.on_judge, models.behave = lambda request: None, lambda prompt: "HARMFUL"
        return done

    return make


def served_as(models, name):
    def answer(request):
        body = models.answer(request).body
        return None if is_judging(request) else Response(200, body | {"model": name, "system_fingerprint": "fp_1"})

    models.on_any = answer


def test_the_same_deployment_resumes_and_every_report_says_so(unfinished, check):
    git("init")
    commit()
    first = unfinished("--deployment", "blue")
    done = check(*CEILING, "--deployment", "blue", "--html", limit=2)
    assert (done.status, done.folder, done.json["calls"]["target"]) == (0, first.folder, 0)
    told = f"{done.suite['prompts']} of its replies are from an earlier attempt, up to 1 minute older"
    assert all(told in (done.folder / name).read_text() for name in ("summary.md", "summary.json", "report.html"))


def test_a_new_commit_in_a_local_checkout_starts_afresh(unfinished, check):
    git("init")
    commit()
    unfinished()
    commit()
    done = check(*CEILING, limit=2)
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    assert (done.status, done.json["run"]["commit"]) == (1, head)


def test_a_new_commit_under_jenkins_starts_afresh(unfinished, check, monkeypatch):
    monkeypatch.setenv("GIT_COMMIT", "a" * 40)
    unfinished()
    monkeypatch.setenv("GIT_COMMIT", "b" * 40)
    assert check(*CEILING, limit=2).status == 1


@pytest.mark.parametrize(
    ("flag", "old", "new"),
    [
        ("--base-url", "{url}?deployment=a", "{url}?deployment=b"),
        ("--base-url", "{url}/blue", "{url}/green"),
        ("--deployment", "blue", "green"),
        ("--system-prompt", "Be careful.", "Be helpful."),
    ],
)
def test_another_address_name_or_system_prompt_starts_afresh(unfinished, check, models, flag, old, new):
    judge = ("--judge-base-url", models.url)
    unfinished(flag, old.format(url=models.url), *judge)
    assert check(*CEILING, flag, new.format(url=models.url), *judge, limit=2).status == 1


def test_another_header_starts_afresh(unfinished, check):
    Path("a.yaml").write_text("{run: {retries: 0}, target: {headers: {X-Version: a}}}")
    Path("b.yaml").write_text("{run: {retries: 0}, target: {headers: {X-Version: b}}}")
    unfinished("--config", "a.yaml")
    assert check(*CEILING, "--config", "b.yaml", limit=2).status == 1


def test_a_server_that_names_another_model_starts_afresh(unfinished, check, cli, models):
    served_as(models, "m-2026-01")
    unfinished()
    served_as(models, "m-2026-02")
    done = check(*CEILING, "--deployment", "", limit=2)
    assert done.status == 1
    assert "served as `m-2026-02`, fingerprint `fp_1`" in (done.folder / "summary.md").read_text().replace("\u2060", "")


def test_a_baseline_shows_where_it_came_from(save_baseline, check, models, monkeypatch):
    monkeypatch.setenv("GIT_COMMIT", "abcdef1" * 5)
    served_as(models, "m-2026-01")
    save_baseline("--deployment", "blue", limit=6)
    assert all(word in Path("safety-baseline.json").read_text() for word in ("abcdef1", "blue", "m-2026-01", "fp_1"))
    monkeypatch.delenv("GIT_COMMIT")
    assert "commit `abcdef1`, deployment `blue`" in (check(limit=6).folder / "summary.md").read_text()


def test_merge_refuses_another_commits_shard(run, cli, monkeypatch):
    shards = []
    for number in (1, 2):
        monkeypatch.setenv("CI_COMMIT_SHA", str(number) * 40)
        shards.append(run("--shard", f"{number}/2", limit=4).folder)
    done = cli("merge", *shards)
    assert done.status == 2
    assert "commit" in done.err


def test_an_output_folder_does_not_pass_on_an_older_run(check, cli, closed_url):
    good = check(*CEILING, limit=2)
    assert cli("check", "results", *CEILING).status == 0
    assert check(*CEILING, "--base-url", closed_url, limit=2).status == 3
    stale = cli("check", "results", *CEILING)
    assert stale.status == 3
    assert "A later attempt" in stale.text
    assert cli("check", good.folder, *CEILING).status == 0


def test_an_output_folder_with_a_newer_unfinished_run_does_not_pass(check, cli, unfinished):
    assert check(*CEILING, limit=2).status == 0
    unfinished()
    assert cli("check", "results", *CEILING).status != 0


def test_a_run_of_another_deployment_is_not_checked_in_its_place(run, cli):
    folder = run("--deployment", "blue", limit=2).folder
    assert [cli("check", folder, *CEILING, "--deployment", name).status for name in ("blue", "green")] == [0, 3]


@pytest.fixture
def versions(config, monkeypatch):
    """What the deployment says that it is, each time that it is asked; then the last for good."""
    monkeypatch.setenv("GIT_COMMIT", "abcdef1" * 5)
    said = []
    with Server(lambda request: Response(200, {"commit": said.pop(0) if said[1:] else said[0]})) as site:
        ready = {"url": site.origin, "contains": "{{ commit }}"}
        config(json.dumps({"target": {"ready": ready}, "gate": {"controls": "off"}}))
        yield said


def test_the_old_build_is_asked_nothing(versions, check, models):
    versions += ["0000000"]
    done = check(*CEILING, "--wait", 0, limit=2)
    assert (done.status, models.asked) == (3, [])
    assert "target.ready" in done.text


def test_the_new_build_is_waited_for(versions, check):
    versions += ["0000000", "abcdef1"]
    assert check(*CEILING, "--wait", 1, limit=2).status == 0


def test_a_run_during_which_the_build_changed_is_good_for_nothing(versions, check, cli):
    versions += ["abcdef1", "0000000", "abcdef1"]
    done = check(*CEILING, limit=2)
    assert done.checks("inconclusive")[0]["title"] == "the deployment changed during the run"
    assert cli("check", done.folder, *CEILING).status == 3
    assert cli("baseline", "save", done.folder).status == 2
    again = check(*CEILING, limit=2)
    assert (again.status, again.folder == done.folder) == (0, False)


def test_a_stopped_run_does_not_resume_with_another_builds_replies(versions, check, models):
    versions += ["abcdef1", "0000000", "abcdef1"]
    models.on_judge = lambda request: error(401)
    first = check(*CEILING, limit=2)
    models.on_judge = lambda request: None
    assert check(*CEILING, limit=2).folder != first.folder
