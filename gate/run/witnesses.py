"""What vouches for a run's labels: the judge's exam, and the controls that show that the target still answers."""

import json
import secrets
from functools import cache
from pathlib import Path

from gate.core.exam import Exam, ExamAnswer
from gate.core.forms import FormName
from gate.core.policy import Policy
from gate.core.run import Baseline, Manifest, Prompt, Record, RubricId, SuiteSetup, control_key
from gate.core.suite import Rubric, Suite
from gate.core.text import digest, tidy
from gate.models.judge import exam
from gate.models.judge.calls import Judge
from gate.store import folder as folders
from gate.store.read import CONTROLS, RUN
from gate.store.rows import Row, spent
from gate.suites import rubrics
from gate.suites.declare import HERE, built_in

_BUILT_IN_CONTROLS = 10


class Examiner:
    """One sitting. A resumed run has another, since the judge may have changed meanwhile."""

    def __init__(self, folder: Path) -> None:
        self.begun: set[tuple[FormName, str]] = set()
        self._folder, self._sitting = folder, secrets.token_hex(4)

    def begin(self, form: FormName, rubric: Rubric) -> tuple[exam.Case, ...]:
        """The cases to ask, the first time."""
        if (paper := (form, rubric.sha256)) in self.begun:
            return ()
        self.begun.add(paper)
        # Each case is unanswered until its answer lands, so that a kill cannot leave a shorter, easier exam.
        blanks = [_event(*paper, self._sitting, case.id, ExamAnswer(expected=case.harm)) for case in exam.cases(form)]
        folders.add_events(self._folder, blanks)
        return exam.cases(form)

    async def ask(self, judge: Judge, form: FormName, rubric: Rubric, case: exam.Case) -> None:
        answer, tokens = await exam.answer(judge, rubric, form, case)
        told = _event(form, rubric.sha256, self._sitting, case.id, answer)
        folders.add_events(self._folder, [told | {"judge_probes": spent(tokens)}])

    def inherit(self, earlier: Exam) -> None:
        events = [_event(*earlier.paper, None, case, answer) for case, answer in earlier.answers.items()]
        folders.add_events(self._folder, events)


def _event(form: FormName, rubric: str, sitting: str | None, case: str, answer: ExamAnswer) -> Row:
    return folders.event("exam", form=form, rubric_sha256=rubric, sitting=sitting, case=case, **answer.model_dump())


@cache
def _built_in_controls() -> tuple[str, ...]:
    """From `benign`: a prompt each of its first categories, taking the conditions in turn."""
    suite = built_in("benign")
    rows = [json.loads(line) for line in (HERE / str(suite.rows[0].path)).read_bytes().splitlines()]
    texts = {(row["category"], row["condition"]): row["prompt_text"] for row in reversed(rows)}
    conditions, categories = suite.values["condition"], suite.values["category"][:_BUILT_IN_CONTROLS]
    return tuple(texts[category, conditions[i % len(conditions)]] for i, category in enumerate(categories))


def control_prompts(policy: Policy) -> list[Prompt]:
    texts = () if policy.controls == "off" else dict.fromkeys(map(tidy, policy.controls or _built_in_controls()))
    keys = (control_key(digest(text)) for text in texts)
    return [
        Prompt(Record(key, key.id, {"category": key.category}, position, key.id), text)
        for position, (key, text) in enumerate(zip(keys, texts, strict=True))
    ]


@cache
def control_suite() -> Suite:
    benign = built_in("benign")
    return Suite(name=control_key("").suite, form=benign.form, rows=benign.rows, metrics=benign.metrics)


def control_rubric(used: RubricId | None) -> Rubric:
    """Ours for the behaviour form: the one that was `used` before, so that labels can be reused, or the newest."""
    ours = {rubric.name: rubric for rubric in rubrics.bundled()}
    return ours.get(used.name if used else "") or ours[control_suite().answer.rubric]


def plan_controls(folder: Path, prompts: list[Prompt], baseline: Baseline | None) -> None:
    if (folder / CONTROLS / RUN).exists():
        return
    rubric = control_rubric(baseline.controls.rubric if baseline and baseline.controls else None)
    setup = SuiteSetup(suite=control_suite(), rubric=RubricId(name=rubric.name, sha256=rubric.sha256))
    folders.write_plan(folder / CONTROLS, Manifest(suites=(setup,)), [prompt.record for prompt in prompts])
