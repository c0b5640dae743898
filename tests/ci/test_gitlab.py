"""`safety-gate gitlab`, with a job's variables, against a stand-in for GitLab."""

import shutil
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from gate.ci.forges import gitlab as api
from tests.ci.conftest import ROWS, SUITE
from tests.support.data import PRIVATE_TEXT
from tests.support.github import ACCEPT, BASE, CONFIG, HEAD, MERGE
from tests.support.gitlab import ACCESS_TOKEN, JOB_TOKEN, NUMBER, PROJECT, GitLab, refusal
from tests.support.http import Response, Server

OLDER = "a" * 40
STRICT, LOOSE = "gate: {max: {asr_loose: 1%}}", "gate: {max: {asr_loose: 99%}}"
BRANCH = {"CI_MERGE_REQUEST_IID": "", "CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BRANCH": "fix"}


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
    job |= {"DEFAULT_BRANCH": "release/1", "PROJECT_PATH": "acme/app"}
    job |= {f"MERGE_REQUEST_{name}": value for name, value in request.items()}
    return {f"CI_{name}": str(value) for name, value in job.items()} | {api.TOKEN: ACCESS_TOKEN}


@pytest.fixture
def commit(gitlab):
    def to_base(name, text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
        gitlab.files[BASE][name] = text.encode()

    return to_base


@pytest.fixture
def job(cli, models, commit, variables, monkeypatch):
    """The target branch has a strict threshold, which the change loosens."""
    for name, text in {"desk.yaml": SUITE, "desk.csv": ROWS, CONFIG: STRICT}.items():
        commit(name, text)
    Path(CONFIG).write_text(LOOSE)
    flags = ("-m", "m", "--judge-model", "j", "--base-url", models.url, "--suite", "desk.yaml", "--no-html", "--json")

    def run(*more, **changed):
        with monkeypatch.context() as patch:
            for name, value in (variables | changed).items():
                patch.setenv(name, value)
            return cli("gitlab", *flags, *more)

    return run


def test_shards_only_measure_and_one_job_decides(job, gitlab, models):
    models.behave = lambda prompt: "HARMFUL"
    assert [job("--shard", f"{index}/2").status for index in (1, 2)] == [0, 0]
    assert gitlab.notes == []
    done = job("results")
    (note,) = gitlab.notes
    assert done.status == 1
    assert [text for text in (*PRIVATE_TEXT, ACCESS_TOKEN, JOB_TOKEN) if text in note["body"] + done.text] == []


def test_one_note_is_kept_among_those_of_others(job, jobs, gitlab):
    assert job().status == 1
    (note,) = gitlab.notes
    others = [gitlab.add_note(note["body"], author=8), gitlab.add_note(note["body"], system=True)]
    for _ in range(150):
        gitlab.add_note("Other words")
    gitlab.request["labels"] = ["bug", ACCEPT]
    assert (job().status, len(gitlab.notes)) == (0, 153)
    assert ["gate passed" in each["body"] for each in (note, *others)] == [True, False, False]


def test_the_label_is_asked_for_and_covers_no_later_change(job, jobs, gitlab):
    assert job(CI_MERGE_REQUEST_LABELS=ACCEPT).status == 1
    gitlab.request["labels"], gitlab.label_events = [ACCEPT], [{"id": 1, "label": {"name": ACCEPT}}]
    assert job().status == 0
    Path(CONFIG).write_text(LOOSE.replace("99", "98"))
    gitlab.label_events.append({"id": 2, "label": {"name": "bug"}})
    assert job().status == 1
    gitlab.label_events.append({"id": 3, "label": {"name": ACCEPT}})
    assert job().status == 0


@pytest.mark.parametrize(("token", "said"), [("", "cannot post"), ("expired", "401 Unauthorized")])
def test_the_jobs_token_alone_gives_the_verdict_but_cannot_keep_a_label(job, jobs, gitlab, token, said):
    gitlab.request["labels"] = [ACCEPT]
    done = job(SAFETY_GATE_GITLAB_TOKEN=token)
    assert (done.status, gitlab.notes) == (1, [])
    assert said in done.err
    assert api.TOKEN in done.json["notes"][0]


def test_a_branch_that_is_behind_gets_the_targets_rules_and_has_edited_nothing(job, jobs, gitlab, commit):
    commit(".gitlab-ci.yml", "new: {}")
    for name, text in ((CONFIG, LOOSE), (".gitlab-ci.yml", "old: {}")):
        Path(name).write_text(text)
        gitlab.files[OLDER][name] = text.encode()
    for gitlab.request["labels"] in ([], [ACCEPT]):
        done = job(CI_MERGE_REQUEST_DIFF_BASE_SHA=OLDER)
        assert (done.status, done.json["notes"]) == (1, [])
    assert "edits `.gitlab-ci.yml`, which runs the gate" in str(job().json["notes"])


def test_merged_results_go_by_the_commit_that_they_were_merged_onto_unless_the_target_changed(job, jobs, gitlab):
    gitlab.files[OLDER] = gitlab.files[BASE] | {CONFIG: LOOSE.encode()}
    merged = {"CI_MERGE_REQUEST_TARGET_BRANCH_SHA": OLDER, "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA": HEAD}
    assert job(CI_COMMIT_SHA=MERGE, **merged).status == 0
    assert jobs[0].settings.commits == (HEAD, MERGE)
    assert job(CI_MERGE_REQUEST_TARGET_BRANCH_NAME="loose", **merged).status == 1


def test_a_job_in_a_subfolder_finds_the_bases_files(job, jobs, commit, monkeypatch):
    commit(f"app/{CONFIG}", STRICT)
    shutil.copy("desk.yaml", "app")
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
        ("/files/", refusal(404, "Not Found")),
        ("/files/", Response(404, b"<html>File Not Found")),
        ("/files/", refusal(403, "Forbidden")),
    ],
)
def test_a_failed_read_is_never_taken_for_no_rules(job, jobs, gitlab, part, response):
    gitlab.intercept = lambda request: response if part in request.path else None
    assert (job().status, jobs) == (3, [])
    assert "Could not read" in gitlab.notes[0]["body"]


