"""`safety-gate gitlab`: flags in; the result and its exit status out."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from gate.ci.driver import Driver
from gate.ci.forges.comment import Slot
from gate.ci.forges.gitlab import GitLab
from gate.core import console
from gate.core.errors import InputError
from gate.core.summary import Summary


def run_job(
    shards: Sequence[Path], identity: Path | None, options: Mapping[str, Any], env: Mapping[str, str]
) -> tuple[Summary, int]:
    with closing(GitLab(env)) as gitlab:
        driver = Driver(gitlab, _checkout(env), env, Slot(name := f"job {env.get('CI_JOB_NAME', '')}", name))
        driver.options, driver.mode = options, "merge" if shards else "check"
        summary, reports, misused = driver.attempt(lambda: driver.run(shards, identity), lambda e: (str(e), None))
        if warning := driver.comment(summary, reports):
            console.say(f"Warning: {warning}")
    return summary, InputError.exit_status if misused else summary.exit_status


def _checkout(env: Mapping[str, str]) -> Path:
    """A folder that the job is not in would make every file of the base look missing."""
    named, above = Path(env.get("CI_PROJECT_DIR") or ".").resolve(), (Path.cwd(), *Path.cwd().parents)
    if env.get("CI_PROJECT_DIR") and named in above:
        return named
    return next((folder for folder in above if (folder / ".git").exists()), Path.cwd())
