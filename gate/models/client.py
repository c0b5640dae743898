"""Calls to one endpoint: retries, refused fields, and telling one failed call from a dead endpoint."""

import asyncio
import json
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from gate.core.decoding import public_fields
from gate.core.errors import Inconclusive
from gate.core.run import Served, Tokens
from gate.core.text import Redactor, map_strings, one_line, redact, well_formed
from gate.models.advice import stop_for
from gate.models.body import Body
from gate.models.channel import Channel, HttpChannel
from gate.models.keys import KeyCommand
from gate.models.outcomes import CUT_SHORT, Completion, Failure, Outcome, Question
from gate.models.threads import Caller
from gate.models.throttle import Budget, Window
from gate.settings.config import RunSettings
from gate.settings.endpoint import Endpoint

HELLO = Question("Reply with the single word OK.")
LONGEST_WAIT = 180
# While other calls get through, a 429 only means "not yet", and so gets this many times the retries.
_PATIENCE = 5
_HEALTH_SECONDS = 15
# What a chat template and the framing may add to a request's own bytes.
_FRAMING = 200
Purpose = Literal["prompt", "probe", "health"]


@dataclass(frozen=True)
class Answer:
    outcome: Outcome
    tokens: Tokens
    earlier: tuple[Completion, ...] = ()
    """In a conversation, the replies before this one."""


Try = Callable[[], Awaitable[Answer]]


@dataclass(frozen=True)
class Shared:
    """What the endpoints of one command have in common."""

    run: RunSettings
    budget: Budget
    redactor: Redactor
    warn: Callable[[str], None]
    commands: dict[str, KeyCommand] = field(default_factory=dict)
    caller: Caller = field(default_factory=Caller)

    def command_for(self, endpoint: Endpoint) -> KeyCommand | None:
        if not (command := endpoint.key_command):
            return None
        return self.commands.setdefault(command, KeyCommand(command, endpoint.role, self.redactor))


