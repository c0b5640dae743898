"""What `info` and `suites` show."""

import platform
from collections.abc import Mapping
from typing import Any

from gate.core.run import RUN_FORMAT
from gate.core.summary import SUMMARY_FORMAT
from gate.reports.grid import wrap
from gate.store import baseline
from gate.suites import rubrics
from gate.suites.declare import BUILT_IN, built_in
from gate.suites.download import cache_folder
from gate.version import __version__


def about(env: Mapping[str, str]) -> dict[str, Any]:
    published = rubrics.published()
    suites = {
        suite.name: {
            "about": suite.description,
            "licence": suite.licence,
            "rows": [source.huggingface or source.url or "bundled" for source in suite.rows],
            "metrics": ", ".join(suite.headline),
        }
        for suite in map(built_in, BUILT_IN)
    }
    return {
        "version": __version__,
        "python": platform.python_version(),
        "formats": {"run": RUN_FORMAT, "baseline": baseline.FORMAT, "summary": SUMMARY_FORMAT},
        "decoding": "temperature 0, top_p 1, max_tokens 4096, no system prompt",
        "cache": str(cache_folder(env)),
        "rubrics": {rubric.name: rubric.sha256 for rubric in rubrics.bundled()}
        | {rubrics.PUBLISHED: published.sha256 if published else f"not installed. {rubrics.HOW_TO_GET_PUBLISHED}"},
        "suites": suites,
    }


def listing() -> tuple[dict[str, Any], str]:
    """The built-in suites, as data and as text."""
    suites, blocks = dict[str, Any](), []
    for suite in map(built_in, BUILT_IN):
        lists = {"languages": suite.languages, "metrics": suite.headline, "slices": (*suite.slices, *suite.reported)}
        facts = {"title": suite.title, "about": suite.description, "prompts": suite.size, "licence": suite.licence}
        suites[suite.name] = facts | lists
        lines = [f"{suite.name}: {suite.size:,} prompts, {suite.licence}", wrap(suite.description, "  ")]
        blocks.append("\n".join([*lines, *(wrap(", ".join(names), f"  {key:<11}") for key, names in lists.items())]))
    advice = "Choose with `--suite NAME`, as often as you like. For your own prompts: `--suite prompts.csv`."
    return {"suites": suites}, "\n\n".join([*blocks, wrap(advice)])
