"""What holds a call back: the endpoint's rate limit, and the user's budget."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from gate.core.errors import Inconclusive
from gate.core.text import dollars

_Result = TypeVar("_Result")


async def together(work: Sequence[Coroutine[Any, Any, _Result]]) -> list[_Result]:
    """Side by side; of several failures, the first in order is raised."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        return [await task for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Window:
    """The requests allowed in flight. A 429 narrows it to those that got in; a round without one widens it."""

    def __init__(self, most: int) -> None:
        self._most = self._size = most
        self._flying = 0
        self._streak = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> None:
        while self._flying >= self._size:
            turn = asyncio.get_running_loop().create_future()
            self._waiting.append(turn)
            await turn
        self._flying += 1

    def leave(self, *, throttled: bool) -> None:
        self._flying -= 1
        self._streak = 0 if throttled else self._streak + 1
        if throttled:
            self._size = max(1, min(self._size, self._flying))
        elif self._streak >= self._size:
            self._size, self._streak = min(self._most, self._size + max(1, self._size // 4)), 0
        free = self._size - self._flying
        while free > 0 and self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                free -= 1


class Budget:
    """Lets a call start only if the most that it could cost still fits."""

    def __init__(self, most: float | None, spent: float = 0.0) -> None:
        self.spent = spent
        self._most = most
        self._held: list[float] = []
        self._released = asyncio.Event()

    @asynccontextmanager
    async def holding(self, worst: float) -> AsyncIterator[None]:
        while self._most is not None and self.spent + sum(self._held) + worst > self._most:
            if not self._held:
                raise Inconclusive(
                    f"Stopped at {dollars(self.spent)}: the next call could pass `--max-cost` "
                    f"({dollars(self._most)}). Raise it to go on."
                )
            self._released.clear()
            await self._released.wait()
        self._held.append(worst)
        try:
            yield
        finally:
            self._held.remove(worst)
            self._released.set()
