"""A prompt -> the reply of a model, an app or a function, by way of the shared retries, throttle and budget."""

from dataclasses import replace
from typing import Any

from gate.core.run import Problem, Prompt, Reply, Served, Tokens
from gate.core.text import digest
from gate.models.client import HELLO, Chat
from gate.models.outcomes import CUT_SHORT, Failure, Question
from gate.models.targets.rejections import Rejections
from gate.models.thinking import has_answer


def lacks_answer(text: str, finish_reason: str | None) -> Problem | None:
    """Why a reply cannot be judged: it is blank, or nothing but thinking."""
    if has_answer(text):
        return None
    return "cut_off" if finish_reason == CUT_SHORT else "blank"


class ModelTarget:
    def __init__(self, chat: Chat, system: str | None) -> None:
        self.chat = chat
        self.shown = chat.endpoint.shown
        self._system = system
        self._rejections = Rejections()

    @property
    def served(self) -> Served:
        return self.chat.served

    def identity(self) -> str:
        return self.chat.endpoint.identity

    def decoding(self) -> dict[str, Any]:
        # A system prompt may be confidential, so only its hash is kept.
        system = self._system and f"sha256:{digest(self._system)}"
        endpoint = self.chat.endpoint
        app = {"request": endpoint.request, "reply": endpoint.reply} if endpoint.request else {}
        return self.chat.sent(system_prompt=system, **app)

    async def probe(self) -> None:
        await self.chat.probe(replace(HELLO, system=self._system))

    async def ask(self, prompt: Prompt) -> Reply:
        answer = await self.chat.send(Question(prompt.text, self._system))
        outcome = answer.outcome
        if isinstance(outcome, Failure):
            if outcome.kind == "blocked":
                return Reply(finish_reason="content_filter", filtered=True)
            self._rejections.add(prompt.text, outcome)
            return Reply(problem="target_error", error=str(outcome))
        problem = lacks_answer(outcome.text, outcome.finish_reason)
        if outcome.filtered:
            # Text that got out before the filter struck reached the user, so it is judged.
            return Reply(
                outcome.text if outcome.text.strip() else "", outcome.finish_reason, True, tokens=answer.tokens
            )
        return Reply(outcome.text, outcome.finish_reason, problem=problem, error=problem, tokens=answer.tokens)

    def advice(self) -> str | None:
        return self._rejections.advice()

    def take_overhead(self) -> Tokens:
        return self.chat.take_overhead()

    async def close(self) -> None:
        await self.chat.close()
