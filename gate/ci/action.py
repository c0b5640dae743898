"""The GitHub Action: inputs in; outputs, annotations and the job summary out."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from gate.ci import publish, relay
from gate.ci.checkout import reading
from gate.ci.driver import Driver
from gate.ci.forges.comment import Slot
from gate.ci.forges.github import runner
from gate.ci.forges.github.api import GitHub
from gate.ci.forges.rest import dig
from gate.ci.inputs import Inputs, in_own_words
from gate.ci.kept import KeptRun
from gate.core import console
from gate.core.errors import GateError, Inconclusive, InputError, KeyMissing, MissingSetting, Unreachable
from gate.core.summary import Summary
from gate.reports import markdown, terminal

_ON_HOST = "SAFETY_GATE_ON_HOST"
"""Set by the host action."""
_NO_KEYS = (
    "Pull requests from forks and from Dependabot get no secrets, so the model could not be tested. "
    "This is not a pass. A maintainer can run the gate by pushing this change to a branch of the repository."
)
_LOOPBACK = (
    "Inside the Action's container, `localhost` is the container itself. Use the host action (`safety-gate/host`), "
    "the name of a `services:` container, or http://172.17.0.1:PORT for a server on the runner that listens on 0.0.0.0."
)
_LOCAL_HOSTS = ("localhost", "127.", "::1", "host.docker.internal")


def run_action(env: Mapping[str, str]) -> int:
    if (workspace := env.get("GITHUB_WORKSPACE")) and Path(workspace).is_dir():
        os.chdir(workspace)
    inputs = Inputs.read(env)
    step = "step " + " ".join(inputs.get(name) or "-" for name in ("model", "suites", "config"))
    with closing(GitHub(env, inputs.get("github-token"), inputs.get("comment-author"))) as github:
        driver = Driver(github, Path.cwd(), env, Slot(named := inputs.get("comment-id"), named or step))
        try:
            if (inputs.get("mode") or "").lower() == "comment":
                return _relay(inputs, github, driver)
            summary, reports, misused = driver.attempt(
                partial(_measure, inputs, github, driver), partial(_advice, inputs, github)
            )
            _tell(summary := _naming_inputs(summary), reports, inputs, driver)
            return InputError.exit_status if misused else _exit_status(summary, inputs)
        finally:
            runner.hand_over(driver.written, env)


def _measure(inputs: Inputs, github: GitHub, driver: Driver) -> Summary:
    with reading("the pull request", github):
        github.read_event()
        driver.when, driver.mode, _ = map(inputs.choice, ("comment", "mode", "fail-on"))
        if github.event.cause != "other" and dig(github.pull, "state") == "closed":
            driver.when = "never"
            if dig(github.pull, "merged"):
                return Summary(verdict="skipped", notes=("The pull request is merged, so there is nothing to check.",))
            # It can be reopened, so it must not be left green.
            raise Inconclusive("The pull request is closed. Reopen it to have it checked.")
    kept = None
    if folder := inputs.get("keep-dir"):
        kept = KeptRun(Path(folder), github.commit)
        driver.written.append(Path(folder))
    driver.options = inputs.options()
    with tempfile.TemporaryDirectory() as private:
        if key := inputs.get("identity"):
            Path(private, "identity").write_text(key, encoding="utf-8")
        shards = [Path(path) for path in inputs.listed("run-dir")]
        summary = driver.run(shards, Path(private, "identity") if key else None, kept)
    if kept:
        kept.remember(verdict=summary.verdict or "inconclusive")
    return summary


def _advice(inputs: Inputs, github: GitHub, error: GateError) -> tuple[str, str | None]:
    unreachable = isinstance(error, Unreachable)
    keyless = isinstance(error, (MissingSetting, KeyMissing)) or (unreachable and not inputs.get("api-key"))
    if github.event.without_secrets and keyless:
        return f"{_NO_KEYS} ({error})", "not_run"
    host = urlsplit(error.url).hostname if isinstance(error, Unreachable) else None
    in_container = not inputs.env.get(_ON_HOST)
    return f"{error} {_LOOPBACK}" if in_container and host and host.startswith(_LOCAL_HOSTS) else str(error), None


def _naming_inputs(summary: Summary) -> Summary:
    checks = tuple(check.model_copy(update={"message": in_own_words(check.message)}) for check in summary.checks)
    return summary.model_copy(update={"checks": checks, "notes": tuple(map(in_own_words, summary.notes))})


def _tell(summary: Summary, reports: Path | None, inputs: Inputs, driver: Driver) -> None:
    console.show(terminal.render(summary))
    publish.annotate(summary)
    runner.set_outputs(publish.outputs(summary, reports), inputs.env)
    runner.add_summary(markdown.render(summary, fetch=driver.download_command(reports)), inputs.env)
    if warning := driver.comment(summary, reports):
        runner.annotate("warning", f"{warning} The result is in the job summary.")


def _relay(inputs: Inputs, github: GitHub, driver: Driver) -> int:
    with reading("the pull request", github):
        github.read_event()
    driver.when, driver.options, github.run_id = inputs.choice("comment"), inputs.options(), github.event.finished_run
    folders = [Path(path) for path in inputs.listed("run-dir")] or [driver.output_dir()]
    results = relay.finished_results(folders, github.event, inputs.get("comment-id"))
    if github.number is None:
        runner.annotate("notice", "No open pull request has this commit as its head, so there is no comment.")
    # The worst comes last, so that its outputs are the ones that stay.
    order = ("skipped", "pass", "inconclusive", "fail")
    for slot, summary in sorted(results.items(), key=lambda each: order.index(str(each[1].verdict))):
        driver.slot = slot
        _tell(summary, None, inputs, driver)
    return _exit_status(summary, inputs)


def _exit_status(summary: Summary, inputs: Inputs) -> int:
    fail_on = inputs.choice("fail-on")
    return 0 if fail_on == "never" or (fail_on == "fail" and summary.verdict != "fail") else summary.exit_status
