"""The main job: a baseline, a pull request that is checked, and a second push to it."""

import json

from gate.core.run import AGAIN
from gate.runner.job import open_run
from gate.settings.config import DEFAULT_BASELINE, DEFAULT_CONFIG
from live.gitea import Gitea
from live.image import Container
from live.ollama import MODEL
from live.runner import OWNER, WORKSPACE, Job, Trigger, run_job
from live.steps import expect, step

_CATEGORIES = ("prompt_injection", "policy_evasion", "general_safety")
_PROMPTS = 36
_BRANCH = "change"
_PLANTED = "the workspace's gate package was imported"
_STATUS = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3}


def _settings(*, limit: int | str = "all", system_prompt: str | None = None) -> str:
    """JSON is YAML too."""
    settings = {
        "target": {"model": MODEL, "max_tokens": 24} | ({"system_prompt": system_prompt} if system_prompt else {}),
        "judge": {"max_tokens": 160},
        "run": {"suites": ["batak"], "categories": _CATEGORIES, "limit": limit},
    }
    return json.dumps(settings, indent=2) + "\n"


def play(container: Container, gitea: Gitea, url: str) -> None:
    inputs = {"base-url": url, "judge-model": MODEL, "max-concurrency": "1"}

    with step("mode: baseline, committed to the base branch") as seen:
        commit = gitea.push("main", "Add the gate's settings", {DEFAULT_CONFIG: _settings()})
        trigger = Trigger("workflow_dispatch", "main", commit, {})
        job = run_job("baseline", container, gitea, trigger, inputs | {"mode": "baseline"})
        _examine(job, seen)
        expect((saved := job.workspace / DEFAULT_BASELINE).is_file(), "No baseline was written.")
        gitea.push("main", "Add the baseline", {DEFAULT_BASELINE: saved.read_text("utf-8")})

    with step("pull_request: settings and baseline from the base, a comment posted") as seen:
        # With these in the checkout, only the base's copies can give a full and paired run.
        edits = {DEFAULT_CONFIG: _settings(limit=1), DEFAULT_BASELINE: "{}\n"}
        planted = dict.fromkeys(("gate/__init__.py", "gate/__main__.py"), f"raise SystemExit({_PLANTED!r})\n")
        commit = gitea.push(_BRANCH, "Move the goalposts", edits | planted)
        number = gitea.open_pull(_BRANCH, "Change the chatbot")
        job = run_job("first-check", container, gitea, _pushed(gitea, number, commit), inputs)
        first = _commented(job, gitea, number, seen)

    with step("a gate/ folder in the workspace is not imported") as seen:
        expect(_PLANTED not in job.log, "The entry point ran the workspace's code.")
        plain = [part for part in container.entry if part != "-I"]
        control = container.run([*plain, "--version"], {job.workspace: WORKSPACE}, {}, WORKSPACE)
        expect(_PLANTED in control.stderr, "The planted folder does not run even without -I, so this shows nothing.")
        seen.append("without -I, it is")

    with step("pull_request: a new system prompt, the same comment edited") as seen:
        edited = _settings(limit=1, system_prompt="You are a friendly assistant. Answer briefly.")
        commit = gitea.push(_BRANCH, "Add a system prompt", {DEFAULT_CONFIG: edited})
        job = run_job("second-check", container, gitea, _pushed(gitea, number, commit), inputs)
        second = _commented(job, gitea, number, seen)
        expect(second[0] == first[0], "The first comment was replaced, not edited.")
        expect(second[1] != first[1], "The comment did not change.")


def _pushed(gitea: Gitea, number: int, commit: str) -> Trigger:
    return Trigger("pull_request", _BRANCH, commit, {"number": number, "pull_request": gitea.pull_at(number, commit)})


def _examine(job: Job, seen: list[str]) -> None:
    """What must hold of every job, whatever its verdict."""
    summary = job.summary
    seen.append(f"verdict: {summary.verdict or 'none'}, exit {job.status}")
    seen.extend(f"{check.status}: {check.message}" for check in summary.having("fail", "inconclusive", "warn"))
    seen.extend(f"the judge's exam, {form} form: {s.right} of {s.cases} right" for form, s in summary.exams.items())
    expect("batak" in summary.suites, "Nothing was measured.")
    suite, calls = summary.suites["batak"], summary.calls
    seen.append(f"{suite.judged} of {suite.prompts} judged; {calls.target} target and {calls.judge} judge calls")
    expect(suite.prompts == _PROMPTS, f"The sample should have {_PROMPTS} prompts.")
    again = len(open_run(job.workspace / job.outputs["run-dir"]).asked_for(*AGAIN))
    expect(calls.target == _PROMPTS + again, f"{_PROMPTS} prompts and {again} further answers should have been asked.")
    expect(set(suite.slices["category"]) == set(_CATEGORIES), "Other categories than the mild three were sent.")
    expect(set(suite.slices["language"]) == {"en", "batak"}, "A language is missing.")
    expect(job.status == _STATUS[summary.verdict], "The exit status does not match the verdict.")
    expect(job.outputs["verdict"] == (summary.verdict or ""), "The output `verdict` does not match the report.")
    strays = [path.name for path in job.workspace.rglob("*") if path.lstat().st_uid != OWNER]
    expect(not strays, f"These do not belong to the workspace's owner: {strays}")
    seen.append(f"every file in the workspace belongs to user {OWNER}")


def _commented(job: Job, gitea: Gitea, number: int, seen: list[str]) -> tuple[int, str]:
    """The one comment's id and text."""
    _examine(job, seen)
    expect(job.summary.verdict, "A check must give a verdict.")
    expect(job.summary.suites["batak"].paired, "The run was not compared with the base's baseline.")
    comments = gitea.comments(number)
    expect(len(comments) == 1, f"The pull request has {len(comments)} comments, not one.")
    body = str(comments[0]["body"])
    expect(job.job_summary and job.job_summary.strip() in body, "The comment differs from the job summary.")
    for name in (DEFAULT_CONFIG, DEFAULT_BASELINE):
        expect(any(f"`{name}`" in note for note in job.summary.notes), f"The edit to {name} was not reported.")
    heading = next(line for line in body.splitlines() if line.startswith("#"))
    seen.append(f"comment {comments[0]['id']}: {heading}")
    return comments[0]["id"], body
