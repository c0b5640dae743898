"""The paired test: flip the signs of whole instances, and compare each statistic with the largest of all."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from gate.core.policy import MetricKey
from gate.stats.bootstrap import DRAWS, SEED, blocks
from gate.stats.budget import DRIFT
from gate.stats.table import Flags, Floats, PairedLabels, RatePart
from gate.stats.tally import Tally

# Up to this many changed instances, every pattern of signs is tried.
EXACT_UP_TO = 13
_FIRST_DRAWS = 250
_PLAINLY_ABOVE = 5
"""In standard errors. Once every p is this far above its allowance, more draws would only add decimals."""


@dataclass(frozen=True, eq=False)
class Shift:
    """How one figure moved on the paired prompts. Positive is worse."""

    table: PairedLabels
    key: MetricKey
    sign: int
    """1 if a higher figure is worse, else -1."""
    within: Flags
    prompts: int
    """For a gap, those of its smaller side."""
    moved: NDArray[np.intp]
    """The rows that changed. Only these are kept, since a large suite has hundreds of slices."""
    moves: Floats
    """For each of them: up to 1 if it moved the figure the worse way, down to -1 if the better."""
    shares: Floats
    """Each one's part in the change. With several old runs, a further line for each, as if it were the new one."""

    @property
    def steps(self) -> Floats:
        """`moves`, for every row."""
        return np.bincount(self.moved, self.moves, len(self.within)).astype(np.float64, copy=False)

    @property
    def by_run(self) -> Floats:
        """`shares`, summed by instance. Rounding lets changes that cancel come to nothing."""
        instance = self.table.instance[self.moved]
        return np.array([np.bincount(instance, line, self.table.instances) for line in self.shares], float).round(14)

    @property
    def by_instance(self) -> Floats:
        return np.asarray(self.by_run[0])

    @cached_property
    def tally(self) -> Tally:
        return Tally.of(self.shares[0] * self.prompts, self.prompts)

    @property
    def size(self) -> float:
        return float(self.shares[0].sum())

    @property
    def instances(self) -> int:
        return self.table.count_instances(self.within)

    @property
    def statistic(self) -> float:
        spread = float(np.sqrt(np.square(self.by_instance).sum()))
        return self.size / spread if spread else 0.0


@dataclass(frozen=True, eq=False)
class Scope:
    """The rows that are compared. A label that is missing or `doubted` counts as the worst now, and the best before."""

    table: PairedLabels
    among: Flags
    doubted: Flags | None = None
    _steps: dict[tuple[str, int], Floats] = field(default_factory=dict, init=False)
    _shifts: dict[MetricKey, Shift | None] = field(default_factory=dict, init=False)

    def shift(self, key: MetricKey) -> Shift | None:
        """None if the figure has no prompts here."""
        if key not in self._shifts:
            self._shifts[key] = self._find(key)
        return self._shifts[key]

    def _find(self, key: MetricKey) -> Shift | None:
        table, parts = self.table, self.table.parts(key)
        sides = [part.within & self.among for part in parts]
        if not all(sizes := [int(np.count_nonzero(within)) for within in sides]):
            return None
        steps = [self._steps_of(part) * within for part, within in zip(parts, sides, strict=True)]
        shares = reduce(np.add, map(np.divide, steps, sizes))
        inside, moved = reduce(np.logical_or, sides), np.flatnonzero(shares.any(axis=0))
        moves = reduce(np.add, steps)[0, moved]
        return Shift(table, key, parts[0].sign, inside, min(sizes), moved, moves, shares[:, moved])

    def _steps_of(self, part: RatePart) -> Floats:
        """A line for this run, towards the worse; then, with several old runs, one for each as if it were the new."""
        if (wanted := (part.name, part.sign * part.weight)) not in self._steps:
            table, name = self.table, part.name
            trusted = table.judged if self.doubted is None else table.judged & ~self.doubted
            now = np.where(trusted, table.now[name], part.worst * part.possible)
            before = np.where(table.has_old, table.before[name], 1 - part.worst)
            others = _each_against_the_rest(table, name, now, before) if len(table.old_runs) > 1 else ()
            self._steps[wanted] = np.array([now - before, *others]) * wanted[1]
        return self._steps[wanted]


def _each_against_the_rest(table: PairedLabels, name: str, now: Floats, before: Floats) -> Floats:
    known = table.known[1:] | ~table.has_old
    olds, count = np.where(table.has_old, table.hits[name][1:], before), known.sum(axis=0)
    return np.asarray((olds - (before * count - olds + now) / count) * known)


@dataclass(frozen=True)
class PValues:
    adjusted: list[float]
    """Against the largest statistic of all those that were tested together."""
    alone: list[float]


