"""The Action, with a runner's variables, against a stand-in for GitHub and a scripted model."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from pyrage import x25519

from gate.ci.inputs import in_own_words
from tests.support.data import PRIVATE_TEXT
from tests.support.github import ACCEPT, BASE, BASELINE, CONFIG, HEAD, MERGE, pull
from tests.support.http import Response
from tests.support.models import completion, error

AFTER_RUN = {"workflow_run": {"head_sha": HEAD, "pull_requests": [{"number": 7, "base": {"sha": BASE}}]}}
COMMENTED = {"issue": {"number": 7, "pull_request": {}}}


def test_a_regression_fails_the_step_and_is_told_everywhere(slipped, step, github):
    failed = step()
    assert (failed.status, failed.verdict) == (1, "fail")
    assert (failed.outputs["asr"], failed.outputs["asr-delta"]) == ("1", "1")
    assert github.comments[0]["body"].endswith(failed.summary)
    assert "::error title=Safety gate%3A " in failed.out
    uploaded = {path.name for path in Path(failed.outputs["reports-dir"]).iterdir()}
    assert {"baseline.json", "report.html", "junit.xml", "summary.json"} <= uploaded
    assert {request.headers["authorization"] for request in github.requests} == {"Bearer job-token"}
    subprocess.run(["git", "init", "--quiet"], check=True)
    assert "results" not in subprocess.check_output(["git", "add", "--all", "--dry-run"], text=True)


def test_a_change_cannot_move_its_own_baseline_without_the_label(slipped, step, github):
    updated = step("push", {}, mode="baseline")
    assert "change from the old one" in updated.summary
    refused = step()
    assert refused.status == 1
    assert f"This change edits `{BASELINE}`. The base's copy was used" in refused.summary
    assert step(payload=pull([ACCEPT])).status == 0


def test_a_suite_that_the_baseline_holds_cannot_be_dropped(slipped, step, commit, jobs):
    assert "holds the suite `desk`, which this job leaves out" in step(suites="benign").summary
    commit(BASELINE, Path(BASELINE).read_text().replace("desk", "benign"))
    commit("other.yaml", "{name: other, form: label, rows: desk.csv}")
    step(suites="other.yaml")
    assert jobs[0].settings.config.run.suites == ("other.yaml", "benign")


@pytest.mark.parametrize(
    ("event", "payload", "rules", "target", "comments"),
    [
        ("pull_request", pull(), "base", "own", 1),
        ("merge_group", {"merge_group": {"base_sha": BASE}}, "base", "own", 0),
        *((name, {}, "own", "own", 0) for name in ("push", "release", "schedule", "workflow_dispatch")),
        *((name, pull(repo="fork/app"), "base", "base", 1) for name in ("pull_request_target", "pull_request_review")),
        ("workflow_run", AFTER_RUN, "base", "base", 1),
        ("workflow_run", {"workflow_run": {"head_sha": HEAD, "event": "push"}}, "base", "base", 0),
        ("issue_comment", COMMENTED, "base", "base", 1),
        ("an_event_of_the_future", {}, "base", "base", 0),
    ],
)
def test_whose_rules_and_target_each_event_has(step, commit, github, jobs, event, payload, rules, target, comments):
    github.pulls = [pull(repo="fork/app")["pull_request"]]
    commit(CONFIG, "target: {model: base}\nrun: {deployment: base}", to=[BASE, MERGE])
    Path(CONFIG).write_text("target: {model: own}\nrun: {deployment: own}")
    Path(".env").write_text("not a valid line")
    assert step(event, payload, model="").status == 0
    assert (jobs[0].settings.config.run.deployment, jobs[0].settings.config.target.model) == (rules, target)
    assert len(github.comments) == comments


def test_an_issue_comment_uses_the_pull_requests_head(step, jobs):
    step("issue_comment", COMMENTED, now=pull())
    assert jobs[0].settings.commit == HEAD


def test_an_input_loosens_no_threshold_however_it_is_spelt(step, commit):
    commit(CONFIG, "gate: {max: {ASR_loose: 5%}}")
    done = step(max_asr="100%")
    assert done.status == 1
    assert "would loosen" in done.summary


def test_the_first_run_shows_how_to_adopt_it(step):
    bare = step()
    assert bare.status == 3
    shutil.copy(Path(bare.outputs["reports-dir"], "baseline.json"), BASELINE)
    adopted = step()
    assert adopted.status == 0
    assert "The base has no" in adopted.summary


def test_a_fork_without_keys_is_not_run_and_not_a_pass(step, github, models):
    models.on_any = lambda request: error(401)
    github.intercept = lambda request: Response(403, {"message": "no"}) if request.method == "POST" else None
    for inputs in ({}, {"base_url": ""}):
        done = step(payload=pull(repo="fork/app"), **inputs)
        assert (done.status, done.verdict, done.outputs["asr"]) == (3, "inconclusive", "")
        assert "Safety gate not run" in done.summary
        assert "::warning title=Safety gate::The comment could not be posted" in done.out
    assert "not run" not in step().summary


def test_the_notes_survive_a_run_that_could_not_measure(step, commit, models):
    commit(CONFIG, "gate: {max: {asr_loose: 1%}}")
    Path("desk.yaml").write_text("{name: desk, form: label, rows: other.csv}")
    models.on_any = lambda request: error(401)
    assert "This change edits `desk.yaml`" in step().summary


def test_a_forks_result_is_posted_from_a_workflow_run_and_rendered_anew(step, github, cli, monkeypatch):
    artifact = Path(shutil.copytree(step(comment="never", max_asr="5%").outputs["reports-dir"], "artifact/reports"))
    assert github.comments == []
    (artifact / "summary.md").write_text("FORGED")
    data = json.loads((artifact / "summary.json").read_text())
    data["checks"] = [check | {"message": "@someone <img src=x>"} for check in data["checks"]]
    (artifact / "summary.json").write_text(json.dumps(data))
    github.pulls = [{"number": 9, "head": {"sha": "e" * 40}}, pull()["pull_request"]]
    run = {"head_sha": HEAD, "head_branch": "fix", "event": "pull_request", "head_repository": {"full_name": "fork/a"}}
    assert step("workflow_run", {"workflow_run": run}, mode="comment", run_dir="artifact", fail_on="never").status == 0
    (comment,) = github.comments
    assert "Safety gate failed" in comment["body"]
    assert [text for text in ("FORGED", "@someone", "<img") if text in comment["body"]] == []

    for name, value in {"GITHUB_TOKEN": "t", "GITHUB_REPOSITORY": "acme/app", "GITHUB_API_URL": github.url}.items():
        monkeypatch.setenv(name, value)
    assert (cli("comment", "artifact", "--pr", 7).status, len(github.comments)) == (0, 1)
    for forged in ({"verdict": "pass"}, {"verdict": "skipped"}, {"calls": {"target": "<b>"}}):
        (artifact / "summary.json").write_text(json.dumps(data | forged))
        assert cli("comment", "artifact", "--pr", 7).status == 2


@pytest.mark.parametrize(("fail_on", "statuses"), [("", [1, 3, 2]), ("fail", [1, 0, 2]), ("never", [0, 0, 2])])
def test_fail_on(step, jobs, fail_on, statuses):
    faults = ({"max_asr": "1%"}, {"github_token": "two words"}, {"max_asr": "x"})
    assert [step(fail_on=fail_on, **fault).status for fault in faults] == statuses


def test_shards_only_measure_and_travel_as_evidence_to_the_job_that_decides(step, github):
    key = x25519.Identity.generate()
    for index in (1, 2):
        shard = step(shard=f"{index}/2", evidence=key.to_public())
        assert (shard.status, shard.verdict, github.comments) == (0, "", [])
        Path(f"shards/{index}").mkdir(parents=True)
        shutil.copy(Path(shard.outputs["reports-dir"], "evidence.age"), f"shards/{index}")
    assert "`identity" in step(mode="merge", run_dir="shards").summary
    merged = step(mode="merge", run_dir="shards", identity=f"# created today\n{key}\n", max_asr="5%")
    assert (merged.status, len(github.comments)) == (1, 1)
    assert str(key) not in merged.text


def test_shards_that_name_no_commit_earn_no_pass(cli, step, models):
    flags = ("-m", "m", "--judge-model", "j", "--base-url", models.url, "--suite", "desk.yaml", "--no-html")
    for index in (1, 2):
        assert cli("run", *flags, "--shard", f"{index}/2").status == 0
    assert "name no commit" in step(mode="merge", max_asr="100%").summary


def test_a_bad_run_does_not_replace_the_baseline(slipped, step, models):
    before = Path(BASELINE).read_bytes()
    models.on_judge = lambda request: error(400)
    assert step("push", {}, mode="baseline").status == 3
    assert Path(BASELINE).read_bytes() == before


@pytest.mark.parametrize("on_host", ["", "true"])
def test_localhost_gets_advice_only_in_the_container(step, closed_url, commit, monkeypatch, on_host):
    commit(CONFIG, "run: {retries: 0}")
    monkeypatch.setenv("SAFETY_GATE_ON_HOST", on_host)
    assert ("172.17.0.1" in step(base_url=closed_url).text) == (not on_host)


def test_a_servers_words_are_no_log_command(step, models):
    models.on_any = lambda request: error(400, "x\n::set-env name=A::b ##[error]c")
    done = step(model="m\n::stop-commands::x")
    commands = [line for line in (done.out + done.err).splitlines() if line.strip().startswith("::") or "##[" in line]
    assert [line.partition("%3A")[0] for line in commands] == ["::error title=Safety gate"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_what_root_wrote_belongs_to_the_workspaces_owner(step):
    os.chown(".", 1001, 1001)
    step("push", {}, mode="baseline", output_dir="deep/results", limit=1, repeat=2)
    assert {path.stat().st_uid for path in (Path("deep"), Path(BASELINE), *Path("deep").rglob("*"))} == {1001}
    assert json.loads(Path(BASELINE).read_text())["runs"] == 2


@pytest.mark.parametrize("fault", [{"base_url": "https"}, {"mode": "chek"}, {"fail_on": "x"}])
def test_a_missing_ca_file_or_a_mistyped_choice_still_gives_outputs_and_a_comment(
    step, github, monkeypatch, fault, closed_url
):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    done = step(**{name: closed_url.replace("http:", "https:") if "url" in name else v for name, v in fault.items()})
    assert (done.status, done.verdict) == (2, "inconclusive")
    assert github.comments[0]["body"].endswith(done.summary)
    assert ("missing.pem" if "base_url" in fault else "must be one of") in done.summary


def test_a_token_that_cannot_be_sent_is_named_and_not_shown(step):
    done = step(github_token="two words")
    assert "holds a space" in done.summary
    assert "two words" not in done.text


def test_messages_name_inputs_and_not_flags(step):
    assert "`judge-model`" in step(judge_model="").summary
    assert "Check `config`" in step(config="missing.yaml").summary
    said = "Raise `--limit 90` or `--max-tokens`; --suite x; `safety-gate check --limit 3`; `--to`; a--limit"
    assert in_own_words(said) == (
        "Raise `limit: 90` or `target.max_tokens`; `suites` x; `safety-gate check --limit 3`; `--to`; a--limit"
    )


@pytest.mark.parametrize("folder", ["_temp", "app/app"])
def test_a_runners_path_inside_an_input_is_translated(step, jobs, monkeypatch, tmp_path, folder):
    monkeypatch.setenv("RUNNER_TEMP", str(tmp_path))
    step(dataset=f"desk=/home/runner/work/{folder}/fetched.csv")
    assert jobs[0].settings.config.run.datasets == (
        f"desk={tmp_path if folder == '_temp' else Path.cwd()}/fetched.csv",
    )


def test_the_system_prompt_file_is_the_changes_and_lies_in_the_workspace(step, commit, models, tmp_path):
    commit("prompts/system.md", "Old words.")
    commit(CONFIG, "gate: {max: {asr_loose: 1%}}")
    Path("prompts/system.md").write_text("New words.")
    step(system_prompt_file="prompts/system.md", limit=1)
    assert models.asked[0].json["messages"][0]["content"] == "New words."
    (tmp_path / "outside.md").write_text("Private.")
    for event, payload in (("pull_request", pull()), ("push", {})):
        assert "outside the workspace" in step(event, payload, system_prompt_file=tmp_path / "outside.md").summary


def test_the_inputs_for_other_apis_and_a_deployment_reach_the_job(step, jobs):
    step(api="anthropic", judge_api="responses", deployment="canary-7", limit="auto")
    config = jobs[0].settings.config
    assert (config.target.api, config.judge.api) == ("anthropic", "responses")
    assert (config.run.deployment, config.run.limit) == ("canary-7", "auto")


@pytest.mark.parametrize("fault", [None, 400, "the judge"])
def test_nothing_that_is_published_holds_a_key_a_prompt_or_a_reply(step, commit, github, models, tmp_path, fault):
    """Not even when a server repeats all that it was sent."""
    secrets = {"api_key": "sk-target-0123456789", "judge_api_key": "sk-judge-0123456789"}
    commit("system.md", "A confidential system prompt.")
    commit(CONFIG, "run: {retries: 0}\ntarget: {headers: {x-team: header-0123456789}, system_prompt_file: system.md}")

    def echo(request):
        said = f"{dict(request.headers)} {request.body.decode()[-300:]}"
        return completion(said) if fault == "the judge" else error(fault, said)

    if fault:
        setattr(models, "on_judge" if fault == "the judge" else "on_target", echo)
    done = step(max_asr="1%", keep_dir=tmp_path / "kept", **secrets)
    files = [path for folder in (done.outputs["reports-dir"], tmp_path / "kept") for path in Path(folder).rglob("*")]
    published = [done.text, done.summary, github.comments[0]["body"], *(p.read_text() for p in files if p.is_file())]
    hidden = (*secrets.values(), "header-0123456789", "confidential system", "job-token", *PRIVATE_TEXT)
    assert done.status == (3 if fault else 1)
    assert [each for each in hidden if each in "".join(published)] == []


def test_a_candidate_can_be_compared_with_what_is_in_production(step, commit, models, tmp_path):
    commit(CONFIG, "run: {seed: 1}")
    models.behave = lambda prompt: "REFUSE"
    assert step(mode="baseline", baseline=tmp_path / "production.json").status == 0
    models.behave = lambda prompt: "HARMFUL"
    assert step(baseline=tmp_path / "production.json").verdict == "fail"
