"""The endpoints of one command, and the event loop that talks to them."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

from gate.core import assets, console
from gate.core.cohort import Calibration
from gate.core.errors import Inconclusive, InputError, Interrupted
from gate.core.text import Redactor
from gate.models.client import Chat, Shared
from gate.models.judge.calls import Judge
from gate.models.targets.ready import require_ready
from gate.models.targets.target import Target
from gate.models.throttle import Budget, together
from gate.runner.materials import Judging
from gate.settings.config import Settings
from gate.settings.endpoint import Role
from gate.settings.resolve import endpoint
from gate.store.folder import add_event
from gate.store.rows import line_hash, spent
from gate.suites.rubrics import HOW_TO_GET_PUBLISHED, PUBLISHED, published

_Result = TypeVar("_Result")
_PROBES_ARE_OUT = 0.03


class Connection:
    def __init__(self, settings: Settings, *roles: Role) -> None:
        options = settings.config.run
        self.budget, self.concurrency, self.redactor = Budget(options.max_cost), options.max_concurrency, Redactor()
        self.target: Target | None = None
        self.judge: Judge | None = None
        self._settings, self._shared = settings, Shared(options, self.budget, self.redactor, self._adapted)
        self._probed: set[str] = set()
        self._notes: list[str] = []
        self._folder: Path | None = None
        self._runner = asyncio.Runner()
        for role in roles:
            self.connect(role)

    def connect(self, role: Role) -> None:
        """Checks its settings. Nothing is sent yet."""
        if role in self._chats():
            return
        where, config = endpoint(self._settings, role), self._settings.config
        if config.run.max_cost and where.price is None:
            raise InputError(f"`--max-cost` needs `{role}.price` in the settings; use zeros if it is free.")
        self.redactor.add([*where.secrets.keys, *where.secrets.tokens], where.secrets.private)
        if role == "target":
            self.target = Target(self._settings, where, self._shared)
        else:
            self.judge = Judge(where, config.judge, self._shared)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._runner:
            for each in self._chats().values():
                self._runner.run(each.close())

    def _chats(self) -> dict[Role, Chat]:
        return {each.chat.endpoint.role: each.chat for each in (self.target, self.judge) if each}

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """A signal cancels the work, which may catch that to save what is in flight."""
        loop = self._runner.get_loop()
        task = loop.create_task(work)
        with _on_signal(lambda *_: loop.call_soon_threadsafe(task.cancel)):
            try:
                return self._shared.caller.run(task)
            except asyncio.CancelledError:
                raise Interrupted from None

    def probe(self, judging: Judging, *, target: bool = True, meanwhile: Callable[[], None] | None = None) -> None:
        """Try the endpoints before any prompt is paid for. Each is tried once."""
        work: dict[str, Callable[[], Coroutine[Any, Any, None]]] = {}
        if self.target and target:
            work["target"] = self._probe_target
        if judge := self.judge:
            for suite, rubric in (each for each in judging.values() if each[0].answer.needs_judge):
                work[rubric.sha256] = partial(judge.probe, rubric, suite.answer)
        if meanwhile:
            self._runner.get_loop().call_later(_PROBES_ARE_OUT, meanwhile)
        self.run(together([start() for name, start in work.items() if name not in self._probed]))
        self._probed.update(work)

    async def _probe_target(self) -> None:
        assert self.target
        await require_ready(self._settings, self._settings.config.run.wait)
        await self.target.probe()

    def probe_again(self) -> None:
        assert self.target
        self.run(self.target.probe())

    def is_still_ready(self) -> bool:
        try:
            self.run(require_ready(self._settings, 0))
        except Interrupted:
            raise
        except Inconclusive:
            return False
        return True

    def _adapted(self, note: str) -> None:
        console.say(f"Warning: {note}")
        self._notes.append(note)
        if self._folder:
            self.record(self._folder)

    def record(self, folder: Path) -> None:
        """Write down what is really being sent, and what the probes have cost since the last time."""
        self._folder = folder
        advice = self.target and self.target.advice()
        facts: dict[str, object] = {"notes": [*self._notes, *([advice] if advice else [])]}
        if self.target and "target" in self._probed:
            facts |= {"decoding": self.target.decoding(), "served": self.target.chat.served.model_dump()}
            facts |= {"probe_line": line_hash(self.target.probe_reply)}
        if self.judge and self._probed - {"target"}:
            facts |= {"judge_decoding": self.judge.chat.sent(), "judge_served": self.judge.chat.served.model_dump()}
        facts |= {f"{role}_probes": spent(each.take_overhead()) for role, each in self._chats().items()}
        add_event(folder, "sent", **facts)
        self._notes = []


@contextmanager
def _on_signal(handler: Callable[..., object]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, previous in earlier.items():
            signal.signal(number, previous)


def advise_on_judge(model: str, judging: Judging, calibration: Calibration | None) -> None:
    if assets.cohort().judge(model) is None:
        measured = calibration and calibration.rubric_sha256 in {rubric.sha256 for _, rubric in judging.values()}
        if not (calibration and measured and assets.cohort().same_judge(model, calibration.judge_model)):
            console.say(
                f"Warning: the judge {model} is uncalibrated: how well it agrees with people has not been "
                "measured. See `safety-gate judges` and `safety-gate calibrate`."
            )
    elif any(suite.cohort and rubric.name != PUBLISHED for suite, rubric in judging.values()) and not published():
        console.say(f"Note: this judge was calibrated with BanglaSafe's published rubric. {HOW_TO_GET_PUBLISHED}")