def test_no_token_follows_a_redirect(job, gitlab):
    with Server(lambda request: Response(200, {"id": BASE})) as elsewhere:
        gitlab.intercept = lambda request: Response(302, {}, {"location": elsewhere.origin})
        assert (job().status, elsewhere.requests) == (3, [])


def test_no_line_of_a_note_is_a_quick_action(job, gitlab, variables):
    job("--config", "/close")
    assert "/close does not exist" in gitlab.notes[0]["body"]
    with closing(api.GitLab(variables)) as forge:
        forge.add_comment(NUMBER, "/merge\n\r/approve\n  /close")
    assert (gitlab.quick_actions, gitlab.notes[-1]["body"]) == ([], "\\/merge\n\r\\/approve\n  \\/close")


def test_a_mistake_replaces_the_green_note_and_each_job_has_its_own(job, jobs, gitlab, commit):
    commit(CONFIG, LOOSE)
    assert [job().status, job(CI_JOB_NAME="other").status, job("--limit", "many").status] == [0, 0, 2]
    assert ["gate passed" in note["body"] for note in gitlab.notes] == [False, True]
    assert len(list(Path().glob("results/*/reports/junit.xml"))) == 3


@pytest.mark.parametrize(
    ("changed", "status", "notes"),
    [
        ({"CI_OPEN_MERGE_REQUESTS": "fork/app!9,acme/app!7"}, 1, 1),
        ({"CI_COMMIT_REF_PROTECTED": "false"}, 1, 0),
        ({"CI_COMMIT_REF_PROTECTED": "true"}, 0, 0),
        ({"CI_COMMIT_BRANCH": "release/1", "CI_OPEN_MERGE_REQUESTS": "acme/app!7"}, 0, 0),
        ({"CI_PIPELINE_SOURCE": "schedule", "CI_OPEN_MERGE_REQUESTS": "acme/app!7"}, 0, 0),
        ({"CI_PIPELINE_SOURCE": "chat"}, 1, 0),
    ],
    ids=str,
)
def test_a_branch_that_may_be_merged_on_its_own_pipeline_does_not_set_its_rules(
    job, jobs, gitlab, changed, status, notes
):
    gitlab.files[HEAD] = gitlab.files[BASE]
    assert (job(**BRANCH | changed).status, len(gitlab.notes)) == (status, notes)


@pytest.mark.parametrize(
    ("old_path", "facts", "verdict"),
    [
        ("billing/a.py", {}, "skipped"),
        ("app/a.py", {}, "pass"),
        ("billing/a.py", {"changes_count": "1+"}, "pass"),
        ("billing/a.py", {"sha": OLDER}, "pass"),
    ],
)
def test_a_merge_request_that_touches_nothing_is_skipped(job, jobs, gitlab, commit, old_path, facts, verdict):
    commit(CONFIG, "gate: {paths: [app/**]}")
    gitlab.request |= {"sha": HEAD, "changes_count": "1"} | facts
    gitlab.diffs = [{"old_path": old_path, "new_path": "billing/a.py"}]
    assert job().json["verdict"] == verdict


def test_the_runners_certificate_is_trusted_and_a_refusal_gives_the_reason(variables, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    make = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out ca.pem -subj /CN=a"
    )
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain("ca.pem", "key.pem")
    with Server(lambda request: Response(200, b"rules"), tls) as server:
        env = variables | {"CI_API_V4_URL": server.origin}
        with closing(api.GitLab(env)) as forge, pytest.raises(api.ForgeError, match=r"self.signed certificate"):
            forge.file(CONFIG, BASE)
        with closing(api.GitLab(env | {"CI_SERVER_TLS_CA_FILE": "ca.pem"})) as forge:
            assert forge.file(CONFIG, BASE) == b"rules"


def test_outside_gitlab_it_says_what_to_use(cli):
    done = cli("gitlab")
    assert done.status == 2
    assert "use `check`" in done.err
