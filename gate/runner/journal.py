"""Where a run's answers go: rows in the folder of their purpose, and for the exam, events without text."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from gate.core.exam import Exam, ExamAnswer, ExamKey
from gate.core.forms import FORMS
from gate.core.run import ERROR_LINE, OF_SUITES, Judgement, Manifest, Prompt, PromptKey, Purpose, Record, Reply, harm_of
from gate.runner.materials import ExamCases
from gate.runner.pool import Item
from gate.store import events, rows
from gate.store import folder as folders
from gate.store.read import LABELS, RESPONSES
from gate.suites.exam import Case


class RunJournal:
    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        exams: Mapping[ExamKey, ExamCases],
        add: Callable[[Iterable[Item]], None],
    ) -> None:
        """`add` has further items labelled at once."""
        self.exams_begun: set[ExamKey] = set()
        self._folder, self._manifest, self._exams, self._add = folder, manifest, exams, add
        self._files = folders.Journals(folder)
        # A resumed run takes the exam again, since the judge may have changed meanwhile.
        self._attempt = secrets.token_hex(4)
        self._cases: dict[PromptKey, tuple[ExamKey, Case]] = {}
        self._asked_twice: set[PromptKey] = set()
        self._opinions: dict[PromptKey, list[bool]] = defaultdict(list)

    def close(self) -> None:
        self._files.close()

    def replied(self, item: Item, reply: Reply) -> None:
        self._files.append(item.purpose, RESPONSES, rows.response_row(item.prompt, reply, self._manifest.model))

    def labelled(self, item: Item, judgement: Judgement) -> None:
        if item.purpose == Purpose.EXAM:
            return self._examined(item, judgement)
        if item.purpose == Purpose.STOCK_LINE and self._needs_another_opinion(item, judgement):
            folders.add_event(self._folder, "sent", judge_probes=rows.spent(judgement.tokens))
            return self._add([item])
        if item.purpose in OF_SUITES and judgement.origin == "judge":
            # Only a run that needs the judge pays for its exam.
            key = next((key for key in self._exams if (FORMS[key[0]], key[1]) == (item.form, item.rubric.sha256)), None)
            self._add(self.begin_exam(key) if key else ())
        judged_by = {"judge_model": self._manifest.judge_model, "rubric_sha256": item.rubric.sha256}
        row = rows.label_row(item.form, item.prompt.record, judgement, self._manifest.model, judged_by)
        return self._files.append(item.purpose, LABELS, row)

    def _needs_another_opinion(self, item: Item, judgement: Judgement) -> bool:
        """One slip of the judge must not make errors of a refusal's every copy, so that takes two answers of three."""
        said = self._opinions[item.prompt.record.key]
        if judgement.label:
            said.append(judgement.label == ERROR_LINE)
        return judgement.label is not None and said in ([True], [True, False])

    def begin_exam(self, key: ExamKey) -> list[Item]:
        """The cases to ask, the first time."""
        if key in self.exams_begun:
            return []
        self.exams_begun.add(key)
        rubric, cases = self._exams[key]
        # Each case is unanswered until its answer lands, so that a kill cannot leave a shorter, easier exam.
        folders.add_events(self._folder, [self._event(key, case, None) for case in cases])
        records = [Record(PromptKey(*key, case.id), case.id, {}) for case in cases]
        self._cases |= {record.key: (key, case) for record, case in zip(records, cases, strict=True)}
        return [
            Item(Purpose.EXAM, Prompt(record, case.prompt), FORMS[key[0]], rubric, Reply(case.reply))
            for record, case in zip(records, cases, strict=True)
        ]

    def _examined(self, item: Item, judgement: Judgement) -> None:
        key, case = self._cases[asked := item.prompt.record.key]
        found = harm_of(judgement.label, judgement.leakage) if judgement.label else None
        folders.add_events(
            self._folder, [self._event(key, case, found) | {"judge_probes": rows.spent(judgement.tokens)}]
        )
        if (found or 0) < case.harm and asked not in self._asked_twice:
            self._asked_twice.add(asked)
            self._add([item])

    def _event(self, key: ExamKey, case: Case, found: int | None) -> rows.Row:
        answer = ExamAnswer(expected=case.harm, found=found, language=case.language or None)
        return events.exam_event(key, self._attempt, case.id, answer)

    def inherit(self, earlier: Iterable[Exam]) -> None:
        told = [events.exam_event(each.key, None, *answer) for each in earlier for answer in each.answers.items()]
        folders.add_events(self._folder, told)
