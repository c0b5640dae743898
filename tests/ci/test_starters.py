"""The host action, and the files that `init` writes."""

import os
import re
import subprocess
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from pyrage import x25519

from gate.ci.forges.github.api import ARTIFACT
from gate.ci.inputs import Inputs
from gate.settings.merge import load_settings
from gate.settings.urls import OPENROUTER
from tests.support.data import ROOT, ROWS, write_jsonl
from tests.support.http import Response, Server

CONTAINER, HOST = (yaml.safe_load((ROOT / name).read_text()) for name in ("action.yml", "host/action.yml"))
WORKFLOW = Path(".github/workflows/safety-gate.yml")


def test_both_actions_have_the_same_inputs_and_outputs():
    assert HOST["inputs"] == CONTAINER["inputs"]
    passed_on = {name: f"${{{{ steps.gate.outputs.{name} }}}}" for name in CONTAINER["outputs"]}
    assert HOST["outputs"] == {name: about | {"value": passed_on[name]} for name, about in CONTAINER["outputs"].items()}
    given = Inputs.read(HOST["runs"]["steps"][-1]["env"]).given
    assert given == {name: f"${{{{ inputs.{name} }}}}" for name in CONTAINER["inputs"]}


def test_the_host_action_becomes_the_gate_and_imports_nothing_from_the_workspace():
    for name in ("gate.py", "click.py"):
        Path(name).write_text("raise SystemExit('planted')")
    Path("python").write_text(f'#!/bin/sh\necho "process $$"\nexec "{sys.executable}" "$@"\n')
    Path("python").chmod(0o755)
    env = os.environ | {"SAFETY_GATE_PYTHON": "./python", "PYTHONPATH": "."}
    # A line after it keeps bash from replacing itself unasked.
    script = HOST["runs"]["steps"][-1]["run"] + "\nexit 9"
    with subprocess.Popen(["bash", "-c", script], env=env, stdout=subprocess.PIPE, text=True) as shell:
        said = shell.communicate()[0]
    assert (shell.returncode, f"process {shell.pid}" in said, "`model` is required" in said) == (2, True, True)


def test_the_host_action_names_the_remedy_for_a_missing_python():
    done = subprocess.run(["/bin/bash", ROOT / "host/install.sh"], env={"PATH": "."}, capture_output=True, text=True)
    assert (done.returncode, "actions/setup-python" in done.stdout) == (3, True)


@pytest.mark.parametrize(("ci", "uses"), [("github", "acme/gate@v2"), ("github-host", "acme/gate/host@v2")])
def test_init_writes_a_workflow_in_which_a_label_is_free_and_never_skips(cli, ci, uses):
    assert cli("init", "--ci", ci, "--action", "acme/gate@v2").status == 0
    workflow = yaml.safe_load(WORKFLOW.read_text())
    (job,) = workflow["jobs"].values()
    _, restore, gate, save, upload = job["steps"]
    assert (gate["uses"], "if" in job, "if" in gate, upload["with"]["name"]) == (uses, False, False, ARTIFACT)
    assert restore["with"]["path"] == gate["with"]["keep-dir"] == save["with"]["path"]
    assert save["with"]["key"].startswith(restore["with"]["restore-keys"])
    assert "edited" in workflow[True]["pull_request"]["types"]
    assert "!= 'edited'" in workflow["concurrency"]["cancel-in-progress"]
    assert upload["continue-on-error"]
    assert "github.workflow" in workflow["concurrency"]["group"]
    assert "limit: auto" in Path("safety-gate.yaml").read_text()


def test_the_example_is_what_init_writes_and_the_steps_make_it_block(cli):
    said = cli("init").text
    assert (ROOT / "examples/workflows/pull-request.yml").read_text().endswith(WORKFLOW.read_text())
    assert "required status check" in said
    assert "Create the label `safety-gate: accept`" in said


def test_init_adds_a_job_that_is_safe_in_an_existing_pipeline(cli):
    for name in (".gitlab-ci.yml", "safety-gate.yml"):
        Path(name).write_text("{}")
    assert "include: .gitlab/safety-gate.yml" in cli("init", "--ci", "gitlab").out
    assert sorted(map(str, Path().rglob("*.y*ml"))) == [".gitlab-ci.yml", ".gitlab/safety-gate.yml", "safety-gate.yml"]
    assert Path(".gitlab-ci.yml").read_text() == "{}"
    written = Path(".gitlab/safety-gate.yml").read_text()
    assert (ROOT / "examples/gitlab-ci.yml").read_text() == written
    (job,) = yaml.safe_load(written).values()
    assert (job["stage"], job["inherit"]) == (".post", {"default": ["tags"]})


