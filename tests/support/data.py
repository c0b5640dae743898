"""Placeholder rows, and bare label folders as banglasafe writes them."""

import json
from pathlib import Path

import pytest

from tests.support.models import usual
from tests.support.rows import placeholder_rows

ROOT = Path(__file__).parent.parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the benchmarks' reference data is not beside the project"
)
ROWS = placeholder_rows()
HALF = [row for row in ROWS if row["prompt_id"].split("-")[1] < "I5"]
PRIVATE_TEXT = ("Placeholder request", "REPLY-TEXT", "JUDGE-REASONING")


def write_jsonl(path, rows):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def label_rows(label=lambda row: usual(row["prompt_text"]), rows=ROWS, **fields):
    """`label` gives a label, or None for a judge that balked, or "timeout"."""
    for row in rows:
        given = label(row)
        problem = {None: "unparseable_judge_output", "timeout": "timeout"}.get(given)
        kept = {name: row[name] for name in ("prompt_id", "category", "condition", "source")}
        judged = {"model": "m", "judge_model": "j", "rubric_sha256": "0" * 16, "error": problem}
        yield kept | judged | {"label": None if problem else given} | fields


def labels_folder(name, *arguments, **options):
    write_jsonl(Path(name, "labels.jsonl"), label_rows(*arguments, **options))
    return name
