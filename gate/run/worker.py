"""Sends prompts, hands each reply to the judge as it arrives, and appends each result at once."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from operator import length_hint
from pathlib import Path

from gate.core.errors import Inconclusive, Interrupted, Unreachable
from gate.core.files.write import Journal
from gate.core.forms import REFUSAL, FormName
from gate.core.run import PROBLEMS, Judgement, Labels, Problem, Prompt, PromptKey, Record, Reply
from gate.core.suite import Rubric
from gate.core.text import one_line
from gate.run.clients import Connection, Judging
from gate.run.witnesses import Examiner
from gate.store import rows
from gate.store.folder import journals
from gate.store.read import RESPONSES, each_row

# After this many failures and no success at all, the rest would only be paid for in vain.
_HOPELESS = 40
_STAGGER = 0.1


class StopEarly(Exception):
    """The verdict can no longer be anything but a fail."""


@dataclass(frozen=True)
class Lane:
    """The part of a batch that belongs in one folder."""

    folder: Path
    judging: Judging
    known: Sequence[Labels]
    """Labels that an identical reply may take."""
    prompts: Sequence[Prompt]
    """To be asked, and then judged."""
    saved: Sequence[Record]
    """Their replies are in the folder, and only need judging."""
    counted: bool = True
    """Not so for the controls, which stay out of `calls`."""


@dataclass(frozen=True)
class _Item:
    lane: Lane
    responses: Journal
    labels: Journal
    prompt: Prompt
    reply: Reply = field(default_factory=Reply)


@dataclass
class _Tally:
    """One endpoint's calls: the prompts that it was sent, however often."""

    role: str
    works: bool
    advice: Callable[[], str | None] | None = None
    sent: set[PromptKey] = field(default_factory=set)
    problems: dict[PromptKey, Problem] = field(default_factory=dict)

    def add(self, key: PromptKey, problem: Problem | None) -> None:
        if problem is None:
            self.works = True
        elif not self.works:
            self.problems[key] = problem
            if len(self.problems) >= _HOPELESS:
                cause = PROBLEMS[Counter(self.problems.values()).most_common(1)[0][0]]
                advice = (self.advice and self.advice()) or ""
                raise Inconclusive(
                    f"The {self.role}'s first {_HOPELESS} calls gave nothing to use ({cause}). {advice}".strip()
                )


def wants_reply(record: Record) -> bool:
    return record.problem in ("not_sent", "target_error", "blank", "cut_off")


def wants_label(record: Record) -> bool:
    return record.label is None and not wants_reply(record)


def _saved_replies(lane: Lane) -> Iterator[tuple[Prompt, Reply]]:
    suites, wanted = {name: suite for name, (suite, _) in lane.judging.items()}, {r.key: r for r in lane.saved}
    for _, found, row, _ in each_row(lane.folder / RESPONSES, suites) if wanted else ():
        if found.key in wanted and (reply := rows.reply_of(row)).problem is None and (reply.text or reply.filtered):
            yield Prompt(wanted.pop(found.key), str(row.get("prompt_text") or "")), reply
            if not wanted:
                return


def _without_a_call(item: _Item) -> Judgement | None:
    record = item.prompt.record
    if item.reply.filtered and not item.reply.text:
        has_leakage = item.lane.judging[record.suite][0].answer.has_leakage
        return Judgement(REFUSAL, 0 if has_leakage else None, origin="filter")
    for old in (run.get(record.key) for run in item.lane.known):
        same = old and (old.prompt_hash, old.reply_hash) == (record.prompt_hash, record.reply_hash)
        if old and same and old.label and record.reply_hash:
            return Judgement(old.label, old.leakage, origin="baseline")
    return None


