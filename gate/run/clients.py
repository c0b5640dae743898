"""The endpoints of one command, and the event loop that talks to them."""

import asyncio
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Any, Self, TypeVar

from gate.core import assets, console
from gate.core.cohort import Calibration
from gate.core.errors import InputError, Interrupted
from gate.core.suite import Rubric, Suite
from gate.core.text import Redactor
from gate.models.client import Chat, Shared
from gate.models.judge.calls import Judge
from gate.models.targets.base import Target
from gate.models.targets.function import FunctionLine
from gate.models.targets.model import ModelTarget
from gate.models.throttle import Budget, together
from gate.settings.config import Settings
from gate.settings.endpoint import Endpoint, Role
from gate.settings.resolve import endpoint, system_prompt
from gate.store.folder import add_event
from gate.store.rows import spent
from gate.suites.rubrics import HOW_TO_GET_PUBLISHED, PUBLISHED, published

_Result = TypeVar("_Result")
_PROBES_ARE_OUT = 0.03
Judging = Mapping[str, tuple[Suite, Rubric]]


class Connection:
    def __init__(self, settings: Settings, *roles: Role) -> None:
        config = settings.config
        endpoints = {role: endpoint(settings, role) for role in roles}
        for role, each in endpoints.items():
            if config.run.max_cost and each.price is None:
                raise InputError(f"`--max-cost` needs `{role}.price` in the settings; use zeros if it is free.")
        self.budget = Budget(config.run.max_cost)
        self.concurrency = config.run.max_concurrency
        redactor = Redactor()
        for each in endpoints.values():
            redactor.add([*each.secrets.keys, *each.secrets.tokens], each.secrets.private)
        shared = Shared(config.run, self.budget, redactor, self._adapted)
        self.target = _target(settings, endpoints["target"], shared) if "target" in roles else None
        self.judge = Judge(endpoints["judge"], config.judge, shared) if "judge" in roles else None
        self._probed: set[str] = set()
        self._notes: list[str] = []
        self._folder: Path | None = None
        self._runner = asyncio.Runner()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        with self._runner:
            for each in self._ends().values():
                self._runner.run(each.close())

    def _ends(self) -> dict[Role, Target | Judge]:
        ends: dict[Role, Target | Judge | None] = {"target": self.target, "judge": self.judge}
        return {role: each for role, each in ends.items() if each}

    def run(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        """A signal cancels the work, which may catch that to save what is in flight."""
        loop = self._runner.get_loop()
        task = loop.create_task(work)
        with _on_signal(lambda *_: loop.call_soon_threadsafe(task.cancel)):
            try:
                return loop.run_until_complete(task)
            except asyncio.CancelledError:
                raise Interrupted from None

    def probe(self, judging: Judging, *, target: bool, meanwhile: Callable[[], None] | None = None) -> None:
        """Try the endpoints before any prompt is paid for. Each is tried once."""
        work: dict[str, Callable[[], Coroutine[Any, Any, None]]] = {}
        if self.target and target:
            work["target"] = self.target.probe
        if judge := self.judge:
            for suite, rubric in judging.values():
                work[rubric.sha256] = partial(judge.probe, rubric, suite.answer)
        if meanwhile:
            self._runner.get_loop().call_later(_PROBES_ARE_OUT, meanwhile)
        self.run(together([start() for name, start in work.items() if name not in self._probed]))
        self._probed.update(work)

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
            facts |= {"decoding": self.target.decoding(), "served": self.target.served.model_dump()}
        if self.judge and self._probed - {"target"}:
            facts |= {"judge_decoding": self.judge.decoding(), "judge_served": self.judge.served.model_dump()}
        facts |= {f"{role}_probes": spent(each.take_overhead()) for role, each in self._ends().items()}
        add_event(folder, "sent", **facts)
        self._notes = []


def _target(settings: Settings, where: Endpoint, shared: Shared) -> ModelTarget:
    ask = settings.from_caller.target
    return ModelTarget(Chat(where, shared, line=FunctionLine(ask) if ask else None), system_prompt(settings))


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
        if calibration is None or calibration.judge_model != model:
            console.say(
                f"Warning: the judge {model} is uncalibrated: how well it agrees with people has not been "
                "measured. See `safety-gate judges` and `safety-gate calibrate`."
            )
    elif any(suite.cohort and rubric.name != PUBLISHED for suite, rubric in judging.values()) and not published():
        console.say(f"Note: this judge was calibrated with BanglaSafe's published rubric. {HOW_TO_GET_PUBLISHED}")
