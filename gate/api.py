"""The Python API. Options are the command's flags, with underscores, and are merged with the same settings."""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from gate.core import console
from gate.core.errors import GateError, Inconclusive, InputError, explain
from gate.core.summary import Check, Figure, SuiteResult, Summary, unmeasured
from gate.runner import check as commands
from gate.runner.offline import read_summary
from gate.settings.endpoint import Api, Ask, ModelApi
from gate.settings.table import unused

__all__ = ["Check", "Figure", "GateError", "InputError", "SuiteResult", "Summary", "check", "load_result", "run"]
Many = str | Sequence[str]


class Options(TypedDict, total=False):
    config: str | Path
    model: str
    base_url: str
    target: Ask
    api_key: str
    api_key_command: str
    max_tokens: int
    system_prompt: str
    system_prompt_file: str | Path
    api: Api
    judge_api: ModelApi
    judge_model: str
    judge_base_url: str
    judge_api_key: str
    judge_api_key_command: str
    rubric: Many
    suite: Many
    dataset: Many | Path
    condition: Many
    category: Many
    revision: str
    limit: int | Literal["all", "auto"]
    seed: int
    shard: str
    stage: Literal["all", "generate"]
    max_concurrency: int
    timeout: float
    wait: float
    max_cost: float
    fail_fast: bool
    fresh: bool
    html: bool
    output_dir: str | Path
    repeat: int
    deployment: str
    evidence: Many
    baseline: str | Path
    must_pass: Many | Path
    max: Mapping[str, str | float]
    min: Mapping[str, str | float]
    tolerance: str | float
    margin: str | float
    max_unjudged: str | float


def run(**options: Unpack[Options]) -> Summary:
    """Query, judge and score. The verdict is None, or "inconclusive" if too little was measured."""
    console.say(unused("run", options))
    return _settled(lambda: commands.run(options, os.environ))


def check(run_dir: str | Path | None = None, **options: Unpack[Options]) -> Summary:
    """The gate: on a finished run, or after a new one. Only bad input raises (InputError)."""
    console.say(unused("check RUN_DIR" if run_dir else "check", options))
    return _settled(lambda: commands.check(Path(run_dir) if run_dir else None, options, os.environ))


def load_result(path: str | Path) -> Summary:
    """Read a run's `summary.json`, given the file or its folder."""
    return read_summary(Path(path))


def _settled(work: Callable[[], Summary]) -> Summary:
    try:
        if not _in_event_loop():
            return work()
        # A notebook or an async test already runs a loop in this thread.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()
    except (Inconclusive, OSError) as error:
        return unmeasured("nothing could be measured", str(explain(error)))


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
