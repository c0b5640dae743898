"""What the Action adds to a message, or says differently from the command line."""

from gate.ci.forges.github.event import Event
from gate.ci.forges.rest import ForgeError
from gate.ci.inputs import Inputs, in_own_words
from gate.core.errors import GateError, KeyMissing, MissingSetting, Unreachable
from gate.core.summary import Summary, no_verdict
from gate.reports.view import NOT_RUN

ON_HOST = "SAFETY_GATE_ON_HOST"
"""Set by the host action."""
_NO_KEYS = (
    "Pull requests from forks and from Dependabot get no secrets, so the model could not be tested. "
    "This is not a pass. A maintainer can run the gate by pushing this change to a branch of the repository."
)
_LOOPBACK = (
    "Inside the Action's container, `localhost` is the container itself. Use the host action (`safety-gate/host`), "
    "the name of a `services:` container, or http://172.17.0.1:PORT for a server on the runner that listens on 0.0.0.0."
)
_LOCAL_HOSTS = ("//localhost", "//127.", "//[::1]", "//host.docker.internal")


def on_failure(summary: Summary, error: GateError, event: Event, inputs: Inputs) -> Summary:
    unreachable = isinstance(error, Unreachable)
    keyless = isinstance(error, (MissingSetting, KeyMissing)) or (unreachable and not inputs.get("api-key"))
    if event.without_secrets and keyless:
        check = no_verdict(NOT_RUN, f"{_NO_KEYS} ({error})")
    elif unreachable and not inputs.env.get(ON_HOST) and any(host in str(error) for host in _LOCAL_HOSTS):
        check = no_verdict(summary.checks[0].title, f"{error} {_LOOPBACK}")
    else:
        return summary
    return summary.model_copy(update={"checks": (check,)})


def naming_inputs(summary: Summary) -> Summary:
    checks = tuple(check.model_copy(update={"message": in_own_words(check.message)}) for check in summary.checks)
    return summary.model_copy(update={"checks": checks, "notes": tuple(map(in_own_words, summary.notes))})


def on_refused_comment(error: ForgeError, event: Event) -> str:
    if "locked" in str(error).lower():
        remedy = "Unlock the pull request's conversation to get comments. "
    elif not error.denied:
        remedy = ""
    elif event.without_secrets:
        remedy = "A fork's token is read-only; see `mode: comment`. "
    else:
        remedy = "The job needs the permission `pull-requests: write`. "
    return f"The comment could not be posted: {error}. {remedy}The result is in the job summary."
