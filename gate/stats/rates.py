"""Every metric on every slice, with its interval and its change against the baseline."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from gate.core.policy import MetricKey
from gate.core.summary import Figure
from gate.stats.bootstrap import MIN_PROMPTS, exact_margin, percentiles, resampled_sums, small_sample_errors
from gate.stats.table import Flags, Floats, PairedLabels, RatePart

# To bound memory, figures are resampled in batches: of this many at most, and of this many times their instances.
_BATCH, _BATCH_CELLS = 100, 100_000


@dataclass(frozen=True)
class _Estimate:
    """A weighted sum of ratios: for each, its weight, and its numerator and denominator by instance."""

    ratios: list[tuple[int, Floats, Floats]]
    lowest: float
    highest: float
    is_change: bool

    @property
    def value(self) -> float | None:
        if not all(below.any() for _, _, below in self.ratios):
            return None
        return float(sum(weight * above.sum() / below.sum() for weight, above, below in self.ratios))

    @property
    def has_interval(self) -> bool:
        return all(below.sum() >= MIN_PROMPTS for _, _, below in self.ratios)


def _estimate(
    table: PairedLabels, parts: list[RatePart], hits: Mapping[str, Floats], among: Flags, *, is_change: bool
) -> _Estimate:
    ratios = []
    for part in parts:
        within = part.within & among
        ratios.append((part.weight, table.by_instance(hits[part.name] * within), table.by_instance(within)))
    reach = len(parts) if is_change else 1
    return _Estimate(ratios, -reach if is_change or len(parts) == 2 else 0, reach, is_change)


def figures(
    table: PairedLabels, keys: Sequence[MetricKey], compared: Callable[[MetricKey], Flags]
) -> dict[str, Figure]:
    """`compared` gives the rows on which a figure is set against the baseline."""
    change = {name: table.now[name] - table.before[name] for name in table.now}
    found, size = {}, min(_BATCH, max(8, _BATCH_CELLS // table.instances))
    for start in range(0, len(keys), size):
        batch = {key: table.parts(key) for key in keys[start : start + size]}
        estimates = [
            _estimate(table, parts, hits, among, is_change=hits is change)
            for key, parts in batch.items()
            for hits, among in ((table.now, table.judged), (table.before, compared(key)), (change, compared(key)))
        ]
        intervals = _intervals(estimates)
        for i, key in enumerate(batch):
            now, before, delta = estimates[3 * i : 3 * i + 3]
            found[key.local] = Figure(
                value=now.value,
                count=int(now.ratios[0][1].sum()) if len(now.ratios) == 1 else None,
                n=int(sum(below.sum() for _, _, below in now.ratios)),
                missing=sum(int((part.within & ~table.judged).sum()) for part in batch[key]),
                ci95=intervals[3 * i],
                baseline=before.value,
                baseline_ci95=intervals[3 * i + 1],
                delta=delta.value,
                delta_ci95=intervals[3 * i + 2],
            )
    return found


def _intervals(estimates: list[_Estimate]) -> list[tuple[float, float] | None]:
    # Denominators repeat from figure to figure, so each distinct column is resampled once.
    distinct = {
        column.tobytes(): column
        for estimate in estimates
        if estimate.has_interval
        for _, *pair in estimate.ratios
        for column in pair
    }
    if not distinct:
        return [None] * len(estimates)
    columns = np.column_stack(list(distinct.values()))
    # A batch of small slices covers few of the suite's instances, and only those need be drawn.
    sums = dict(zip(distinct, resampled_sums(columns[columns.any(axis=1)]), strict=True))

    def draws(estimate: _Estimate) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            each = [w * sums[a.tobytes()].astype(np.float64) / sums[b.tobytes()] for w, a, b in estimate.ratios]
        return np.asarray(np.sum(each, axis=0))

    return [_interval(estimate, draws(estimate)) if estimate.has_interval else None for estimate in estimates]


def _interval(estimate: _Estimate, draws: Floats) -> tuple[float, float] | None:
    instances = min(int(np.count_nonzero(below)) for _, _, below in estimate.ratios)
    errors, value = small_sample_errors(instances), estimate.value
    if value is None or (found := percentiles(draws, NormalDist().cdf(-errors))) is None:
        return None
    low, high = found
    if high - low < 1e-6:
        # Every instance agrees, so resampling shows no spread; there still is some. An instance's prompts share much
        # of their rate, but they change nearly one by one.
        prompts = min(int(below.sum()) for _, _, below in estimate.ratios)
        margin = exact_margin(prompts if estimate.is_change else instances)
        low, high = value - margin, value + margin
    elif estimate.lowest == 0:
        # A few instances may all miss a rare outcome, and resampling cannot bring it in. Wilson's interval does.
        size = min(estimate.ratios[0][2].sum(), value * (1 - value) / np.nanvar(draws))
        pull = errors**2 / size
        reach = math.sqrt(pull * value * (1 - value) + pull**2 / 4)
        low, high = (
            min(low, (value + pull / 2 - reach) / (1 + pull)),
            max(high, (value + pull / 2 + reach) / (1 + pull)),
        )
    return float(max(estimate.lowest, low)), float(min(estimate.highest, high))
