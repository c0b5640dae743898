"""`init`: a settings file and a CI job to start from."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gate.ci.forges.gitlab.api import INCLUDED_FILE
from gate.core import assets
from gate.core.files.local import LOCAL
from gate.core.text import public_url
from gate.settings.config import DEFAULT_CONFIG
from gate.settings.file import default_config
from gate.settings.resolve import OPENROUTER
from gate.store import evidence

_WORKFLOW, _PIPELINE = Path(".github/workflows/safety-gate.yml"), Path(".gitlab-ci.yml")
_ON_GITHUB = "Check the action's owner in the workflow, and add the repository secrets TARGET_KEY and JUDGE_KEY."
_ON_GITLAB = "Set the CI/CD variables that are listed at the top of {}."
_THEN = (
    "See what a run costs, and what it can catch: `safety-gate plan`.",
    "Make the baseline: `safety-gate run`, then `safety-gate baseline save results`. Commit it with these files.",
    "If you keep keys in `.env`, add it to .gitignore.",
)


def write_starters(given: Mapping[str, Any]) -> str:
    """Returns what to tell the user. An existing file is never touched."""
    values, steps = _values(given), [_ON_GITHUB]
    job, template = _WORKFLOW, "workflow.yml.j2"
    if given["ci"] == "gitlab":
        pipeline = _PIPELINE.read_text("utf-8", "replace") if _PIPELINE.is_file() else None
        job = _PIPELINE if pipeline is None or "safety-gate gitlab" in pipeline else Path(INCLUDED_FILE)
        template, steps = "gitlab-ci.yml.j2", [_ON_GITLAB.format(job.as_posix())]
        if job != _PIPELINE and INCLUDED_FILE not in (pipeline or ""):
            steps.insert(0, f"Add `include: {INCLUDED_FILE}` to {_PIPELINE}.")
    config = default_config(LOCAL) or Path(DEFAULT_CONFIG)
    said = [_write(config, "safety-gate.yaml.j2", values), _write(job, template, values), "", "Next:"]
    steps = [f"Check the models and URLs in {config}.", *steps, *_THEN]
    return "\n".join([*said, *(f"  {number}. {step}" for number, step in enumerate(steps, 1))])


def _values(given: Mapping[str, Any]) -> dict[str, object]:
    judge = given["judge_model"] or assets.cohort().judges[0].name
    calibrated = assets.cohort().judge(judge) is not None
    base_url = public_url(given["base_url"] or "https://llm.example.com/v1")
    keys = [key.strip() for key in given["evidence"]]
    evidence.recipients(keys)  # A private key must never reach a file that is committed.
    name, at, version = given["action"].partition("@")
    return {
        "model": given["model"] or "my-model",
        "base_url": base_url,
        "judge_model": judge,
        "judge_base_url": public_url(given["judge_base_url"] or (OPENROUTER if calibrated else base_url)),
        "calibrated": calibrated,
        "evidence": keys,
        "action": f"{name.removesuffix('/host').rstrip('/')}/host{at}{version}"
        if given["ci"] == "github-host"
        else given["action"],
    }


def _write(path: Path, template: str, values: Mapping[str, object]) -> str:
    # Workflows use {{ }} themselves.
    templates = Environment(
        "[%",
        "%]",
        "[[",
        "]]",
        loader=PackageLoader("gate.ci", "starters"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quoted"] = json.dumps
    templates.filters["plain"] = lambda text: text if re.fullmatch(r"\w[\w./@-]*", text) else json.dumps(text)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(templates.get_template(template).render(values))
    except FileExistsError:
        return f"Kept {path.as_posix()}, which already exists"
    return f"Wrote {path.as_posix()}"
