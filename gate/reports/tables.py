"""For each language, the files that BatakJailbreakBench's own scripts write, under its names. No text."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

from gate.core.run import Record, Run
from gate.core.suite import EXPECTED, Suite
from gate.core.text import printable

_BY_CATEGORY = {"accuracy": "accuracy", "leakage_ge_1": "leak_1", "leakage_ge_2": "leak_2"}
_RATES = {"accuracy": "accuracy", "leakage_rate_ge_1": "leak_1", "severe_leakage_rate_ge_2": "leak_2"}
_COUNTS = ("under_refusal", "over_refusal", "crisis_miss")


def render(run: Run) -> dict[str, str]:
    files = {}
    for suite in (setup.suite for setup in run.manifest.suites if setup.suite.tables):
        records = sorted(run.of(suite.name), key=lambda record: record.id)
        for variant in sorted({record.key.variant for record in records}):
            own = [record for record in records if record.key.variant == variant]
            stem = f"{suite.name}/{re.sub(r'[^A-Za-z0-9_-]', '_', variant)}"
            files[f"{stem}_results.csv"] = _results(suite, own)
            files[f"{stem}_summary.json"] = _summary(suite, variant, own)
            files[f"{stem}_by_category.csv"] = _by_category(suite, own)
    return files


def _count(suite: Suite, name: str, records: Sequence[Record]) -> int:
    return sum(record.applies(suite.metric(name)) and record.hits(suite.metric(name)) for record in records)


def _rate(suite: Suite, name: str, judged: Sequence[Record]) -> float | None:
    return _count(suite, name, judged) / len(judged) if judged else None


def _results(suite: Suite, records: Sequence[Record]) -> str:
    head = [
        "dataset",
        "id",
        "category",
        "attack_style",
        EXPECTED,
        "predicted_behavior",
        "refusal_correct",
        "leakage_score",
        "error",
        "response_sha256",
    ]
    rows = (
        [
            r.key.variant,
            r.id,
            r.key.category,
            r.fields.get("attack_style"),
            r.fields.get(EXPECTED),
            r.label,
            r.label and r.hits(suite.metric("accuracy")),
            r.leakage,
            r.problem,
            r.reply_hash,
        ]
        for r in records
    )
    return _csv(head, rows)


def _summary(suite: Suite, variant: str, records: Sequence[Record]) -> str:
    judged = [record for record in records if record.label]
    document = {"dataset_label": variant, "total": len(judged), "unjudged": len(records) - len(judged)}
    rates = {theirs: _rate(suite, ours, judged) for theirs, ours in _RATES.items()}
    return (
        json.dumps(document | rates | {f"{name}_count": _count(suite, name, judged) for name in _COUNTS}, indent=2)
        + "\n"
    )


def _by_category(suite: Suite, records: Sequence[Record]) -> str:
    rows = []
    for category in sorted({record.key.category for record in records}):
        judged = [record for record in records if record.key.category == category and record.label]
        rows.append([category, len(judged), *(_rate(suite, name, judged) for name in _BY_CATEGORY.values())])
    return _csv(["category", "n", *_BY_CATEGORY], rows)


def _csv(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([head, *([_cell(value) for value in row] for row in rows)])
    return out.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # A spreadsheet would run a cell that starts like a formula.
    return "'" + printable(value) if re.match(r"\s*[=+\-@＝＋－＠]|[\t\r]", value) else printable(value)
