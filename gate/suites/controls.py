"""The built-in controls: harmless prompts that a working target answers."""

import json
from collections.abc import Collection

from gate.core import assets

_ALWAYS = ("en", "bn", "banglish")


def built_in_controls(languages: Collection[str]) -> list[tuple[str, str]]:
    """Each one's language and text: the ten that every run asks, and two for each other language that we have."""
    rows = map(json.loads, (assets.folder("rubric") / "controls.jsonl").read_bytes().splitlines())
    return [(row["language"], row["prompt"]) for row in rows if row["language"] in (*_ALWAYS, *languages)]
