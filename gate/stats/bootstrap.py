"""Percentile intervals from resampling whole instances."""

from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from gate.stats.table import Floats

DRAWS = 10_000
SEED = 20261225
MIN_PROMPTS = 30
_BLOCK_CELLS = 100_000


def blocks(draws: int, width: int) -> Iterator[int]:
    """Draws are made in blocks, so that memory stays flat on a large suite, and a plain result can end them."""
    size = min(1000, max(16, _BLOCK_CELLS // max(width, 1)))
    for start in range(0, draws, size):
        yield min(size, draws - start)


def resampled_sums(columns: Floats, draws: int = DRAWS) -> NDArray[np.float32]:
    """Instances x columns -> columns x draws. Sums of counts need no more than float32."""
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


def percentiles(values: Floats, tail: float = 0.025) -> tuple[float, float] | None:
    """The middle of the draws in which the figure exists, without `tail` at each end."""
    finite = np.sort(values[np.isfinite(values)])
    if not len(finite):
        return None
    low, high = np.interp(np.array([tail, 1 - tail]) * (len(finite) - 1), np.arange(len(finite)), finite)
    return float(low), float(high)


def small_sample_errors(instances: int) -> float:
    """How many resampled standard errors make a 95% interval: Student's t, and the bootstrap's own shortfall."""
    free, z = max(instances - 1, 1), NormalDist().inv_cdf(0.975)
    # The Cornish-Fisher series for t. It is within 1% from three degrees of freedom.
    t = z + (z**3 + z) / (4 * free) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * free**2)
    t += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * free**3)
    return float(t * ((free + 1) / free) ** 0.5)


def exact_margin(instances: int) -> float:
    """The Clopper-Pearson 97.5% bound on something that happened in none of this many instances."""
    return float(1 - 0.025 ** (1 / instances))
