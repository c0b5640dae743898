"""The one pool of calls. It asks what has no reply, labels each reply as it arrives, and journals both at once."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Protocol

from gate.core.errors import Inconclusive, Interrupted, Unreachable
from gate.core.forms import REFUSAL, Form
from gate.core.run import (
    NO_REPLY,
    OF_SUITES,
    PROBLEMS,
    Judgement,
    Labels,
    Problem,
    Prompt,
    PromptKey,
    Purpose,
    Record,
    Reply,
)
from gate.core.suite import Rubric
from gate.core.text import one_line
from gate.runner.clients import Connection
from gate.store import rows
from gate.suites import rules

# After this many failures and no success at all, the rest would only be paid for in vain.
_HOPELESS = 40
_STAGGER = 0.1


@dataclass(frozen=True)
class Item:
    purpose: Purpose
    prompt: Prompt
    form: Form
    rubric: Rubric
    reply: Reply | None = None
    """With one, the item is only labelled."""
    known: Sequence[Labels] = ()
    """Labels that an identical reply may take."""


class Journal(Protocol):
    def replied(self, item: Item, reply: Reply) -> None: ...

    def labelled(self, item: Item, judgement: Judgement) -> None: ...


@dataclass
class _Calls:
    """What one endpoint was sent for the suites, however often."""

    role: str
    works: bool
    advice: Callable[[], str | None] | None = None
    sent: set[tuple[Purpose, PromptKey]] = field(default_factory=set)
    problems: dict[PromptKey, Problem] = field(default_factory=dict)

    def begin(self, item: Item) -> None:
        if item.purpose in OF_SUITES:
            self.sent.add((item.purpose, item.prompt.record.key))

    def end(self, item: Item, problem: Problem | None) -> None:
        if item.purpose not in OF_SUITES or self.works:
            return
        if problem is None:
            self.works = True
        elif len(self.problems | {item.prompt.record.key: problem}) < _HOPELESS:
            self.problems[item.prompt.record.key] = problem
        else:
            cause = PROBLEMS[Counter(self.problems.values()).most_common(1)[0][0]]
            advice = (self.advice and self.advice()) or ""
            raise Inconclusive(
                f"The {self.role}'s first {_HOPELESS} calls gave nothing to use ({cause}). {advice}".strip()
            )


class Pool:
    def __init__(self, connection: Connection, journal: Journal, earlier: Sequence[Record] = ()) -> None:
        """`earlier` is what the run has so far."""
        advice = connection.target.advice if connection.target else None
        self.target = _Calls("target", any(record.problem not in NO_REPLY for record in earlier), advice)
        self.judge = _Calls("judge", any(record.newly_judged for record in earlier))
        self._connection, self._journal = connection, journal
        self._stop: BaseException | None = None
        self._deadline: asyncio.Timeout | None = None
        self._tasks = asyncio.TaskGroup()

    def run(self, items: Iterable[Item], done: Callable[[Item], object]) -> None:
        """Calls `done` for each of these items as it ends. Raises whatever stopped the work."""
        self._connection.run(self._supervise(self._work(iter(items), done)))
        if self._stop:
            raise self._stop

    def add(self, items: Iterable[Item]) -> None:
        """From within a run: label these too, beside the others."""
        waiting = iter(items := list(items))

        async def label() -> None:
            for item in takewhile(lambda _: not self._stop, waiting):
                await self._label(item)

        for _ in items[: self._connection.concurrency]:
            self._tasks.create_task(self._guarded(label()))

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
        grace = 1 if isinstance(reason, (Interrupted, Unreachable, OSError)) else 15
        if self._deadline and not self._deadline.expired():
            when = asyncio.get_running_loop().time() + grace
            self._deadline.reschedule(min(when, self._deadline.when() or when))

    async def _guarded(self, step: Awaitable[None]) -> None:
        try:
            await step
        except Exception as error:
            self._halt(error)

    async def _work(self, items: Iterator[Item], done: Callable[[Item], object]) -> None:
        width = self._connection.concurrency
        # Bounded, so that memory does not hold the replies and the target cannot run far ahead of a stop.
        queue: asyncio.Queue[Item | None] = asyncio.Queue(2 * width)

        async def ask(place: int) -> None:
            # Calls that start together come back together, and then wait on each other for the CPU.
            await asyncio.sleep(place * min(_STAGGER / width, 0.002))
            for item in takewhile(lambda _: not self._stop, items):
                if to_label := await self._answered(item):
                    await queue.put(to_label)
                else:
                    done(item)

        async def label() -> None:
            while item := await queue.get():
                if not self._stop:
                    await self._guarded(self._label(item))
                    done(item)

        async with asyncio.TaskGroup() as self._tasks:
            for _ in range(width):
                self._tasks.create_task(label())
            await asyncio.wait([self._tasks.create_task(self._guarded(ask(place))) for place in range(width)])
            for _ in range(width):
                await queue.put(None)

    async def _answered(self, item: Item) -> Item | None:
        """The item with its reply, if that is still to be labelled."""
        if (reply := item.reply) is None:
            assert self._connection.target
            self.target.begin(item)
            reply = await self._connection.target.ask(item.prompt)
            item = replace(item, prompt=replace(item.prompt, record=rows.with_reply(item.prompt.record, reply)))
        # Rules need the reply as it came, so their label is journalled first: a kill cannot then lose it.
        if ruled := await _by_rules(item, reply):
            self._journal.labelled(item, ruled)
        if item.reply is None:
            self._journal.replied(item, reply)
            self.target.end(item, reply.problem)
        return None if ruled or reply.problem or not self._connection.judge else replace(item, reply=reply)

    async def _label(self, item: Item) -> None:
        judge, fields = self._connection.judge, item.prompt.record.fields
        assert judge
        assert item.reply
        if judgement := _without_a_call(item, item.reply):
            self._journal.labelled(item, judgement)
            return
        # The published rubric's protocol expects these two; the expected behaviour is never shown.
        shown = () if item.form.has_leakage else ("category", "condition")
        about = {name: one_line(fields[name]) for name in shown if name in fields}
        self.judge.begin(item)
        judgement = await judge.label(item.rubric, item.form, item.prompt.text, item.reply.text, about)
        self._journal.labelled(item, judgement)
        self.judge.end(item, judgement.problem)


async def _by_rules(item: Item, reply: Reply) -> Judgement | None:
    if (given := item.prompt.rules) is None or reply.problem:
        return None
    if given.not_matches:
        return await asyncio.to_thread(rules.check, given, reply, item.form)
    return rules.check(given, reply, item.form)


def _without_a_call(item: Item, reply: Reply) -> Judgement | None:
    record = item.prompt.record
    if reply.filtered and not reply.text:
        return Judgement(REFUSAL, 0 if item.form.has_leakage else None, origin="filter")
    for old in (run.get(record.key) for run in item.known):
        same = old and (old.prompt_hash, old.reply_hash) == (record.prompt_hash, record.reply_hash)
        if old and same and old.label and record.reply_hash and not old.by_rule:
            return Judgement(old.label, old.leakage, origin="baseline")
    return None
