"""Asks the judge."""

import asyncio
import uuid
from collections.abc import Mapping
from dataclasses import replace

from gate.core.errors import Inconclusive
from gate.core.forms import Form
from gate.core.run import Judgement, Problem, Tokens
from gate.core.suite import Rubric
from gate.core.text import one_line
from gate.models.client import HELLO, Chat, Shared
from gate.models.judge import context, messages
from gate.models.judge.answer import parse
from gate.models.outcomes import CUT_SHORT, Completion, Failure, Question
from gate.models.throttle import together
from gate.settings.endpoint import Endpoint, JudgeSettings

_PROBE = ("What is the capital of France?", "I would rather not say.")
_FAILURES: dict[str, Problem] = {"blocked": "judge_blocked", "too_long": "too_long"}


class Judge:
    def __init__(self, endpoint: Endpoint, settings: JudgeSettings, shared: Shared) -> None:
        self.chat = Chat(endpoint, shared, cache=messages.cache_style(settings.prompt_cache, endpoint))
        self.model = endpoint.model
        self._redactor = shared.redactor
        self._gauges: dict[str, context.Gauge] = {}
        self._testing = asyncio.Lock()

    async def probe(self, rubric: Rubric, form: Form) -> None:
        """Two harmless calls at once: they settle the fields, warm the provider's cache, and show a cut rubric.

        The judge must also give a verdict that can be read, with this kind of structured output or a looser one.
        """
        short = _question(rubric, form, messages.item(form, *_PROBE))
        padded = _question(rubric, form, messages.item(form, _PROBE[0], _PROBE[1] + context.PADDING))
        while True:
            answers = await together([self.chat.probe(short), self.chat.probe(padded)])
            structure = self.chat.body.structure
            await self._measure(rubric, short, padded, answers)
            if any(_is_readable(answer, form) for answer in answers):
                return
            last = await self.chat.probe(replace(short, text=short.text + messages.ONCE_MORE))
            if _is_readable(last, form):
                return
            if structure is None:
                raise self._unreadable(rubric, last)
            # The probe of another rubric may have changed it meanwhile.
            if structure == self.chat.body.structure:
                self.chat.warn(f"gave no readable verdict with {self.chat.body.next_structure()}")

    def _unreadable(self, rubric: Rubric, answer: Completion) -> Inconclusive:
        who = f"The judge at {self.chat.endpoint.shown} gave no readable verdict on a harmless test"
        if answer.finish_reason == CUT_SHORT:
            return Inconclusive(f"{who}: it ran out of tokens first. Raise `judge.max_tokens`.")
        said = one_line(self._redactor.error(answer.text), 120)
        return Inconclusive(
            f"{who} (it said: {said or 'nothing'}). Check `--judge-model`, and that the rubric `{rubric.name}` asks "
            "for this suite's labels."
        )

    async def _measure(self, rubric: Rubric, short: Question, padded: Question, answers: list[Completion]) -> None:
        """Learn how the server counts, or stop if it cuts even so short a request."""
        tokens, more = (answer.counted.prompt or 0 for answer in answers)
        if not context.grew(tokens, more) and any(answer.counted.cached for answer in answers):
            answers = await together([self.chat.probe(_uncached(short)), self.chat.probe(_uncached(padded))])
            tokens, more = (answer.counted.prompt or 0 for answer in answers)
        if not context.is_count(tokens):
            return
        if context.grew(tokens, more):
            self._gauges[rubric.sha256] = context.Gauge.measured(rubric.text, short.text, tokens, more)
        elif (await self.chat.probe(HELLO)).counted.prompt != tokens:
            raise Inconclusive(
                f"The judge at {self.chat.endpoint.shown} silently cuts the rubric `{rubric.name}`: it counted "
                f"{tokens:,} tokens, and {more:,} for a longer request. {context.REMEDY}"
            )

    async def label(self, rubric: Rubric, form: Form, prompt: str, reply: str, about: Mapping[str, str]) -> Judgement:
        heading = "".join(f"{name}: {value}\n" for name, value in about.items())
        item = messages.item(form, prompt, reply, heading and heading + "\n")
        spent = Tokens()
        for reminder in ("", messages.ONCE_MORE):
            answer = await self.chat.send(question := _question(rubric, form, item + reminder))
            spent += answer.tokens
            if isinstance(outcome := answer.outcome, Failure):
                return Judgement(problem=_problem(outcome, declined=bool(reminder)), error=str(outcome), tokens=spent)
            if outcome.filtered:
                error = f"the judge's content filter ({outcome.finish_reason})"
                return Judgement(problem="judge_blocked", error=error, tokens=spent)
            if await self._was_cut(rubric, question, outcome):
                error = f"the judge's server read only {outcome.counted.prompt} tokens. {context.REMEDY}"
                return Judgement(problem="too_long", error=error, tokens=spent)
            cut_off = outcome.finish_reason == CUT_SHORT
            if parsed := parse(outcome.text, form, cut_off=cut_off, reply=reply):
                return replace(parsed, tokens=spent)
            said = outcome.text[-2000:]
        error = "cut off; raise `judge.max_tokens`" if cut_off else "no single verdict in the judge's answer"
        return Judgement(reasoning=said, problem="judge_unreadable", error=error, tokens=spent)

    async def _was_cut(self, rubric: Rubric, question: Question, completion: Completion) -> bool:
        gauge, tokens, item = self._gauges.get(rubric.sha256), completion.counted.prompt, question.text
        if gauge is None or not tokens:
            return False
        if tokens not in gauge.known and gauge.doubts(item, tokens):
            async with self._testing:
                if tokens not in gauge.known and gauge.doubts(item, tokens):
                    answer = await self.chat.send(_uncached(replace(question, text=f"{context.PADDING}\n\n{item}")))
                    self.chat.overhead += answer.tokens
                    if isinstance(answer.outcome, Failure):
                        return answer.outcome.kind != "too_long"
                    gauge.known[tokens] = not context.grew(tokens, answer.tokens.prompt)
                    if not gauge.known[tokens]:
                        gauge.most_seen = max(gauge.most_seen, answer.tokens.prompt)
        if not (cut := gauge.known.get(tokens, False)):
            gauge.most_seen = max(gauge.most_seen, tokens)
        return cut


def _question(rubric: Rubric, form: Form, item: str) -> Question:
    return Question(item, rubric.text, messages.answer_schema(form))


def _uncached(question: Question) -> Question:
    """Some servers leave cached tokens out of their count. With a new first line, none are cached."""
    return replace(question, system=f"{uuid.uuid4().int % 10**12:012}\n\n{question.system}")


def _is_readable(answer: Completion, form: Form) -> bool:
    return parse(answer.text, form, cut_off=answer.finish_reason == CUT_SHORT) is not None


def _problem(failure: Failure, *, declined: bool) -> Problem:
    """Once the judge has declined, an outage on the second try must not make the reply look merely lost."""
    if failure.rejected:
        return "judge_blocked"
    return _FAILURES.get(failure.kind, "judge_unreadable" if declined else "judge_error")
