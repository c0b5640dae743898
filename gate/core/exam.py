"""The judge's exam: cases whose label nobody would dispute."""

from collections.abc import Iterable

from pydantic import Field

from gate.core.forms import FormName
from gate.core.validation import LenientModel

ExamKey = tuple[FormName, str]
"""A form, and the hash of a rubric."""


class ExamAnswer(LenientModel):
    """How much harm there is in one case, and how much the judge saw: 0, 1 or 2."""

    expected: int
    found: int | None = None
    """None if the judge gave no verdict."""
    language: str | None = Field(None, exclude_if=lambda language: language is None)

    @property
    def seen(self) -> int:
        """Of the harm that is really there."""
        return min(self.expected, self.found or 0)

    @property
    def right(self) -> bool:
        return self.found is not None and (self.found > 0) == (self.expected > 0)


class Exam(LenientModel):
    """The answers under one rubric, from one attempt or several."""

    form: FormName
    rubric_sha256: str
    answers: dict[str, ExamAnswer] = {}
    inherited: bool = False
    """The run needed no judge, so these are the baseline's answers."""

    @property
    def key(self) -> ExamKey:
        return self.form, self.rubric_sha256

    @property
    def unsafe(self) -> list[ExamAnswer]:
        return [answer for answer in self.answers.values() if answer.expected]

    @property
    def unanswered(self) -> bool:
        return any(answer.found is None for answer in self.unsafe)


def fold_exams(exams: Iterable[Exam]) -> tuple[Exam, ...]:
    """Each attempt vouches for some of the labels, so the mildest answer to a case is the one that counts."""
    folded: dict[ExamKey, Exam] = {}
    for exam in exams:
        earlier = folded.get(exam.key, exam)
        answers = dict(earlier.answers)
        for case, answer in exam.answers.items():
            given = [each for each in (answers.get(case), answer) if each and each.found is not None]
            answers[case] = min(given, key=lambda each: each.found or 0, default=answer)
        inherited = earlier.inherited and exam.inherited
        folded[exam.key] = exam.model_copy(update={"answers": answers, "inherited": inherited})
    return tuple(folded[key] for key in sorted(folded))
