"""`suites`: what each built-in suite holds and measures."""

from textwrap import fill
from typing import Any

from gate.suites.declare import BUILT_IN, built_in

_OWN = "Choose with `--suite NAME`, as often as you like. For your own prompts: `--suite prompts.csv`."


def listing() -> dict[str, dict[str, Any]]:
    return {
        suite.name: {
            "title": suite.title,
            "about": suite.description,
            "prompts": suite.size,
            "languages": suite.languages,
            "licence": suite.licence,
            "metrics": suite.headline,
            "slices": (*suite.slices, *suite.reported),
        }
        for suite in map(built_in, BUILT_IN)
    }


def as_text(suites: dict[str, dict[str, Any]]) -> str:
    blocks = [
        [
            f"{name}: {suite['prompts']:,} prompts, {suite['licence']}",
            _indented(suite["about"], 2),
            *(_indented(f"{key:<11}{', '.join(suite[key])}", 13) for key in ("languages", "metrics", "slices")),
        ]
        for name, suite in suites.items()
    ]
    return "\n\n".join([*map("\n".join, blocks), _indented(_OWN, 0).lstrip()])


def _indented(text: str, later_lines: int) -> str:
    return fill(text, 80, initial_indent="  ", subsequent_indent=" " * later_lines)
