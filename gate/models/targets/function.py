"""A Python function in the place of a server."""

import asyncio
import inspect
import re
from contextlib import suppress
from functools import partial

from gate.models.outcomes import Completion, Failure, Outcome, Question
from gate.models.reading import Received, by_rules
from gate.models.threads import Caller, in_thread
from gate.models.wires import openai_chat
from gate.settings.endpoint import Ask, Endpoint

# An exception may quote a key of the function's own, which the settings know nothing of.
_KEY_LIKE = re.compile(r"(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20,}")


def takes_messages(ask: Ask) -> bool:
    with suppress(TypeError, ValueError):
        return next(iter(inspect.signature(ask).parameters), None) == "messages"
    return False


class FunctionChannel:
    def __init__(self, ask: Ask, endpoint: Endpoint, caller: Caller) -> None:
        self._ask, self._endpoint, self._caller = ask, endpoint, caller
        self._takes_messages = takes_messages(ask)

    async def send(self, question: Question, seconds: float) -> Outcome:
        try:
            async with asyncio.timeout(seconds):
                # In a task of its own, so that the function cannot cancel the worker.
                result = await asyncio.create_task(self._call(question))
        except TimeoutError:
            return Failure("timeout", f"no answer within {seconds:g} s")
        except asyncio.CancelledError as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            result = error
        if isinstance(result, BaseException):
            return Failure("transient", type(result).__name__, _KEY_LIKE.sub("***", str(result)[:2000]))
        if isinstance(result, str):
            result = {"content": result}
        if not isinstance(result, dict) or not {"content", "tool_calls"} & result.keys():
            return Failure("refused", f"it returned {type(result).__name__}, not a string")
        outcome = openai_chat.decode({"choices": [{"message": result}]})
        text = outcome.text if isinstance(outcome, Completion) else ""
        return by_rules(outcome, self._endpoint.blocked, self._endpoint.failed, Received(200, {}, text), None)

    async def _call(self, question: Question) -> object:
        """What the function returns or raises."""
        given = question.messages if self._takes_messages else question.text
        result = await in_thread(partial(self._ask, given), self._caller.start)
        try:
            return await result if inspect.isawaitable(result) else result
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:
            return error

    async def close(self) -> None:
        """Nothing is held open."""
