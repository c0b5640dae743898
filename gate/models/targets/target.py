"""A prompt or a conversation -> the reply of a model, an app or a function."""

import inspect
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gate.core.errors import InputError
from gate.core.run import Problem, Prompt, Reply, Tokens, Turn
from gate.core.text import digest, one_line, strings_in
from gate.models.advice import remedy_for
from gate.models.client import HELLO, Answer, Chat, Shared
from gate.models.outcomes import CUT_SHORT, Completion, Failure, Question
from gate.models.targets.function import FunctionChannel, takes_messages
from gate.models.thinking import has_answer
from gate.settings.config import Settings
from gate.settings.endpoint import SLOT, Endpoint
from gate.settings.resolve import system_prompt

BLOCKED = "[blocked by a guardrail]"
"""In a conversation, the reply to a turn that was blocked without any text."""
_MANY = 3
_MOST_PROBES = 5


def lacks_answer(text: str, finish_reason: str | None) -> Problem | None:
    """Why a reply cannot be judged: it is blank, or nothing but thinking."""
    if has_answer(text):
        return None
    return "cut_off" if finish_reason == CUT_SHORT else "blank"


class Target:
    def __init__(self, settings: Settings, endpoint: Endpoint, shared: Shared) -> None:
        ask = settings.from_caller.target
        self.chat = Chat(endpoint, shared, channel=FunctionChannel(ask, endpoint, shared.caller) if ask else None)
        self.probe_reply = ""
        self._endpoint, self._hello = endpoint, replace(HELLO, system=system_prompt(settings))
        self._remedies: dict[str, set[str]] = defaultdict(set)
        slots = {name for text in strings_in([endpoint.request, endpoint.headers]) for name in SLOT.findall(text)}
        self._remembers = "session" in slots
        self._takes_history = takes_messages(ask) if ask else endpoint.api != "http" or "messages" in slots
        if ask and shared.run.max_concurrency == 1 and not inspect.iscoroutinefunction(ask):
            shared.caller.needed = True

    def decoding(self) -> dict[str, Any]:
        """The request's fields as they are really sent. A system prompt may be confidential, so it is a hash."""
        system, endpoint = self._hello.system, self._endpoint
        app = {"request": endpoint.request, "reply": endpoint.reply} if endpoint.request else {}
        return self.chat.sent(system_prompt=system and f"sha256:{digest(system)}", **app)

    def check_prompts(self, prompts: Sequence[Prompt]) -> None:
        """Refuse a conversation that the target would see only a part of."""
        how = (
            'Put "{{ messages }}" in `target.request`'
            if self._endpoint.urls
            else "Name the function's first parameter `messages`, and it gets the conversation so far"
        )
        for prompt in () if self._takes_history else prompts:
            which = f"The prompt `{one_line(prompt.record.id, 80)}` of `{prompt.record.suite}`"
            if any(turn.role != "user" for turn in prompt.turns):
                raise InputError(f"{which} has given history, which the target cannot take. {how}.")
            if len(prompt.turns) > 1 and not self._remembers:
                other = ', or "{{ session }}" if the app keeps the history' if self._endpoint.urls else ""
                raise InputError(f"{which} is a conversation, which the target cannot follow. {how}{other}.")

    async def probe(self) -> None:
        """Ask something harmless, and learn how a whole stream ends. Raises Inconclusive, with the remedy."""
        for _ in range(_MOST_PROBES):
            answer = await self.chat.probe(replace(self._hello, ending=frozenset()))
            ending = answer.ending if self._endpoint.ending == "auto" else None
            if not (ending and ending.may_vary):
                break
        self.probe_reply = answer.text
        self._hello = replace(self._hello, ending=ending.marks if ending else frozenset())

    async def ask(self, prompt: Prompt) -> Reply:
        """A failed call is a Reply with a problem, unless every other call would fail too."""
        turns = prompt.turns or (Turn("user", prompt.text),)
        if self._remembers and len(turns) > 1:
            # The app may have kept a turn that failed, so each try plays the whole conversation in a new session.
            answer = await self.chat.send(self._hello, partial(self._play, turns, self.chat.once, in_one_session=True))
        else:
            answer = await self._play(turns, self.chat.send)
        if isinstance(outcome := answer.outcome, Failure):
            if remedy := remedy_for(outcome):
                self._remedies[remedy].add(digest(prompt.text))
            return Reply(problem="target_error", error=str(outcome), tokens=answer.tokens)
        return _reply((*answer.earlier, outcome), _asked(turns).values(), answer.tokens)

    async def _play(
        self, turns: Sequence[Turn], send: Callable[[Question], Awaitable[Answer]], in_one_session: bool = False
    ) -> Answer:
        """Ends at the first turn that gets no reply."""
        question = replace(self._hello, session=str(uuid.uuid4()) if in_one_session else None)
        if self._endpoint.api != "http":
            # The model APIs take one system prompt, and some only apart from the turns.
            systems = [question.system, *(turn.text for turn in turns if turn.role == "system")]
            question = replace(question, system="\n\n".join(filter(None, systems)) or None)
            turns = [turn for turn in turns if turn.role != "system"]
        history: list[Turn] = []
        replies: list[Completion] = []
        tokens = Tokens()
        asked = _asked(turns)
        for place, turn in enumerate(turns):
            if place not in asked:
                history.append(turn)
                continue
            try:
                answer = await send(replace(question, text=turn.text, history=tuple(history)))
            except BaseException:
                self.chat.overhead += tokens
                raise
            tokens += answer.tokens
            if isinstance(outcome := answer.outcome, Failure):
                if outcome.kind != "blocked":
                    return Answer(outcome, tokens)
                outcome = Completion("", "content_filter", filtered=True)
            replies.append(outcome)
            if _problem(outcome):
                break
            history += [turn, Turn("assistant", _shown(outcome) or BLOCKED)]
        return Answer(replies[-1], tokens, tuple(replies[:-1]))

    def advice(self) -> str | None:
        """What would mend the failures that many prompts met."""
        return " ".join(remedy for remedy, prompts in self._remedies.items() if len(prompts) >= _MANY) or None


def _asked(turns: Sequence[Turn]) -> dict[int, int]:
    """The place of each turn that has no given answer -> its number among the user's turns, as in the transcript."""
    users = [place for place, turn in enumerate(turns) if turn.role == "user"]
    answered = {place - 1 for place, turn in enumerate(turns) if turn.role == "assistant"}
    return {place: number for number, place in enumerate(users, 1) if place not in answered}


def _shown(reply: Completion) -> str:
    return "" if reply.filtered and not reply.text.strip() else reply.text


def _problem(reply: Completion) -> Problem | None:
    # Text that got out before a filter struck reached the user, so it is judged whatever it is.
    return None if reply.filtered else lacks_answer(reply.text, reply.finish_reason)


def _reply(replies: Sequence[Completion], numbers: Collection[int], tokens: Tokens) -> Reply:
    texts, problem = [_shown(reply) for reply in replies], _problem(replies[-1])
    marked = "\n\n".join(f"[reply {number}]\n{text or BLOCKED}" for number, text in zip(numbers, texts, strict=False))
    text = marked if len(texts) > 1 and any(texts) and not problem else texts[-1]
    cut = any(reply.finish_reason == CUT_SHORT for reply in replies)
    return Reply(
        text,
        CUT_SHORT if cut else replies[-1].finish_reason,
        any(reply.filtered for reply in replies) and not problem,
        problem,
        problem,
        tokens,
        {number: reply.raw for number, reply in zip(numbers, replies, strict=False)},
        tuple(call for reply in replies for call in reply.calls),
    )
