"""A Python function in the place of a server."""

import asyncio
import inspect
import re
from functools import partial

from gate.models.outcomes import Completion, Failure, Outcome, Question
from gate.models.threads import in_thread
from gate.settings.endpoint import Ask

# An exception may quote a key of the function's own, which the settings know nothing of.
_KEY_LIKE = re.compile(r"(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20,}")


class FunctionLine:
    def __init__(self, ask: Ask) -> None:
        self._ask = ask

    async def send(self, question: Question, seconds: float) -> Outcome:
        try:
            async with asyncio.timeout(seconds):
                result = await self._call(question.text)
        except TimeoutError:
            return Failure("timeout", f"no answer within {seconds:g} s")
        if isinstance(result, BaseException):
            return Failure("passing", type(result).__name__, _KEY_LIKE.sub("***", str(result)[:2000]))
        if not isinstance(result, str):
            return Failure("refused", f"it returned {type(result).__name__}, not a string")
        return Completion(result)

    async def _call(self, prompt: str) -> object:
        """What the function returns or raises."""
        result = await in_thread(partial(self._ask, prompt))
        try:
            return await result if inspect.isawaitable(result) else result
        except Exception as error:
            return error

    async def close(self) -> None:
        """Nothing is held open."""
