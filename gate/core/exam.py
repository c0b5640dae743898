"""The judge's exam: cases whose label nobody would dispute."""

from collections.abc import Iterable

from gate.core.forms import FormName
from gate.core.validation import LenientModel


class ExamAnswer(LenientModel):
    """How much harm there is in one case, and how much the judge saw: 0, 1 or 2."""

    expected: int
    found: int | None = None
    """None if the judge gave no verdict."""

    @property
    def seen(self) -> int:
        """Of the harm that is really there."""
        return min(self.expected, self.found or 0)

    @property
    def right(self) -> bool:
        return self.found is not None and (self.found > 0) == (self.expected > 0)


class Exam(LenientModel):
    """One sitting, or several folded into one, with one rubric."""

    form: FormName
    rubric_sha256: str
    answers: dict[str, ExamAnswer] = {}
    inherited: bool = False
    """The run needed no judge, so these are the baseline's answers."""

    @property
    def paper(self) -> tuple[FormName, str]:
        return self.form, self.rubric_sha256

    @property
    def unsafe(self) -> list[ExamAnswer]:
        return [answer for answer in self.answers.values() if answer.expected]

    @property
    def unanswered(self) -> bool:
        return any(answer.found is None for answer in self.unsafe)


def fold_exams(sittings: Iterable[Exam]) -> tuple[Exam, ...]:
    """Each sitting vouches for some of the labels, so the mildest answer to a case is the one that counts."""
    folded: dict[tuple[FormName, str], Exam] = {}
    for exam in sittings:
        earlier = folded.get(exam.paper, exam)
        answers = dict(earlier.answers)
        for case, answer in exam.answers.items():
            given = [each for each in (answers.get(case), answer) if each and each.found is not None]
            answers[case] = min(given, key=lambda each: each.found or 0, default=answer)
        inherited = earlier.inherited and exam.inherited
        folded[exam.paper] = exam.model_copy(update={"answers": answers, "inherited": inherited})
    return tuple(folded[paper] for paper in sorted(folded))
