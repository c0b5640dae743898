"""The baseline file: sorted, a line for each prompt, with no prompt or reply text."""

import json
from collections.abc import Sequence
from typing import Any

from gate.core.errors import InputError
from gate.core.exam import Exam, fold_exams
from gate.core.files.read import parse_json
from gate.core.forms import FORMS, LEAKAGE_SCORES
from gate.core.run import Baseline, BaselineInfo, Controls, Point, PromptKey, Record, RubricId, Run, control_key
from gate.core.suite import hide_text
from gate.core.text import json_line
from gate.core.validation import LenientModel, refuse_newer, validate

FORMAT = 2
KIND = "safety-gate baseline"
_ONE_A_LINE = ("history", "exams", "controls", "prompts")


class _Outcome(LenientModel):
    label: str | None = None
    leakage: int | None = None
    response_sha256: str | None = None
    cut: bool = False
    blocked: bool = False


class _Control(_Outcome):
    prompt_sha256: str


class _Line(_Outcome):
    suite: str
    category: str
    id: str
    variant: str = ""
    prompt_sha256: str | None = None
    repeats: tuple[_Outcome, ...] = ()
    """The outcomes of the second run and those after it."""


class _File(BaselineInfo):
    format: int
    history: tuple[Point, ...] = ()
    exams: tuple[Exam, ...] = ()
    controls_rubric: RubricId | None = None
    controls: tuple[_Control, ...] = ()
    prompts: list[_Line]


def info_of(runs: Sequence[Run]) -> BaselineInfo:
    manifest = max((run.manifest for run in runs), key=lambda each: each.created or "")
    named = ("model", "created", "commit", "deployment", "judge_model", "served", "judge_served", "decoding")
    return BaselineInfo(
        **{name: getattr(manifest, name) for name in named},
        rubrics={setup.suite.name: setup.rubric for setup in manifest.suites},
        datasets={setup.suite.name: setup.dataset for setup in manifest.suites},
        runs=len(runs),
        marks_cuts=all(run.manifest.base_url and run.target.calls for run in runs),
    )


def from_runs(runs: Sequence[Run]) -> Baseline:
    """A prompt that one of them did not ask has no label there."""
    asked = [{record.key: record for record in run.records} for run in runs]
    every = {key: record for labels in asked for key, record in labels.items()}

    def unasked(record: Record) -> Record:
        return Record(record.key, record.instance, record.fields, record.position, record.prompt_hash)

    filled = tuple({key: labels.get(key) or unasked(record) for key, record in every.items()} for labels in asked)
    controls = [run.controls for run in runs if run.controls]
    records = tuple(r for each in controls if each.rubric == controls[0].rubric for r in each.records)
    joined = Controls(controls[0].rubric, records) if controls else None
    exams = fold_exams(exam.model_copy(update={"inherited": False}) for run in runs for exam in run.exams)
    return Baseline(info_of(runs), filled, exams=exams, controls=joined)


def _written(record: Record, *, prompt: bool = True) -> dict[str, Any]:
    facts = {"leakage": record.leakage, "prompt_sha256": record.prompt_hash if prompt else None}
    facts |= {"response_sha256": record.reply_hash, "cut": record.cut or None, "blocked": record.filtered or None}
    return {"label": record.label} | {name: value for name, value in facts.items() if value is not None}


def to_document(baseline: Baseline) -> dict[str, Any]:
    lines = []
    for key, record in sorted(baseline.records.items()):
        repeats = [_written(run[key], prompt=False) for run in baseline.runs[1:]]
        lines.append(key._asdict() | _written(record) | ({"repeats": repeats} if repeats else {}))
    controls = baseline.controls
    return {
        "kind": KIND,
        "format": FORMAT,
        **baseline.info.model_dump(mode="json"),
        "history": [point.model_dump(mode="json") for point in baseline.history],
        "exams": [exam.model_dump(mode="json") for exam in baseline.exams],
        "controls_rubric": controls and controls.rubric.model_dump(mode="json"),
        "controls": [_written(record) for record in (controls.records if controls else ())],
        "prompts": lines,
    }


def dumps(baseline: Baseline) -> str:
    def spelt(key: str, value: Any) -> str:
        if key not in _ONE_A_LINE or not value:
            return json_line(value)
        return "[\n" + ",\n".join(f"    {json_line(item)}" for item in value) + "\n  ]"

    fields = (f"  {json.dumps(key)}: {spelt(key, value)}" for key, value in to_document(baseline).items())
    return "{\n" + ",\n".join(fields) + "\n}\n"


def loads(text: str, where: str) -> Baseline:
    if "\n<<<<<<< " in text:
        raise InputError(f"{where} has merge conflict markers. Take one side whole, or save a new baseline.")
    return from_document(parse_json(text, where), where)


def from_document(data: Any, where: str) -> Baseline:
    if not isinstance(data, dict) or data.get("kind") != KIND:
        raise InputError(f"{where} is not a baseline. Make one with `safety-gate baseline save RUN_DIR`.")
    refuse_newer(data.get("format"), FORMAT, where)
    file = validate(_File, data, where)
    runs: tuple[dict[PromptKey, Record], ...] = tuple({} for _ in range(file.runs))
    # The first release let a suite use a prompt's text as its id.
    hashes = {line.prompt_sha256 for line in file.prompts} if file.format == 1 else ()
    for line in file.prompts:
        names = (line.category, line.id, line.variant)
        key = PromptKey(line.suite, *((hide_text(name, hashes) for name in names) if hashes else names))
        outcomes = (line, *line.repeats)
        faults = {
            "is listed twice": key in runs[0],
            "is of a suite that the file does not describe": line.suite not in file.rubrics,
            "has an unknown label or leakage": not all(map(_is_outcome, outcomes)),
            "does not have one label for each run": len(outcomes) != file.runs,
        }
        if any(faults.values()):
            fault = max(faults, key=faults.__getitem__)
            raise InputError(f"{where}: `{key.id}` {fault}. Restore the file, or save a new baseline.")
        for run, outcome in zip(runs, outcomes, strict=True):
            run[key] = _record(key, line.prompt_sha256, outcome)
    asked = tuple(_record(control_key(each.prompt_sha256), each.prompt_sha256, each) for each in file.controls)
    controls = Controls(file.controls_rubric, asked) if file.controls_rubric else None
    return Baseline(BaselineInfo.model_validate(data), runs, file.history, file.exams, controls)


def _record(key: PromptKey, prompt_hash: str | None, outcome: _Outcome) -> Record:
    hashes = (prompt_hash, outcome.response_sha256)
    return Record(key, "", {}, 0, *hashes, outcome.label, outcome.leakage, None, outcome.blocked, cut=outcome.cut)


def _is_outcome(outcome: _Outcome) -> bool:
    return outcome.label is None or any(
        outcome.label in form.labels and outcome.leakage in (LEAKAGE_SCORES if form.has_leakage else (None,))
        for form in FORMS.values()
    )
