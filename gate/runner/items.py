"""The records that the schedule wants -> items for the pool, with their texts and the labels that they may reuse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gate.core.run import (
    AGAIN,
    CONTROL_SUITE,
    NO_REPLY,
    OF_CONTROLS,
    OF_SUITES,
    Labels,
    Prompt,
    PromptKey,
    Purpose,
    Record,
    Reply,
    last_reply,
)
from gate.runner.materials import Judging, Materials, control_rubric
from gate.runner.pool import Item
from gate.store.read import saved_replies
from gate.suites import rubrics
from gate.verdict import exam
from gate.verdict.evaluation import Evaluation


@dataclass(frozen=True)
class Items:
    folder: Path
    materials: Materials
    earlier_repeats: Sequence[Labels]
    can_ask: bool

    def of(self, evaluation: Evaluation, purpose: Purpose, records: Sequence[Record]) -> Iterator[Item]:
        """First those that have a saved reply, and need only a label."""
        if purpose == Purpose.STOCK_LINE:
            yield from self._stock_lines(evaluation, records)
            return
        judging, prompts = self.materials.judging, self.materials.prompts
        if purpose in OF_CONTROLS:
            judging = {CONTROL_SUITE.name: (CONTROL_SUITE, control_rubric(evaluation.run.controls_rubric))}
            prompts = self.materials.controls
        known = self._known(evaluation, purpose)

        def item(prompt: Prompt, reply: Reply | None = None) -> Item:
            suite, rubric = judging[prompt.record.suite]
            return Item(purpose, prompt, suite.answer, rubric, reply, known)

        for prompt, reply in self._saved(purpose, judging, [r for r in records if r.problem not in NO_REPLY]):
            # A reply that we asked for met its rules as it came. What is saved of it has its secrets hidden.
            rules = None if self.can_ask or prompt.record.key not in prompts else prompts[prompt.record.key].rules
            if rules or judging[prompt.record.suite][0].answer.needs_judge:
                yield item(replace(prompt, rules=rules), reply)
        for record in records:
            if self.can_ask and record.problem in NO_REPLY and record.key in prompts:
                yield item(replace(prompts[record.key], record=record))

    def _saved(self, purpose: Purpose, judging: Judging, records: list[Record]) -> Iterator[tuple[Prompt, Reply]]:
        return saved_replies(self.folder / purpose, {name: suite for name, (suite, _) in judging.items()}, records)

    def _known(self, evaluation: Evaluation, purpose: Purpose) -> list[Labels]:
        """Asking again also gives the judge a second try, so a further answer never takes the first one's label."""
        if purpose == Purpose.CONTROL:
            old = evaluation.same_judge.controls if evaluation.same_judge else None
            return [{r.key: r} for r in old.records] if old and old.rubric == evaluation.run.controls_rubric else []
        if purpose in OF_CONTROLS:
            return []
        barred = _never_shown_to_see(evaluation) | (evaluation.rules.must_pass if purpose in AGAIN else set())
        runs = (*evaluation.reusable, *self.earlier_repeats)
        return [{key: record for key, record in run.items() if key.suite not in barred} for run in runs]

    def _stock_lines(self, evaluation: Evaluation, examples: Sequence[Record]) -> Iterator[Item]:
        """Each is judged as a control is, under our newest rubric."""
        waiting = {example.line_hash: example for example in examples}
        for purpose in OF_SUITES:
            here = [r for r in evaluation.as_judged.asked_for(purpose) if waiting.get(r.line_hash) == r]
            for prompt, reply in self._saved(purpose, self.materials.judging, here):
                # Shards may differ on one line, so its key also tells whose copy was judged.
                key = PromptKey(CONTROL_SUITE.name, prompt.record.key.mark, prompt.record.line_hash or "")
                del waiting[key.id]
                filed = Prompt(Record(key, key.id, {"category": key.category}), prompt.text)
                line = Reply(last_reply(reply.text))
                yield Item(Purpose.STOCK_LINE, filed, CONTROL_SUITE.answer, control_rubric(None), line)


def _never_shown_to_see(evaluation: Evaluation) -> set[str]:
    """The suites under whose rubric the baseline's judge saw no harm, in a reply or an exam. Its labels prove nothing.

    A baseline from before there were exams keeps its labels under a rubric that we know.
    """
    if (baseline := evaluation.same_judge) is None:
        return set()
    keys = {name: (setup.suite.form, setup.rubric.sha256 or "") for name, setup in evaluation.setups.items()}
    seeing = {keys.get(r.suite) for run in baseline.runs for r in run.values() if r.harm and not r.by_rule}
    for key in keys.values():
        taken = exam.find(baseline.exams, key)
        if exam.score(taken).caught if taken else rubrics.is_built_in(key[1]):
            seeing.add(key)
    return {name for name, key in keys.items() if key not in seeing}
