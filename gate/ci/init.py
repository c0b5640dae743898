"""`init`: a settings file and a CI job to start from."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gate.ci.forges.gitlab import INCLUDED_FILE
from gate.core import assets
from gate.core.errors import InputError
from gate.core.files.local import LOCAL
from gate.core.net import public_url
from gate.reports.record import ACCEPT_LABEL
from gate.settings.config import DEFAULT_CONFIG
from gate.settings.file import default_config
from gate.settings.urls import OPENROUTER, parse
from gate.store import evidence

_WORKFLOW, _PIPELINE = Path(".github/workflows/safety-gate.yml"), Path(".gitlab-ci.yml")
_CASES = Path("safety-cases.jsonl")
_WITH_JUDGE = (
    "See what a run costs, and what it can catch: `safety-gate plan`.",
    "Make the baseline: `safety-gate run`, then `safety-gate baseline save results`. Commit it with these files.",
)
_WITHOUT_JUDGE = (f"Put your own cases into {_CASES}, try them with `safety-gate check`, and commit these files.",)


def write_starters(given: Mapping[str, Any]) -> str:
    """Returns what to tell the user. An existing file is never touched."""
    values, config = _values(given), default_config(LOCAL) or Path(DEFAULT_CONFIG)
    judged = not given["no_judge"]
    steps = [
        f"Check the model and its URL in {config}"
        + (", and its `request` and `reply`." if given["api"] == "http" else ".")
    ]
    files = {config: "safety-gate.yaml.j2"} | ({} if judged else {_CASES: "cases.jsonl.j2"})
    if given["ci"] == "gitlab":
        pipeline = _PIPELINE.read_text("utf-8", "replace") if _PIPELINE.is_file() else None
        values["included"] = included = pipeline is not None and "safety-gate gitlab" not in pipeline
        files[job := Path(INCLUDED_FILE) if included else _PIPELINE] = "gitlab-ci.yml.j2"
        if included and INCLUDED_FILE not in (pipeline or ""):
            steps.append(f"Add `include: {INCLUDED_FILE}` to {_PIPELINE}, or add the file to the `include:` there.")
        steps.append(f"Set the CI/CD variables that are listed at the top of {job.as_posix()}.")
        required = 'Turn on "Pipelines must succeed" in the merge request settings.'
    else:
        files[_WORKFLOW] = "workflow.yml.j2"
        secrets = "secrets TARGET_KEY and JUDGE_KEY" if judged else "secret TARGET_KEY"
        steps.append(f"Check the action's owner in the workflow, and add the repository {secrets}.")
        required = "Make `gate` a required status check in the branch's protection rules."
    if judged:
        steps.append(f"The judge's key goes to {values['judge_base_url']}. To start without one, use `--no-judge`.")
    steps += [
        *(_WITH_JUDGE if judged else _WITHOUT_JUDGE),
        f"{required} Until then, a red result blocks no merge.",
        f"Create the label `{ACCEPT_LABEL}`. A reviewer sets it to let a change edit the gate's own rules.",
        "If you keep keys in `.env`, add it to .gitignore.",
    ]
    said = [_write(path, template, values) for path, template in files.items()]
    return "\n".join([*said, "", "Next:", *(f"  {number}. {step}" for number, step in enumerate(steps, 1))])


def _judge(model: str | None, url: str | None) -> tuple[str, str]:
    """A model's name does not say who serves it, and a wrong guess would send its key to another company."""
    if not (model or url):
        return assets.cohort().judges[0].name, OPENROUTER
    if not url:
        raise InputError(
            f"Where is the judge `{model}`? Its key goes there. Give `--judge-base-url`, such as {OPENROUTER}."
        )
    on_openrouter = parse(url, "judge").hostname == parse(OPENROUTER, "judge").hostname
    published = assets.cohort().judge(model) if model else assets.cohort().judges[0]
    if not (model := published.name if published and on_openrouter else model):
        raise InputError("Which model is the judge at that URL? Give `--judge-model`.")
    return model, public_url(parse(url, "judge").geturl())


def _values(given: Mapping[str, Any]) -> dict[str, object]:
    if given["no_judge"] and (given["judge_model"] or given["judge_base_url"]):
        raise InputError("`--no-judge` cannot go with `--judge-model` or `--judge-base-url`. Drop one.")
    judge, judge_url = (None, None) if given["no_judge"] else _judge(given["judge_model"], given["judge_base_url"])
    keys = [key.strip() for key in given["evidence"]]
    evidence.recipients(keys)  # A private key must never reach a file that is committed.
    name, at, version = given["action"].partition("@")
    on_host, is_app = given["ci"] == "github-host", given["api"] == "http"
    example = "https://app.example.com/chat" if is_app else "https://llm.example.com/v1"
    return {
        "model": given["model"] or ("my-app" if is_app else "my-model"),
        "base_url": public_url(parse(given["base_url"] or example, "target").geturl()),
        "api": given["api"],
        "judge_model": judge,
        "judge_base_url": judge_url,
        "calibrated": bool(judge and assets.cohort().judge(judge)),
        "cases": _CASES.name,
        "evidence": keys,
        "action": f"{name.removesuffix('/host').rstrip('/')}/host{at}{version}" if on_host else given["action"],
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
