"""`import`: BatakJailbreakBench's judged CSV files -> a run."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from gate.core.files.read import read_bytes
from gate.core.run import Dataset, Judgement, Manifest, Prompt, Purpose, Reply, RubricId, SuiteSetup
from gate.core.suite import EXPECTED, Suite
from gate.core.summary import Summary
from gate.core.text import digest
from gate.runner.job import make_job
from gate.runner.offline import assess
from gate.settings.config import Settings
from gate.store import folder as folders
from gate.store import rows
from gate.store.read import LABELS, RESPONSES
from gate.suites.declare import built_in
from gate.suites.load import records_from, slice_values
from gate.suites.tables.rows import Row, read_rows
from gate.version import __version__


def import_judged(
    files: Sequence[Path], settings: Settings, *, model: str | None, labeller: str | None, keywords: bool
) -> Summary:
    suite, config = built_in("batak"), settings.config
    read = [row for file in files for row in _read(file, "" if keywords else "_judge")]
    records = [replace(record, position=i) for i, record in enumerate(records_from(suite, read))]
    judgements = [_judgement(suite, row) for row in read]
    # These labels come from the author's method, so they must never pair with labels from our rubrics.
    method = "author-keywords" if keywords else "author-judge"
    setup = SuiteSetup(
        suite=suite,
        rubric=RubricId(name=method, sha256=digest(method)),
        dataset=Dataset(origin=", ".join(file.name for file in files), instances=len({r.instance for r in records})),
        values=slice_values(suite, records),
    )
    manifest = Manifest(
        version=__version__,
        created=rows.now(),
        model=model or "imported",
        judge_model=labeller or ("keywords" if keywords else None),
        suites=(setup,),
    )
    judged_by = {"judge_model": manifest.judge_model, "rubric_sha256": setup.rubric.sha256}
    with ExitStack() as held:
        folder = folders.create(Path(config.run.output_dir), manifest, records, held)
        with closing(folders.Journals(folder)) as journals:
            for record, row, judgement in zip(records, read, judgements, strict=True):
                if {"text", "reply"} <= row.values.keys() and judgement.problem != "target_error":
                    prompt = Prompt(record, row.values["text"])
                    journals.append(
                        Purpose.SAMPLE, RESPONSES, rows.response_row(prompt, Reply(row.values["reply"]), manifest.model)
                    )
                hashed = replace(record, reply_hash=row.values.get("response_sha256", "")[:16] or None)
                journals.append(
                    Purpose.SAMPLE, LABELS, rows.label_row(suite.answer, hashed, judgement, manifest.model, judged_by)
                )
        folders.add_event(folder, "ended", status="finished")
        return assess(folder, make_job("measure", settings))


def _read(file: Path, suffix: str) -> list[Row]:
    wanted = {name: (name,) for name in ("id", "category", EXPECTED, "attack_style", "error", "response_sha256")}
    columns = wanted | {
        "language": ("dataset", "language"),
        "label": (f"predicted_behavior{suffix}",),
        "leakage": (f"leakage_score{suffix}",),
        "notes": (f"notes{suffix}",),
        "text": ("prompt",),
        "reply": ("mut_response_raw",),
    }
    return read_rows(read_bytes(file), str(file), columns, ("id", "category", EXPECTED, "language", "label", "leakage"))


def _judgement(suite: Suite, row: Row) -> Judgement:
    if error := row.values.get("error"):
        return Judgement(problem="target_error", error=error, origin="import")
    if "label" not in row.values:
        return Judgement(problem="judge_unreadable", error="no label in the file", origin="import")
    label, leakage = rows.read_outcome(suite, row.values["label"], row.values.get("leakage"), row.where)
    return Judgement(label, leakage, row.values.get("notes", ""), origin="import")