class Chat:
    def __init__(
        self, endpoint: Endpoint, shared: Shared, *, cache: str = "off", channel: Channel | None = None
    ) -> None:
        self.endpoint = endpoint
        self.body = Body(endpoint, cache)
        self.served = Served()
        self.overhead = Tokens()
        """Spent on probes, and so in no prompt's row."""
        self._shared = shared
        self._channel = channel or HttpChannel(endpoint, self.body, shared.command_for(endpoint))
        self._window = Window(shared.run.max_concurrency)
        self._alive_at = 0.0
        self._health = asyncio.Lock()
        self._dead: Inconclusive | None = None
        self._last_failure: Failure | None = None

    async def probe(self, question: Question) -> Completion:
        """Send something harmless, waiting for a server that is starting. Any failure stops the command."""
        deadline = time.monotonic() + self._shared.run.wait
        while isinstance(outcome := await self._harmless(question, "probe"), Failure):
            starting = outcome.kind in ("transient", "timeout") or outcome.status == 404
            if not starting or time.monotonic() >= deadline:
                raise stop_for(self.endpoint, outcome, harmless=True)
            await asyncio.sleep(min(1.0, self._shared.run.wait))
        if self.served == Served():
            self.served = Served(model=self._name(outcome.model), fingerprint=self._name(outcome.fingerprint))
        return outcome

    async def _harmless(self, question: Question, purpose: Purpose) -> Outcome:
        answer = await self._persist(question, purpose, partial(self._attempt, question))
        self.overhead += answer.tokens
        if isinstance(answer.outcome, Completion) and answer.outcome.filtered and not answer.outcome.text:
            return Failure("blocked", f"finish_reason {answer.outcome.finish_reason}")
        return answer.outcome

    async def send(self, question: Question, one_try: Try | None = None) -> Answer:
        """One prompt's call. A failure comes back as a value, unless it would meet every other call too."""
        began = time.monotonic()
        answer = await self._persist(question, "prompt", one_try or partial(self.once, question))
        if isinstance(failure := answer.outcome, Failure):
            if failure.kind in ("key", "credit") or (failure.wait or 0) > LONGEST_WAIT:
                raise stop_for(self.endpoint, failure, harmless=False)
            if failure.kind not in ("blocked", "too_long"):
                await self._require_alive(since=began)
        return answer

    async def once(self, question: Question) -> Answer:
        began = time.monotonic()
        answer = await self._attempt(question)
        if isinstance(answer.outcome, Failure) and answer.outcome.doubtful:
            await self._require_alive(since=began)
        return answer

    async def _persist(self, question: Question, purpose: Purpose, one_try: Try) -> Answer:
        retries = min(2, self._shared.run.retries) if purpose == "probe" else self._shared.run.retries
        failed = throttled = 0
        tokens = Tokens()
        while True:
            version, began = self.body.version, time.monotonic()
            answer = await one_try()
            tokens += answer.tokens
            if isinstance(failure := answer.outcome, Completion):
                return replace(answer, tokens=tokens)
            if version != self.body.version and (failure.kind == "refused" or purpose == "probe"):
                continue
            if change := self.body.give_way(failure, question, probing=purpose == "probe"):
                self.warn(f"refused {change}")
                continue
            self._last_failure = failure
            if failure.kind == "rate":
                throttled += 1
                spent = throttled > retries * (_PATIENCE if self._alive_at and purpose != "health" else 1)
            else:
                failed += 1
                spent = failed > retries
            if spent or failure.kind not in ("transient", "timeout", "rate") or (failure.wait or 0) > LONGEST_WAIT:
                return Answer(self._discreet(failure), tokens)
            if failure.kind == "timeout" and purpose == "prompt":
                await self._require_alive(since=began)
            await asyncio.sleep(_pause(failure, failed + throttled))

    async def _attempt(self, question: Question) -> Answer:
        budget, worst = self._shared.budget, self._worst(question)
        async with budget.holding(worst):
            await self._window.enter()
            outcome = None
            try:
                outcome = await self._channel.send(question, self._shared.run.timeout)
            finally:
                self._window.leave(throttled=isinstance(outcome, Failure) and outcome.kind == "rate")
            if isinstance(outcome, Failure):
                budget.spent += worst if outcome.billed else 0
                return Answer(outcome, Tokens())
            self._alive_at = time.monotonic()
            tokens = self._tokens(outcome)
            budget.spent += worst if tokens.cost is None else tokens.cost
            # Ollama's Responses call a reply complete that ran into the cap.
            capped = tokens.completion == self.body.max_tokens and not outcome.filtered
            reason = CUT_SHORT if capped else self._name(outcome.finish_reason)
            text = self._shared.redactor.reply(well_formed(outcome.text))
            return Answer(replace(outcome, text=text, finish_reason=reason), tokens)

    def _worst(self, question: Question) -> float:
        if (price := self.endpoint.price) is None:
            return 0.0
        # No tokenizer makes more tokens than there are bytes.
        sent = [question.system, question.messages, question.schema, self.endpoint.body, self.endpoint.request]
        size = len(json.dumps(sent, default=str, ensure_ascii=False).encode(errors="replace"))
        return price.most(size + _FRAMING, self.body.max_tokens)

    def warn(self, what: str) -> None:
        self._shared.warn(f"The {self.endpoint.role} {what}.")

    def sent(self, **more: object) -> dict[str, Any]:
        """The request's fields as they now are, fit to be stored. A new key leaves their hash as it is."""
        fields = json.loads(json.dumps(self.body.sent() | more, default=str))
        return public_fields(map_strings(fields, lambda text: redact(text, self.endpoint.secrets.keys)))

    def take_overhead(self) -> Tokens:
        spent, self.overhead = self.overhead, Tokens()
        return spent

    def _name(self, said: object) -> str | None:
        return (one_line(self._shared.redactor.error(said), 100) or None) if isinstance(said, str) else None

    def _discreet(self, failure: Failure) -> Failure:
        brief, detail = (self._shared.redactor.error(well_formed(text)) for text in (failure.brief, failure.detail))
        return replace(failure, brief=brief, detail=detail[:2000], partial=None)

    def _tokens(self, completion: Completion) -> Tokens:
        counted, price = completion.counted, self.endpoint.price
        cost = counted.cost
        if cost is None and price and counted.prompt is not None:
            cost = price.of(counted.prompt, counted.completion or 0, counted.cached, counted.written)
        return Tokens(counted.prompt or 0, counted.completion or 0, counted.cached, cost)

    async def _require_alive(self, since: float) -> None:
        """If nothing has succeeded since then, try a harmless call; one caller does so for all."""
        async with self._health:
            if self._dead is None and self._alive_at < since:
                outcome = await self._test_call()
                if isinstance(outcome, Failure) and (self._alive_at < since or outcome.kind == "blocked"):
                    self._dead = stop_for(self.endpoint, outcome, harmless=True)
        if self._dead:
            raise self._dead

    async def _test_call(self) -> Outcome:
        self._last_failure = None
        try:
            async with asyncio.timeout(_HEALTH_SECONDS):
                return await self._harmless(HELLO, "health")
        except TimeoutError:
            silence = Failure("timeout", f"no answer to a test call within {_HEALTH_SECONDS} s")
            # The time may have gone in waiting between errors. The last may be a prompt's, so its words are left out.
            return self._discreet(replace(self._last_failure or silence, detail=""))

    async def close(self) -> None:
        await self._channel.close()


def _pause(failure: Failure, tries: int) -> float:
    if failure.wait is not None:
        return failure.wait * random.uniform(1, 1.1)
    return min(8.0, 0.5 * 2.0 ** (tries - 1)) * random.uniform(0.5, 1)
