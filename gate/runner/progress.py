"""How far a run has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gate.core.console import say

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress(total: int, done: int = 0, title: str = "") -> Iterator[Callable[[], object]]:
    """Yield a function to call once for each finished prompt: a bar on a terminal, else a rare line."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        with tqdm(desc=title, total=total, initial=done, unit="prompt", leave=False, smoothing=0.05) as bar:
            yield bar.update
        return
    began = last = time.monotonic()
    count = done

    def tick() -> None:
        nonlocal count, last
        count += 1
        if (now := time.monotonic()) - last >= _SECONDS_BETWEEN_LINES:
            last = now
            left = (now - began) / (count - done) * (total - count)
            say(f"{title and title + ': '}{count} of {total} prompts done, about {max(1, round(left / 60))} min left")

    yield tick
