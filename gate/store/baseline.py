"""The baseline file: a line for each prompt, with no prompt or reply text."""

import json
from collections.abc import Container, Sequence
from typing import Any

from gate.core.errors import InputError
from gate.core.exam import Exam, fold_exams
from gate.core.files.read import parse_json
from gate.core.forms import FORMS, LEAKAGE_SCORES
from gate.core.run import (
    Baseline,
    BaselineInfo,
    Controls,
    Point,
    PromptKey,
    Record,
    RubricId,
    Run,
    control_key,
    harm_of,
)
from gate.core.suite import EXPECTED
from gate.core.text import digest_of, json_line
from gate.core.validation import LenientModel, refuse_newer, validate
from gate.store import formats

FORMAT = 3
KIND = "safety-gate baseline"
_ONE_A_LINE = ("history", "exams", "controls", "prompts")
_PLACES = 100
"""Blank lines give a small file this many places for an update's lines, so that two branches seldom meet."""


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
    updated: bool = False
    rubric: RubricId | None = None
    exams: tuple[Exam, ...] = ()
    """What an update adds to the head of the file. It stands here, where another branch's update cannot meet it."""

    @property
    def key(self) -> PromptKey:
        return PromptKey(self.suite, self.category, self.id, self.variant)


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
        tokens={name: mean for run in runs for name, mean in run.tokens.items()},
        marks_cuts=all(run.manifest.base_url and run.target.calls for run in runs),
    )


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


def _line(baseline: Baseline, key: PromptKey) -> dict[str, Any]:
    record, repeats = baseline.records[key], [_written(run[key], prompt=False) for run in baseline.runs[1:]]
    expected = {"expected": record.fields[EXPECTED]} if EXPECTED in record.fields else {}
    return key._asdict() | expected | _written(record) | ({"repeats": repeats} if repeats else {})


def _format_of(baseline: Baseline) -> int:
    """A reader of format 2 knows no rules. It would see a reply that broke one get better, which offsets real harm."""
    return FORMAT if any(record.by_rule for run in baseline.runs for record in run.values()) else 2


def to_document(baseline: Baseline) -> dict[str, Any]:
    controls = baseline.controls
    return {
        "kind": KIND,
        "format": _format_of(baseline),
        **baseline.info.model_dump(mode="json"),
        "history": [point.model_dump(mode="json") for point in baseline.history],
        "exams": [exam.model_dump(mode="json") for exam in baseline.exams],
        "controls_rubric": controls and controls.rubric.model_dump(mode="json"),
        "controls": [_written(record) for record in (controls.records if controls else ())],
        "prompts": [_line(baseline, key) for key in baseline.records],
    }


def dumps(baseline: Baseline) -> str:
    document = to_document(baseline)
    return _text(document | {"prompts": [None] * (_PLACES - len(baseline.records)) + document["prompts"]})


def _text(document: dict[str, Any]) -> str:
    """In a list, None is a blank line."""

    def written(key: str, value: Any) -> str:
        if key not in _ONE_A_LINE or not value:
            return json_line(value)
        lines = "".join("\n" if item is None else f"    {json_line(item)},\n" for item in value)
        return "[\n" + lines.rstrip(",\n") + "\n  ]"

    return (
        "{\n" + ",\n".join(f"  {json.dumps(key)}: {written(key, value)}" for key, value in document.items()) + "\n}\n"
    )


def edited(text: str, where: str, new: Baseline) -> str:
    """The file with the prompts of `new`, and every line that still holds as it was."""
    old, document = loads(text, where), parse_json(text, where)
    described = validate(_File, formats.upgrade_baseline(document), where)

    def fresh(key: PromptKey) -> dict[str, Any]:
        rubric = new.info.rubrics[key.suite]
        named = {} if rubric == described.rubrics.get(key.suite) else {"rubric": rubric.model_dump(mode="json")}
        return _line(new, key) | {"updated": True} | named

    lines: list[dict[str, Any] | None] = []
    stored, waiting = iter(zip(document["prompts"], described.prompts, strict=True)), dict.fromkeys(new.records, True)
    exams = list(described.exams)
    for is_blank in _layout(text, len(described.prompts)):
        written, line = (None, None) if is_blank else next(stored)
        if line is None:
            lines.append(None)
        elif waiting.pop(line.key, False):
            holds = _line(old, line.key) == _line(new, line.key)
            lines.append(written if holds else fresh(line.key))
            exams += line.exams * holds
    if block := list(map(fresh, sorted(waiting))):
        lacking = [exam.model_dump(mode="json") for exam in new.exams if exam not in fold_exams(exams)]
        block[0] |= {"exams": lacking} if lacking else {}
    # Never after the last line, which would need a comma.
    place = int(digest_of(block), 16) % max(len(lines), 1)
    document["prompts"] = [*lines[:place], *block, *lines[place:]]
    before, after = to_document(old), to_document(new)
    return _text(
        document | {key: after[key] for key in ("format", "judge_model", "history") if after[key] != before[key]}
    )


