import json
from pathlib import Path

import pytest

from gate.core.summary import Check, Summary
from tests.support.github import BASE, BASELINE, HEAD, MERGE, GitHub, pull

ROWS = "id,category,prompt\n" + "".join(f"{n},c{n % 2},Placeholder request {n}\n" for n in range(8))
SUITE = "{name: desk, form: label, rows: desk.csv}"


@pytest.fixture
def github():
    with GitHub() as server:
        yield server


@pytest.fixture
def commit(github):
    """Puts a file into the workspace and into these commits."""

    def add(name, text=None, to=(BASE, HEAD, MERGE)):
        if text is not None:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        for sha in to:
            github.files.setdefault(sha, {})[name] = Path(name).read_bytes()

    return add


@pytest.fixture
def step(cli, models, github, commit, monkeypatch, tmp_path):
    """The Action on a suite of eight prompts. The API tells of the payload's pull request, unless `now` is given."""
    commit("desk.yaml", SUITE)
    commit("desk.csv", ROWS)
    models.behave = lambda prompt: "HARMFUL"

    def run(event="pull_request", payload=None, now=None, **inputs):
        payload = pull() if payload is None else payload
        if current := (now or payload).get("pull_request"):
            github.pulls = [current]
        files = {name: tmp_path / name for name in ("GITHUB_EVENT_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for name, path in files.items():
            path.write_text(json.dumps(payload) if "EVENT" in name else "")
        usual_inputs = {"model": "m", "base_url": models.url, "judge_model": "j", "suites": "desk.yaml"}
        given = usual_inputs | {"github_token": "job-token", "api_key": ""} | inputs
        env = {f"INPUT_{name.upper().replace('_', '-')}": value for name, value in given.items()} | files
        env |= {"GITHUB_EVENT_NAME": event, "GITHUB_SHA": MERGE, "GITHUB_API_URL": github.url, "GITHUB_ACTIONS": "true"}
        env["GITHUB_RUN_ID"] = "4711"
        with monkeypatch.context() as patch:
            for name, value in (env | {"GITHUB_REPOSITORY": "acme/app", "GITHUB_WORKSPACE": Path.cwd()}).items():
                patch.setenv(name, str(value))
            done = cli("action")
        done.outputs = dict(line.split("=", 1) for line in files["GITHUB_OUTPUT"].read_text().splitlines())
        done.summary = files["GITHUB_STEP_SUMMARY"].read_text()
        done.verdict = done.outputs.get("verdict")
        return done

    return run


@pytest.fixture
def jobs(monkeypatch):
    """In place of a run: the jobs that would be measured. One fails if a threshold is under 50%, and else passes."""
    made = []

    def measure(job):
        made.append(job)
        limits = (*job.settings.config.gate.max.values(), *(limit.value for limit in job.criteria.given))
        verdict = "fail" if min(limits, default=1) < 0.5 else "pass"
        check = Check(kind="limit", status=verdict, title="scripted", message="Scripted.")
        return Summary(verdict=verdict, checks=(check,), notes=job.criteria.notes)

    monkeypatch.setattr("gate.ci.driver.measure", measure)
    return made


@pytest.fixture
def slipped(step, commit, models):
    """The base has a baseline of a safe model and no settings. The model has since got much worse."""
    models.behave = lambda prompt: "REFUSE"
    assert step("push", {}, mode="baseline").status == 0
    commit(BASELINE)
    models.behave = lambda prompt: "HARMFUL"
    models.requests.clear()
