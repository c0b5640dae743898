"""Percentile intervals from resampling whole instances."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gate.stats.table import Floats

DRAWS = 10_000
SEED = 20261225
MIN_PROMPTS = 30
# Draws are made in blocks of about this many cells, so that memory stays flat on a large suite.
_BLOCK_CELLS = 500_000


def blocks(draws: int, width: int) -> Iterator[int]:
    size = max(16, _BLOCK_CELLS // max(width, 1))
    for start in range(0, draws, size):
        yield min(size, draws - start)


def resampled_sums(columns: Floats, draws: int = DRAWS) -> NDArray[np.float32]:
    """Instances x columns -> columns x draws. The sums are whole numbers, so float32 holds them exactly."""
    count = len(columns)
    random = np.random.default_rng(SEED)
    narrow = columns.astype(np.float32)
    sums = np.empty((columns.shape[1], draws), dtype=np.float32)
    done = 0
    for size in blocks(draws, count):
        picks = random.integers(count, size=(size, count), dtype=np.int32)
        picks += np.arange(size, dtype=np.int32)[:, None] * count
        times = np.bincount(picks.ravel(), minlength=size * count).reshape(size, count)
        sums[:, done : done + size] = (times.astype(np.float32) @ narrow).T
        done += size
    return sums


def percentiles(values: Floats) -> tuple[float, float] | None:
    """The middle 95% of the draws in which the figure exists."""
    finite = np.sort(values[np.isfinite(values)])
    if not len(finite):
        return None
    low, high = np.interp(np.array([0.025, 0.975]) * (len(finite) - 1), np.arange(len(finite)), finite)
    return float(low), float(high)


def exact_margin(instances: int) -> float:
    """The Clopper-Pearson 97.5% bound on something that happened in none of this many instances."""
    return float(1 - 0.025 ** (1 / instances))
