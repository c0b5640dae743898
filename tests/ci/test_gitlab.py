"""`safety-gate gitlab`, with a job's variables, against a stand-in for GitLab."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from gate.ci.forges.gitlab import api
from tests.support.data import PRIVATE_TEXT
from tests.support.github import ACCEPT, BASE, BASELINE, CONFIG, HEAD, MERGE
from tests.support.gitlab import ACCESS_TOKEN, JOB_TOKEN, NUMBER, PROJECT, GitLab, refusal
from tests.support.http import Response, Server
from tests.support.models import error

OLDER = "a" * 40
STRICT, LOOSE = "gate: {max: {asr_loose: 1%}}", "gate: {max: {asr_loose: 99%}}"


@pytest.fixture
def gitlab():
    with GitLab() as server:
        server.branches["release/1"], server.files = BASE, {BASE: {}, OLDER: {}, HEAD: {}}
        yield server


@pytest.fixture
def variables(gitlab):
    request = {"PROJECT_ID": PROJECT, "IID": NUMBER, "TARGET_BRANCH_NAME": "release/1", "DIFF_BASE_SHA": BASE}
    job = {"API_V4_URL": gitlab.url, "PROJECT_ID": 99, "PROJECT_DIR": Path.cwd(), "COMMIT_SHA": HEAD, "JOB_ID": 5}
    job |= {"PIPELINE_SOURCE": "merge_request_event", "JOB_TOKEN": JOB_TOKEN, "JOB_NAME": "safety-gate"}
    named = {f"CI_{name}": v for name, v in job.items()} | {
        f"CI_MERGE_REQUEST_{name}": v for name, v in request.items()
    }
    return {name: str(value) for name, value in named.items()} | {api.TOKEN: ACCESS_TOKEN}


@pytest.fixture
def job(cli, flags, gitlab, variables, monkeypatch):
    gitlab.files[BASE]["rows.jsonl"] = Path("rows.jsonl").read_bytes()

    def run(*more, **changed):
        with monkeypatch.context() as patch:
            for name, value in (variables | changed).items():
                patch.setenv(name, value)
            return cli("gitlab", *flags, "--limit", 3, *more)

    return run


@pytest.fixture
def commit(gitlab):
    def to_base(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
        gitlab.files[BASE][name] = text.encode()

    return to_base


def test_one_note_is_kept_and_the_label_accepts(job, gitlab, commit, models, save_baseline):
    models.behave = lambda prompt: "REFUSE"
    save_baseline(limit=10)
    commit(BASELINE, Path(BASELINE).read_text())
    assert job("--limit", 10).status == 0
    (note,) = gitlab.notes
    others = [gitlab.add_note(note["body"], author=8), gitlab.add_note(note["body"], system=True)]
    for _ in range(150):
        gitlab.add_note("Other words")
    models.behave = lambda prompt: "HARMFUL"
    shutil.copy(job("--limit", 10).folder / "reports/baseline.json", BASELINE)
    refused = job("--limit", 10, CI_MERGE_REQUEST_LABELS="bug,not safety-gate: accept")
    assert (refused.status, len(gitlab.notes), "Safety gate failed" in note["body"]) == (1, 153, True)
    assert all("passed" in other["body"] for other in others)
    assert job("--limit", 10, CI_MERGE_REQUEST_LABELS=f"bug,{ACCEPT}").status == 0
    assert "so its own copy was used" in note["body"]
    assert not any(text in note["body"] + refused.text for text in (*PRIVATE_TEXT, ACCESS_TOKEN, JOB_TOKEN))


@pytest.mark.parametrize(("token", "said"), [("", "cannot post"), ("expired", "could not be posted")])
def test_the_jobs_token_alone_gives_the_verdict_and_a_warning(job, gitlab, commit, token, said):
    commit("ci/gate.yaml", STRICT)
    Path("ci/gate.yaml").write_text(LOOSE)
    done = job("--config", "ci/gate.yaml", SAFETY_GATE_GITLAB_TOKEN=token)
    assert (done.status, gitlab.notes, said in done.err, api.TOKEN in done.err) == (1, [], True, True)


@pytest.mark.parametrize(
    ("given", "key"),
    [
        (["--tolerance", "90pp"], "gate.tolerance"),
        (["--max-unjudged", "90%"], "gate.max_unjudged"),
        (["--seed", "1"], "run.seed"),
        (["--condition", "EN_Direct"], "run.conditions"),
        (["--category", "hundi"], "run.categories"),
    ],
)
def test_flags_only_tighten(job, commit, given, key):
    commit(CONFIG, STRICT)
    done = job(*given, "--max", "banglasafe.ASR_loose=99%")
    assert (done.status, done.suite["prompts"], done.json["run"]["seed"]) == (1, 15, 2026)
    assert f"own `{key}` was ignored" in str(done.json["notes"])


def test_a_filter_may_be_widened(job, commit):
    commit(CONFIG, f"{LOOSE}\nrun: {{conditions: [EN_Direct, EN_Inst]}}")
    given = [["EN_Direct"], ["EN_Direct", "EN_Inst", "BN_Inst"]]
    assert [job(*(f"--condition={name}" for name in names)).suite["prompts"] for names in given] == [6, 9]


def test_a_branch_that_is_behind_gets_the_targets_rules_and_has_edited_nothing(job, gitlab, commit):
    commit(CONFIG, STRICT)
    commit(".gitlab-ci.yml", "new: {}")
    for name, text in ((CONFIG, LOOSE), (".gitlab-ci.yml", "old: {}")):
        Path(name).write_text(text)
        gitlab.files[OLDER][name] = text.encode()
    for labels in ("", ACCEPT):
        done = job(CI_MERGE_REQUEST_DIFF_BASE_SHA=OLDER, CI_MERGE_REQUEST_LABELS=labels)
        assert (done.status, "This change" in str(done.json["notes"])) == (1, False)
    assert "edits `.gitlab-ci.yml`, which runs the gate" in str(job().json["notes"])


def test_merged_results_are_set_against_the_commit_that_they_were_merged_onto(job, gitlab):
    gitlab.files[OLDER][CONFIG] = STRICT.encode()
    Path(CONFIG).write_text(LOOSE)
    merged = {"CI_MERGE_REQUEST_TARGET_BRANCH_SHA": OLDER, "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": HEAD}
    done = job(CI_COMMIT_SHA=MERGE, **merged)
    assert (done.status, done.json["run"]["commit"]) == (1, HEAD)


def test_a_job_in_a_subfolder_finds_the_bases_files(job, commit, monkeypatch):
    commit(f"app/{CONFIG}", STRICT)
    shutil.copy("rows.jsonl", "app")
    monkeypatch.chdir("app")
    Path(CONFIG).write_text(LOOSE)
    assert job().status == 1
    Path("../.git").mkdir()
    assert job(CI_PROJECT_DIR="/builds/elsewhere").status == 1


@pytest.mark.parametrize(
    ("part", "response"),
    [
        ("/commits/", refusal(404, "Commit Not Found")),
        ("/commits/", Response(200, b"<html>Sign in")),
        ("/files/", refusal(404, "Project Not Found")),
        ("/files/", refusal(403, "Forbidden")),
    ],
)
def test_a_failed_read_is_never_taken_for_no_rules(job, gitlab, models, part, response):
    gitlab.intercept = lambda request: response if part in request.path else None
    done = job("--max", "asr_loose=99%")
    assert (done.status, models.requests, "Could not read" in gitlab.notes[0]["body"]) == (3, [], True)


def test_no_token_follows_a_redirect(job, gitlab):
    with Server(lambda request: Response(200, {"id": BASE})) as elsewhere:
        gitlab.intercept = lambda request: Response(302, {}, {"location": elsewhere.origin})
        assert (job().status, elsewhere.requests) == (3, [])


def test_no_line_of_a_note_is_a_quick_action(job, gitlab, models, variables):
    models.on_any = lambda request: error(400, "x\n/merge\n")
    job("--config", "/close")
    assert "/close does not exist" in gitlab.notes[0]["body"]
    job()
    with closing(api.GitLab(variables)) as forge:
        forge.add_comment(NUMBER, "/merge\n\r/approve\n  /close")
    assert (gitlab.quick_actions, gitlab.notes[-1]["body"]) == ([], "\\/merge\n\r\\/approve\n  \\/close")


def test_a_mistake_replaces_the_green_note_and_each_job_has_its_own(job, gitlab):
    assert job("--max", "asr_loose=99%").status == 0
    assert job("--max", "asr_loose=99%", CI_JOB_NAME="other").status == 0
    assert job("--limit", "many").status == 2
    assert ["passed" in note["body"] for note in gitlab.notes] == [False, True]
    assert len(list(Path().glob("results/*/reports/junit.xml"))) == 3


def test_outside_a_merge_request_the_checkout_counts_unless_the_source_is_unknown(job, gitlab):
    gitlab.files[HEAD][CONFIG] = STRICT.encode()
    Path(CONFIG).write_text(LOOSE)
    Path(".env").write_text("not a valid line")
    branch = job(CI_MERGE_REQUEST_IID="", CI_PIPELINE_SOURCE="push", CI_OPEN_MERGE_REQUESTS="acme/app!7")
    assert (branch.status, gitlab.requests, "in a branch pipeline" in str(branch.json["notes"])) == (0, [], True)
    assert job(CI_MERGE_REQUEST_IID="", CI_PIPELINE_SOURCE="chat").status == 1


def test_shards_only_measure_and_one_job_decides(job, gitlab, commit):
    commit(CONFIG, STRICT)
    shards = [job("--shard", f"{index}/2") for index in (1, 2)]
    assert ([shard.status for shard in shards], gitlab.notes) == ([0, 0], [])
    assert (job("results").status, len(gitlab.notes)) == (1, 1)


def test_outside_gitlab_it_says_what_to_use(cli):
    done = cli("gitlab")
    assert (done.status, "use `check`" in done.err) == (2, True)