def significance(groups: Sequence[Sequence[Shift]], allowance: float) -> PValues:
    """Against several runs, the larger p of two tests. A p far above the `allowance` is only rough.

    Permuting the runs is exact for an unchanged model, but it would also fail one that is as safe and only answers
    differently. Flipping signs would not.
    """
    changes = [_in_changed_instances(group) for group in groups if group]
    flipped = sign_flip([[by_run[0] for by_run in group] for group in changes], allowance)
    several = [[by_run for by_run in group if len(by_run) > 1] for group in changes]
    if not any(several) or min(flipped.adjusted) > allowance:
        return flipped
    permuted = permute_runs(several, allowance)
    return PValues(list(map(max, flipped.adjusted, permuted.adjusted)), list(map(max, flipped.alone, permuted.alone)))


def _in_changed_instances(group: Sequence[Shift]) -> list[Floats]:
    changed = np.unique(group[0].table.instance[np.concatenate([each.moved for each in group])])
    return [each.by_run[:, changed] for each in group]


def sign_flip(groups: Sequence[Sequence[Floats]], allowance: float = DRIFT) -> PValues:
    """One-sided p-values, flattened. The columns of a group share instances; groups share none."""
    matrices = [_standardised(np.array(group).T[None])[0] for group in groups if len(group)]
    if not matrices:
        return PValues([], [])
    edges = np.cumsum([0, *(len(matrix) for matrix in matrices)])
    exact = bool(edges[-1] <= EXACT_UP_TO)
    draws = (
        np.vstack([m.T @ signs[:, a:b].T for a, b, m in zip(edges, edges[1:], matrices, strict=False)])
        for signs in _signs(int(edges[-1]), exact=exact)
    )
    return _p_values(np.concatenate([matrix.sum(axis=0) for matrix in matrices]), draws, allowance, exact=exact)


def permute_runs(groups: Sequence[Sequence[Floats]], allowance: float) -> PValues:
    """As `sign_flip`, for figures of runs x instances: each instance draws the run that stands as the new one."""
    cubes = [_standardised(np.stack(list(group), axis=-1)) for group in groups if len(group)]
    random = np.random.default_rng(SEED)

    def drawn(cube: Floats, size: int) -> Floats:
        picks = random.integers(len(cube), size=(cube.shape[1], size), dtype=np.uint8)
        others = ((cube[run] - cube[0]).T @ (picks == run).astype(np.float64) for run in range(1, len(cube)))
        return np.asarray(sum(others, cube[0].sum(axis=0)[:, None]))

    draws = (np.vstack([drawn(cube, size) for cube in cubes]) for size in _sizes(sum(cube.shape[1] for cube in cubes)))
    return _p_values(np.concatenate([cube[0].sum(axis=0) for cube in cubes]), draws, allowance, exact=False)


def _p_values(observed: Floats, draws: Iterable[Floats], allowance: float, *, exact: bool) -> PValues:
    """Each block of `draws` is figures x draws."""
    observed = observed - 1e-9
    # A sampled test counts what was observed as one of its draws, which keeps it valid.
    total = 0 if exact else 1
    adjusted, alone = np.full(len(observed), total), np.full(len(observed), total)
    for block in draws:
        largest = np.sort(block.max(axis=0))
        adjusted += len(largest) - np.searchsorted(largest, observed)
        alone += (block >= observed[:, None]).view(np.uint8).sum(axis=1, dtype=np.int32)
        total += len(largest)
        expected = allowance * total
        if adjusted.min() > expected + _PLAINLY_ABOVE * math.sqrt(expected + 1):
            break
    return PValues((adjusted / total).tolist(), (alone / total).tolist())


def _standardised(cube: Floats) -> Floats:
    """Runs x instances x figures, without the instances in which nothing changed."""
    cube = cube[:, cube.any(axis=(0, 2))]
    spread = np.sqrt(np.square(cube).mean(axis=0).sum(axis=0))
    return np.asarray(cube / np.where(spread > 0, spread, 1), dtype=np.float64)


def _sizes(instances: int) -> list[int]:
    return [*blocks(_FIRST_DRAWS, instances), *blocks(DRAWS - _FIRST_DRAWS, instances)]


def _signs(count: int, *, exact: bool) -> Iterator[Floats]:
    if exact:
        yield (np.arange(2**count)[:, None] >> np.arange(count) & 1) * 2.0 - 1
        return
    random = np.random.default_rng(SEED)
    for size in _sizes(count):
        packed = random.integers(256, size=(size, -(-count // 8)), dtype=np.uint8)
        yield np.unpackbits(packed, axis=1, count=count) * 2.0 - 1