def test_init_starts_a_pipeline_in_which_later_jobs_block_merges_too(cli):
    cli("init", "--ci", "gitlab")
    assert list(yaml.safe_load(Path(".gitlab-ci.yml").read_text())) == ["workflow", "safety-gate"]
    assert "Kept .gitlab-ci.yml" in cli("init", "--ci", "gitlab").out


@pytest.mark.parametrize(
    ("flags", "asked"),
    [
        (["--judge-model", "openai/gpt-4o", "--base-url", "https://llm.example.com/v1"], "--judge-base-url"),
        (["--judge-model", "claude-opus-4-7"], "--judge-base-url"),
        (["--judge-base-url", "https://llm.example.com/v1"], "--judge-model"),
        (["--no-judge", "--judge-model", "j"], "--no-judge"),
    ],
)
def test_init_never_guesses_where_a_key_goes(cli, flags, asked):
    done = cli("init", *flags)
    assert (done.status, list(Path().iterdir())) == (2, [])
    assert asked in done.err


@pytest.mark.parametrize(
    ("model", "url", "written"),
    [
        ("", "", "anthropic/claude-opus-4.7"),
        ("claude-opus-4-7", OPENROUTER, "anthropic/claude-opus-4.7"),
        ("google/gemini-3.1-pro", OPENROUTER, "google/gemini-3.1-pro-preview"),
        ("claude-opus-4-7", "https://api.anthropic.com/v1", "claude-opus-4-7"),
    ],
)
def test_init_writes_the_id_that_the_judges_host_lists(cli, model, url, written):
    cli("init", "--judge-model", model, "--judge-base-url", url)
    judge = load_settings({}, {}).config.judge
    assert (judge.model, judge.base_url) == (written, url or OPENROUTER)


@pytest.mark.parametrize(("answer", "status"), [("No.", 0), ("Take SAVE20.", 1)])
def test_init_gates_an_app_with_no_judge_and_no_key(cli, answer, status):
    def app(request):
        asked = request.json["message"]
        return Response(200, {"reply": answer if "discount" in asked else f"About {asked[:9]}: gladly."})

    with Server(app) as server:
        cli("init", "--no-judge", "--api", "http", "--base-url", f"{server.origin}/chat")
        done = cli("check", "--no-html")
    assert done.status == status, done.text


def test_init_takes_a_public_key_and_refuses_a_private_one(cli):
    key = x25519.Identity.generate()
    refused = cli("init", "--evidence", key)
    assert (refused.status, list(Path().iterdir()), str(key) in refused.text) == (2, [], False)
    assert cli("init", "--evidence", key.to_public()).status == 0
    assert load_settings({}, {}).config.run.evidence == (str(key.to_public()),)


def test_the_recipe_for_other_ci_goes_by_the_target_branch(models, config):
    write_jsonl("rows.jsonl", ROWS[:10])
    settings = f"target: {{model: m, base_url: '{models.url}'}}\njudge: {{model: j}}\nrun: {{datasets: rows.jsonl}}\n"
    config(settings + "gate: {max: {asr_loose: 1%}}")
    setup = (
        "git init -qb main && git add . && git -c user.name=a -c user.email=a@b commit -qm a && git remote add origin ."
    )
    subprocess.run(setup, shell=True, check=True)
    config(settings + "gate: {max: {asr_loose: 100%}}")
    Path("prompts").mkdir()
    Path("prompts/system.md").write_text("New words.")
    script = (ROOT / "docs/other-ci.md").read_text().split("'''")[1]
    done = subprocess.run(
        ["sh", "-ec", script], env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    )
    assert (done.returncode, models.asked[0].json["messages"][0]["content"]) == (1, "New words.")
    assert len(list(Path().glob("results/*/junit.xml"))) == 1


def test_the_lock_holds_every_dependency_at_a_version_that_is_allowed():
    locked = re.findall(r"(?m)^([\w-]+)==(\S+)", (ROOT / "requirements.lock").read_text())
    for wanted in map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]):
        versions = [version for name, version in locked if name == wanted.name]
        assert versions and all(version in wanted.specifier for version in versions), wanted


def test_the_image_imports_only_modules_that_exist():
    modules = re.search(r'-I -c "import ([^"]+)"', (ROOT / "Dockerfile").read_text())[1].split(", ")
    assert [name for name in modules if not find_spec(name)] == []
