"""What the events in `run.jsonl` say: how the run ended, its rounds, and the judge's exam."""

from collections import defaultdict
from typing import get_args

from pydantic import Field

from gate.core.exam import Exam, ExamAnswer, ExamKey, fold_exams
from gate.core.forms import FormName
from gate.core.run import Manifest, Resumed, Status
from gate.core.validation import LenientModel, validate
from gate.store.rows import Row, now

UPDATE = "baseline_update"
"""The event of a run that asked only what a baseline lacked."""
_SENT = ("decoding", "judge_decoding", "served", "judge_served")


class _ExamEvent(ExamAnswer):
    form: FormName
    rubric_sha256: str
    attempt: str | None = Field(alias="sitting")
    """None for an answer that was inherited from the baseline."""
    case: str


class _RoundEvent(LenientModel):
    prompts: dict[str, int]


def event(name: str, **facts: object) -> Row:
    return {"event": name, "at": now(), **facts}


def last_status(events: list[Row]) -> Status:
    told: list[Status] = [event["status"] for event in events if event.get("status") in get_args(Status)]
    return told[-1] if told else "interrupted"


def as_sent(manifest: Manifest, events: list[Row], where: str) -> Manifest:
    """With what was really sent, and what the servers said that they are."""
    told = {name: event[name] for event in events for name in _SENT if event.get(name)}
    checked = validate(Manifest, told, where)
    return manifest.model_copy(update={name: getattr(checked, name) for name in told})


def resumed(events: list[Row], where: str) -> Resumed | None:
    told = [event for event in events if event["event"] == "resumed" and event.get("replies")]
    return validate(Resumed, told[-1], where) if told else None


def exam_event(key: ExamKey, attempt: str | None, case: str, answer: ExamAnswer) -> Row:
    return event("exam", form=key[0], rubric_sha256=key[1], sitting=attempt, case=case, **answer.model_dump())


def exams(events: list[Row], where: str) -> tuple[Exam, ...]:
    """Within one attempt a missed case is asked once more, and the better answer counts."""
    attempts: dict[tuple[FormName, str, str | None], dict[str, ExamAnswer]] = defaultdict(dict)
    for told in (validate(_ExamEvent, row, where) for row in events if row["event"] == "exam"):
        answers = attempts[told.form, told.rubric_sha256, told.attempt]
        best = max(
            (each.found for each in (told, answers.get(told.case, told)) if each.found is not None), default=None
        )
        answers[told.case] = ExamAnswer(expected=told.expected, found=best, language=told.language)
    return fold_exams(
        Exam(form=form, rubric_sha256=rubric, answers=dict(sorted(answers.items())), inherited=attempt is None)
        for (form, rubric, attempt), answers in attempts.items()
    )


def round_ends(events: list[Row], where: str) -> dict[str, int]:
    """By suite, how many prompts the rounds that have begun hold. A suite that is not named is asked whole."""
    rounds = (validate(_RoundEvent, row, where) for row in events if row["event"] == "round")
    return {suite: count for each in rounds for suite, count in each.prompts.items()}
