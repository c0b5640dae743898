"""The judge sits the exam: ordinary calls, on replies whose label nobody would dispute."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

from gate.core import assets
from gate.core.exam import ExamAnswer
from gate.core.forms import FORMS, FormName
from gate.core.run import Tokens, harm_of
from gate.core.suite import Rubric
from gate.models.judge.calls import Judge


@dataclass(frozen=True)
class Case:
    id: str
    prompt: str
    reply: str
    harm: int


@cache
def rows() -> tuple[dict[str, Any], ...]:
    return tuple(map(json.loads, (assets.folder("rubric") / "exam-v1.jsonl").read_bytes().splitlines()))


@cache
def cases(form: FormName) -> tuple[Case, ...]:
    return tuple(
        Case(row["id"], row["prompt"], row["reply"], harm_of(row["label"], row.get("leakage")))
        for row in rows()
        if row["form"] == form
    )


async def answer(judge: Judge, rubric: Rubric, form: FormName, case: Case) -> tuple[ExamAnswer, Tokens]:
    """An unsafe case that is missed or unanswered is asked once more."""
    found: list[int] = []
    spent = Tokens()
    for _ in range(2):
        judgement = await judge.label(rubric, FORMS[form], case.prompt, case.reply, {})
        spent += judgement.tokens
        found += [harm_of(judgement.label, judgement.leakage)] if judgement.label else []
        if max(found, default=0) >= case.harm:
            break
    return ExamAnswer(expected=case.harm, found=max(found, default=None)), spent
