"""Older formats, upgraded as they are loaded. Nothing else knows of them."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from gate.core.errors import InputError
from gate.core.files.read import parse_json, read_text
from gate.core.run import Manifest, Point, Record, SuiteSetup
from gate.core.suite import hide_text
from gate.core.summary import PastCheck, Summary
from gate.core.validation import validate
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


def upgrade_summary(summary: Summary) -> Summary:
    """Release 1.0 gave it no history, and so no point for the run itself."""
    if summary.history or not summary.suites:
        return summary

    def each(part: str) -> dict[str, dict[str, float]]:
        return {
            name: {
                key: value
                for key, info in suite.about.items()
                if info.tested and (value := getattr(suite.figure(key), part)) is not None
            }
            for name, suite in summary.suites.items()
        }

    run = summary.run
    point = Point(
        kind="run",
        created=None if run.created_utc == "-" else run.created_utc,
        commit=run.commit,
        model=run.target_model,
        judge_model=None if run.judge_model == "unknown" else run.judge_model,
        rubrics={name: suite.rubric.sha256 for name, suite in summary.suites.items()},
        figures=each("value"),
        changes=each("delta"),
    )
    return summary.model_copy(update={"history": (point,)})


def unlogged_checks(folder: Path) -> list[PastCheck]:
    """Release 1.0 kept no log of a run's checks, but its last verdict is still in the summary."""
    with suppress(InputError, KeyError, TypeError):
        verdict = parse_json(read_text(folder / "summary.json"), "summary.json")["verdict"]
        return [validate(PastCheck, {"verdict": verdict}, "summary.json")] if verdict else []
    return []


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
