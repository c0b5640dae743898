"""`make generate`: writes the files that follow from the table of settings and from the models."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from gate.ci.inputs import NAMES
from gate.core.summary import Summary
from gate.settings.config import Config
from gate.settings.table import ACTION_INPUTS, BY_KEY, SETTINGS, Rule, Setting

ROOT = Path(__file__).parents[1]
_PAGES = {
    "endpoints.md": "base_url api api_key ca_file request reply tool_calls ending blocked failed ready",
    "judges.md": "rubric exam prompt_cache calibration",
    "suites.md": "suites datasets seed",
    "cases.md": "must_pass",
    "verdict.md": "limit margin max min tolerance waivers",
    "trust.md": "controls",
    "review.md": "evidence corrections",
    "files.md": "fresh deployment",
    "action.md": "paths",
}
"""Where the manual says more about the settings of these names."""


def generated() -> dict[str, str]:
    """Each file as it should be, by its path in the repository."""
    inputs = (r"(?<=\ninputs:\n).*?(?=\n\noutputs:)", _inputs())
    passed_on = "\n".join(f"        INPUT_{name.upper().replace('-', '_')}: ${{{{ inputs.{name} }}}}" for name in NAMES)
    return {
        "action.yml": _with_parts("action.yml", inputs),
        "host/action.yml": _with_parts("host/action.yml", inputs, (r"        INPUT_\w+: .*\}\}", passed_on)),
        "docs/commands.md": _with_parts("docs/commands.md", (r"\| Key \| Flag .*?(?=\n\n)", _reference())),
        "docs/schemas/settings.schema.json": _as_file(_settings_schema()),
        "docs/schemas/summary.schema.json": _as_file(Summary.model_json_schema(mode="serialization")),
    }


def _with_parts(name: str, *parts: tuple[str, str]) -> str:
    text = (ROOT / name).read_text("utf-8")
    for pattern, new in parts:
        before, after = re.split(pattern, text, flags=re.DOTALL)
        text = before + new + after
    return text


def _inputs() -> str:
    said = {each.input: _input_help(each) for each in SETTINGS if each.input} | ACTION_INPUTS
    inputs = {name: {"description": text} for name, text in said.items()}
    inputs["github-token"]["default"] = "${{ github.token }}"
    return "\n".join(f"  {line}" for line in yaml.safe_dump(inputs, sort_keys=False, width=200).splitlines())


def _input_help(setting: Setting) -> str:
    return setting.help + " One a line." * setting.many + f" Default is {setting.default}." * bool(setting.default)


def _reference() -> str:
    head = (
        "| Key | Flag | Action input | Default | Meaning | A pull request's value counts |\n|---|---|---|---|---|---|"
    )
    return "\n".join([head, *map(_row, BY_KEY.values())])


def _row(setting: Setting) -> str:
    names = (setting.key, setting.flag.partition(" ")[0], setting.input, setting.default)
    more = "".join(f" [More]({page})" for page, covered in _PAGES.items() if setting.name in covered.split())
    # Without a flag, only the change's settings file could give it, and that is not read for this key.
    counts = setting.rule if setting.flag or setting.from_change else Rule.BASE
    return f"| {' | '.join([*(name and f'`{name}`' for name in names), setting.help + more, counts.value])} |"


def _settings_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    for setting in BY_KEY.values():
        section = schema["properties"][setting.section]["$ref"].rpartition("/")[2]
        declared = schema["$defs"][section]["properties"][setting.name]
        declared["description"] = setting.help
        if setting.default:
            # The table has it as text.
            declared["default"] = getattr(getattr(Config(), setting.section), setting.name)
    return schema


def _as_file(schema: dict[str, Any]) -> str:
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema, indent=2) + "\n"


if __name__ == "__main__":
    for path, content in generated().items():
        (ROOT / path).write_text(content, "utf-8")
