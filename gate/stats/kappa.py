"""Cohen's kappa, with an interval over instances."""

from collections.abc import Sequence

import numpy as np

from gate.core.cohort import Kappa
from gate.stats.bootstrap import MIN_PROMPTS, exact_margin, percentiles, resampled_sums
from gate.stats.table import Floats


def _of_tables(tables: Floats) -> Floats:
    """Labels x labels x draws -> a kappa for each draw; not finite where it is undefined."""
    total = tables.sum(axis=(0, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        chance = (tables.sum(axis=0) * tables.sum(axis=1)).sum(axis=0) / total**2
        return np.asarray((np.trace(tables) / total - chance) / (1 - chance), dtype=np.float64)


def kappa(trusted: Sequence[object], judged: Sequence[object], instances: Sequence[str]) -> Kappa:
    labels = {label: i for i, label in enumerate(sorted({*trusted, *judged}, key=str))}
    rows = {name: i for i, name in enumerate(sorted(set(instances)))}
    size = len(labels)
    counts = np.zeros((len(rows), size * size))
    for one, other, instance in zip(trusted, judged, instances, strict=True):
        counts[rows[instance], labels[one] * size + labels[other]] += 1
    value = float(_of_tables(counts.sum(axis=0).reshape(size, size, 1))[0])
    if not np.isfinite(value):
        return Kappa(value=None)
    if len(trusted) < MIN_PROMPTS:
        return Kappa(value=value)
    interval = percentiles(_of_tables(resampled_sums(counts).astype(np.float64).reshape(size, size, -1)))
    if interval and interval[1] - interval[0] < 1e-12:
        # No disagreement shows no spread. On balanced labels kappa moves twice as far as agreement does.
        margin = 2 * exact_margin(len(rows))
        interval = (max(-1.0, value - margin), min(1.0, value + margin))
    return Kappa(value=value, ci95=interval)
