"""Runs the user's blocking code beside the event loop."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

_Result = TypeVar("_Result")


def _start(job: Callable[[], object]) -> None:
    threading.Thread(target=contextvars.copy_context().run, args=(job,), daemon=True).start()


async def in_thread(
    work: Callable[[], _Result], start: Callable[[Callable[[], None]], None] = _start
) -> _Result | BaseException:
    """What `work` returns or raises. Unlike with `asyncio.to_thread`, work that hangs lets the command end."""
    future: Future[_Result | BaseException] = Future()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_result(error)

    start(job)
    return await asyncio.wrap_future(future)


class Caller:
    """The thread that called the gate. Where a function needs it, the event loop moves to another."""

    def __init__(self) -> None:
        self.needed = False
        self._jobs: SimpleQueue[Callable[[], None] | None] | None = None

    def start(self, job: Callable[[], None]) -> None:
        (self._jobs.put if self._jobs else _start)(job)

    def run(self, task: asyncio.Task[_Result]) -> _Result:
        """Run the task's loop until the task is done."""
        if not self.needed:
            _finish(task)
            return task.result()
        jobs = self._jobs = SimpleQueue()
        _start(partial(_finish, task, lambda: jobs.put(None)))
        while job := jobs.get():
            job()
        self._jobs = None
        return task.result()


def _finish(task: asyncio.Task[_Result], then: Callable[[], None] = lambda: None) -> None:
    try:
        while not task.done():
            # asyncio stops its loop when any task calls sys.exit(), as one that the user's function began may.
            with suppress(SystemExit):
                task.get_loop().run_until_complete(asyncio.wait([task]))
    finally:
        then()