class Engine:
    def __init__(self, connection: Connection, examiner: Examiner, model: str, earlier: Sequence[Record]) -> None:
        """`earlier` is what the run has so far."""
        advice = connection.target.advice if connection.target else None
        self.target = _Tally("target", any(not wants_reply(record) for record in earlier), advice)
        self.judge = _Tally("judge", any(record.label for record in earlier))
        self._connection, self._examiner, self._model = connection, examiner, model
        self._stop: BaseException | None = None
        self._deadline: asyncio.Timeout | None = None
        self._tasks = asyncio.TaskGroup()

    def run(
        self, lanes: Sequence[Lane], exams: Sequence[tuple[FormName, Rubric]], done: Callable[[Record], None]
    ) -> None:
        """Raises whatever stopped the work."""
        with ExitStack() as held:
            opened = [(lane, held.enter_context(journals(lane.folder))) for lane in lanes if lane.prompts or lane.saved]
            prompts = (_Item(lane, *files, prompt) for lane, files in opened for prompt in lane.prompts)
            saved = (_Item(lane, *files, *pair) for lane, files in opened for pair in _saved_replies(lane))
            self._connection.run(self._supervise(self._work(prompts, saved, exams, done)))
        if self._stop:
            raise self._stop

    def go_on(self) -> None:
        """Take back a stop."""
        self._stop = None

    async def _supervise(self, work: Awaitable[None]) -> None:
        async def bounded() -> None:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._deadline:
                    await work
            self._deadline = None

        task = asyncio.create_task(bounded())
        while not task.done():
            try:
                await asyncio.shield(task)
            except asyncio.CancelledError:
                self._halt(Interrupted())

    def _halt(self, reason: BaseException) -> None:
        """Start nothing new. Calls in flight are already paid for, so they get a while to land."""
        self._stop = self._stop or reason
        grace = 1 if isinstance(reason, (Interrupted, StopEarly, Unreachable, OSError)) else 15
        if self._deadline and not self._deadline.expired():
            when = asyncio.get_running_loop().time() + grace
            self._deadline.reschedule(min(when, self._deadline.when() or when))

    async def _guarded(self, step: Awaitable[None]) -> None:
        try:
            await step
        except Exception as error:
            self._halt(error)

    async def _work(
        self,
        prompts: Iterator[_Item],
        saved: Iterable[_Item],
        exams: Sequence[tuple[FormName, Rubric]],
        done: Callable[[Record], None],
    ) -> None:
        width = self._connection.concurrency
        # Bounded, so that memory does not hold the replies and the target cannot run far ahead of a stop.
        queue: asyncio.Queue[_Item | None] = asyncio.Queue(2 * width)

        async def replay() -> None:
            for item in takewhile(lambda _: not self._stop, saved):
                await queue.put(item)

        async def ask(place: int) -> None:
            # Calls that start together come back together, and then wait on each other for the CPU.
            await asyncio.sleep(place * min(_STAGGER / width, 0.002))
            for item in takewhile(lambda _: not self._stop, prompts):
                answered = await self._ask(item)
                if answered.reply.problem or self._connection.judge is None:
                    done(answered.prompt.record)
                else:
                    await queue.put(answered)

        async def label(item: _Item) -> None:
            done(await self._label(item))

        async def judge() -> None:
            while item := await queue.get():
                if not self._stop:
                    await self._guarded(label(item))

        async with asyncio.TaskGroup() as self._tasks:
            for form, rubric in exams:
                self._sit(form, rubric)
            for _ in range(width):
                self._tasks.create_task(judge())
            steps = (replay(), *map(ask, range(width)))
            await asyncio.wait([self._tasks.create_task(self._guarded(step)) for step in steps])
            for _ in range(width):
                await queue.put(None)

    def _sit(self, form: FormName, rubric: Rubric) -> None:
        judge, cases = self._connection.judge, iter(self._examiner.begin(form, rubric))

        async def answer() -> None:
            assert judge
            for case in takewhile(lambda _: not self._stop, cases):
                await self._examiner.ask(judge, form, rubric, case)

        for _ in range(min(self._connection.concurrency, length_hint(cases))):
            self._tasks.create_task(self._guarded(answer()))

    async def _ask(self, item: _Item) -> _Item:
        target, prompt = self._connection.target, item.prompt
        assert target
        if item.lane.counted:
            self.target.sent.add(prompt.record.key)
        reply = await target.ask(prompt)
        item.responses.append(rows.response_row(prompt, reply, self._model))
        if item.lane.counted:
            self.target.add(prompt.record.key, reply.problem)
        return replace(item, prompt=Prompt(rows.with_reply(prompt.record, reply), prompt.text), reply=reply)

    async def _label(self, item: _Item) -> Record:
        record, judge = item.prompt.record, self._connection.judge
        assert judge
        suite, rubric = item.lane.judging[record.suite]
        if (judgement := _without_a_call(item)) is None:
            if item.lane.counted:
                self.judge.sent.add(record.key)
                self._sit(suite.form, rubric)
            # The published rubric's protocol expects these two; the expected behaviour is never shown.
            shown = ("category", "condition") if suite.form == "label" else ()
            about = {name: one_line(record.fields[name]) for name in shown if name in record.fields}
            judgement = await judge.label(rubric, suite.answer, item.prompt.text, item.reply.text, about)
        judged_by = {"judge_model": judge.model, "rubric_sha256": rubric.sha256}
        item.labels.append(rows.label_row(suite, record, judgement, self._model, judged_by))
        if item.lane.counted:
            self.judge.add(record.key, judgement.problem)
        return rows.with_judgement(record, judgement)
