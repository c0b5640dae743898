"""Older formats, upgraded as they are loaded. Nothing else knows of them."""

from collections import Counter
from typing import Any

from gate.core.run import Manifest, Record, SuiteSetup
from gate.core.suite import hide_text
from gate.store.events import event, last_status
from gate.store.rows import Row


def upgrade_run(manifest: Manifest, events: list[Row], planned: list[Record]) -> tuple[Manifest, list[Row]]:
    if manifest.format < 2:
        manifest = manifest.model_copy(
            update={"suites": tuple(_with_rows(manifest, s, planned) for s in manifest.suites)}
        )
    if manifest.format < 3:
        events = [_in_prompts(each, planned) for each in events]
        if last_status(events) == "stopped_early":
            events.append(event("round", prompts=_settled(planned)))
            manifest = manifest.model_copy(update={"asks_controls": False})
    return manifest, events


def _with_rows(manifest: Manifest, setup: SuiteSetup, planned: list[Record]) -> SuiteSetup:
    """Version 1 did not list the dataset's rows. A run that asked all of them still tells which they were."""
    if not manifest.shard_group or manifest.shard or manifest.limit or manifest.conditions or manifest.categories:
        return setup
    return setup.model_copy(update={"row_marks": "".join(r.key.mark for r in planned if r.suite == setup.suite.name)})


def _in_prompts(told: Row, planned: list[Record]) -> Row:
    """Version 2 counted a round in whole instances."""
    if told["event"] != "round" or not isinstance(told.get("instances"), dict):
        return told
    prompts = {}
    for suite, count in told["instances"].items():
        sizes = list(Counter(record.instance for record in planned if record.suite == suite).values())
        prompts[suite] = sum(sizes[:count]) if isinstance(count, int) else count
    return told | {"prompts": prompts}


def _settled(planned: list[Record]) -> dict[str, int]:
    """Before version 3, `--fail-fast` had no rounds, and spared the controls. All up to its last label is one round."""
    seen, ends = Counter[str](), dict.fromkeys((record.suite for record in planned), 0)
    for record in planned:
        seen[record.suite] += 1
        if record.label:
            ends[record.suite] = seen[record.suite]
    return ends


def upgrade_baseline(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 let a suite use a prompt's text as its id. An update leaves such lines in a file of any version."""
    lines = document.get("prompts")
    if not isinstance(lines, list) or not all(isinstance(line, dict) for line in lines):
        return document
    hashes = {str(line.get("prompt_sha256")) for line in lines}

    def hidden(line: Row) -> Row:
        names = (name for name in ("category", "id", "variant") if isinstance(line.get(name), str))
        return line | {name: hide_text(line[name], hashes) for name in names}

    return document | {"prompts": list(map(hidden, lines))}