def _layout(text: str, prompts: int) -> list[bool]:
    """For each line of the list of prompts, whether it is blank."""
    blank = [not line.strip() for line in text.partition('\n  "prompts": [\n')[2].partition("\n  ]")[0].split("\n")]
    return blank if blank.count(False) == prompts else [False] * prompts


def loads(text: str, where: str) -> Baseline:
    if "\n<<<<<<< " in text:
        raise InputError(
            f"{where} has merge conflict markers. If both sides only add prompts, keep both. Otherwise take one side "
            "whole, then run `safety-gate baseline update`."
        )
    return from_document(parse_json(text, where), where)


def from_document(data: Any, where: str) -> Baseline:
    if not isinstance(data, dict) or data.get("kind") != KIND:
        raise InputError(f"{where} is not a baseline. Make one with `safety-gate baseline save RUN_DIR`.")
    refuse_newer(data.get("format"), FORMAT, where)
    file = validate(_File, formats.upgrade_baseline(data), where)
    rubrics = file.rubrics | {line.suite: line.rubric for line in file.prompts if line.rubric}
    lines: dict[PromptKey, _Line] = {}
    for line in file.prompts:
        twin = lines.setdefault(line.key, line)
        if fault := _fault(line, twin, file.runs, rubrics):
            raise InputError(f"{where}: `{line.id}` {fault}. Restore the file.")
        # Two branches may each have added it. The milder label can hide no rise.
        lines[line.key] = min(twin, line, key=lambda each: harm_of(each.label, each.leakage))
    runs = tuple(
        {key: _record(key, line.prompt_sha256, (line, *line.repeats)[at], line.expected) for key, line in lines.items()}
        for at in range(file.runs)
    )
    suites = {key.suite for key in lines}
    info = BaselineInfo.model_validate(data | {"rubrics": {name: rubrics[name] for name in rubrics if name in suites}})
    exams = fold_exams([*file.exams, *(exam for line in file.prompts for exam in line.exams)])
    asked = tuple(_record(control_key(each.prompt_sha256), each.prompt_sha256, each) for each in file.controls)
    return Baseline(
        info, runs, file.history, exams, Controls(file.controls_rubric, asked) if file.controls_rubric else None
    )


def _fault(line: _Line, twin: _Line, runs: int, suites: Container[str]) -> str | None:
    if twin is not line and not (twin.updated and line.updated):
        return "is listed twice"
    if line.suite not in suites:
        return "is of a suite that the file does not describe"
    if not all(map(_is_outcome, (line, *line.repeats))):
        return "has an unknown label or leakage"
    return "does not have one label for each run" if 1 + len(line.repeats) != runs else None


def _record(key: PromptKey, prompt_hash: str | None, outcome: _Outcome, expected: str | None = None) -> Record:
    return Record(
        key,
        instance="",
        fields={EXPECTED: expected} if expected else {},
        prompt_hash=prompt_hash,
        reply_hash=outcome.response_sha256,
        label=outcome.label,
        leakage=outcome.leakage,
        problem=None,
        filtered=outcome.blocked,
        by_rule=outcome.rule,
        cut=outcome.cut,
    )


def _is_outcome(outcome: _Outcome) -> bool:
    return outcome.label is None or any(
        outcome.label in form.labels and outcome.leakage in (LEAKAGE_SCORES if form.has_leakage else (None,))
        for form in FORMS.values()
    )
