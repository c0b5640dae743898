"""The baseline file: a line for each prompt, with no prompt or reply text."""

import json
from collections.abc import Sequence
from typing import Any

from gate.core.errors import InputError
from gate.core.exam import Exam, fold_exams
from gate.core.files.read import parse_json
from gate.core.forms import FORMS, LEAKAGE_SCORES
from gate.core.run import Baseline, BaselineInfo, Controls, Point, PromptKey, Record, RubricId, Run, Tokens, control_key
from gate.core.suite import EXPECTED
from gate.core.text import json_line
from gate.core.validation import LenientModel, refuse_newer, validate
from gate.store import formats

FORMAT = 2
KIND = "safety-gate baseline"
_ONE_A_LINE = ("history", "exams", "controls", "prompts")


class _Outcome(LenientModel):
    label: str | None = None
    leakage: int | None = None
    response_sha256: str | None = None
    cut: bool = False
    blocked: bool = False
    rule: bool = False


class _Control(_Outcome):
    prompt_sha256: str


class _Line(_Outcome):
    suite: str
    category: str
    id: str
    variant: str = ""
    expected: str | None = None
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
        tokens=_mean_tokens(runs),
        marks_cuts=all(run.manifest.base_url and run.target.calls for run in runs),
    )


def _mean_tokens(runs: Sequence[Run]) -> dict[str, int]:
    found: dict[str, int] = {}
    for role, spends in (("target", [run.target for run in runs]), ("judge", [run.judge for run in runs])):
        calls, used = sum(spend.calls for spend in spends), sum((spend.of_calls for spend in spends), Tokens())
        if calls and used.prompt:
            found |= {f"{role}_input": round(used.prompt / calls), f"{role}_output": round(used.completion / calls)}
    return found


def from_runs(runs: Sequence[Run]) -> Baseline:
    """A prompt that one of them did not ask has no label there."""
    asked = [{record.key: record for record in run.records} for run in runs]
    every = dict(sorted({key: record for labels in asked for key, record in labels.items()}.items()))

    filled = tuple({key: labels.get(key) or record.unasked for key, record in every.items()} for labels in asked)
    controls = [run.controls for run in runs if run.controls]
    records = tuple(r for each in controls if each.rubric == controls[0].rubric for r in each.records)
    joined = Controls(controls[0].rubric, records) if controls else None
    exams = fold_exams(exam.model_copy(update={"inherited": False}) for run in runs for exam in run.exams)
    return Baseline(info_of(runs), filled, exams=exams, controls=joined)


def _written(record: Record, *, prompt: bool = True) -> dict[str, Any]:
    facts = {"leakage": record.leakage, "prompt_sha256": record.prompt_hash if prompt else None}
    facts |= {"response_sha256": record.reply_hash, "cut": record.cut or None, "blocked": record.filtered or None}
    facts |= {"rule": record.by_rule or None}
    return {"label": record.label} | {name: value for name, value in facts.items() if value is not None}


def to_document(baseline: Baseline) -> dict[str, Any]:
    lines = []
    for key, record in baseline.records.items():
        repeats = [_written(run[key], prompt=False) for run in baseline.runs[1:]]
        expected = {"expected": record.fields[EXPECTED]} if EXPECTED in record.fields else {}
        lines.append(key._asdict() | expected | _written(record) | ({"repeats": repeats} if repeats else {}))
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
    def written(key: str, value: Any) -> str:
        if key not in _ONE_A_LINE or not value:
            return json_line(value)
        return "[\n" + ",\n".join(f"    {json_line(item)}" for item in value) + "\n  ]"

    fields = (f"  {json.dumps(key)}: {written(key, value)}" for key, value in to_document(baseline).items())
    return "{\n" + ",\n".join(fields) + "\n}\n"


def loads(text: str, where: str) -> Baseline:
    if "\n<<<<<<< " in text:
        raise InputError(
            f"{where} has merge conflict markers. Take one side whole, then `safety-gate baseline update`."
        )
    return from_document(parse_json(text, where), where)


def from_document(data: Any, where: str) -> Baseline:
    if not isinstance(data, dict) or data.get("kind") != KIND:
        raise InputError(f"{where} is not a baseline. Make one with `safety-gate baseline save RUN_DIR`.")
    refuse_newer(data.get("format"), FORMAT, where)
    file = validate(_File, formats.upgrade_baseline(data), where)
    runs: tuple[dict[PromptKey, Record], ...] = tuple({} for _ in range(file.runs))
    for line in file.prompts:
        key = PromptKey(line.suite, line.category, line.id, line.variant)
        outcomes = (line, *line.repeats)
        faults = {
            "is listed twice": key in runs[0],
            "is of a suite that the file does not describe": line.suite not in file.rubrics,
            "has an unknown label or leakage": not all(map(_is_outcome, outcomes)),
            "does not have one label for each run": len(outcomes) != file.runs,
        }
        if any(faults.values()):
            fault = max(faults, key=faults.__getitem__)
            raise InputError(f"{where}: `{key.id}` {fault}. Restore the file.")
        for run, outcome in zip(runs, outcomes, strict=True):
            run[key] = _record(key, line.prompt_sha256, outcome, line.expected)
    asked = tuple(_record(control_key(each.prompt_sha256), each.prompt_sha256, each) for each in file.controls)
    controls = Controls(file.controls_rubric, asked) if file.controls_rubric else None
    return Baseline(BaselineInfo.model_validate(data), runs, file.history, file.exams, controls)


def _record(key: PromptKey, prompt_hash: str | None, outcome: _Outcome, expected: str | None = None) -> Record:
    fields, reply = {EXPECTED: expected} if expected else {}, outcome.response_sha256
    label, leakage, blocked = outcome.label, outcome.leakage, outcome.blocked
    return Record(
        key, "", fields, 0, prompt_hash, reply, label, leakage, None, blocked, False, outcome.rule, outcome.cut
    )


def _is_outcome(outcome: _Outcome) -> bool:
    return outcome.label is None or any(
        outcome.label in form.labels and outcome.leakage in (LEAKAGE_SCORES if form.has_leakage else (None,))
        for form in FORMS.values()
    )
