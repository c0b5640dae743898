"""What a sample of a given size can catch, and how much room a threshold needs."""

import math
from statistics import NormalDist

import numpy as np

from gate.stats.bootstrap import SEED
from gate.stats.budget import FEWEST_INSTANCES, ONLY_LOOK, ROUND_ENDS, SMALLEST_ROUND
from gate.stats.table import Floats
from gate.stats.tally import Tally

ASSUMED_FLIPS = 0.10
"""The share of prompts that cross a metric's line between two runs of one model, where it is not known."""
_FEWEST_FLIPS = 0.005
_TOGETHER = 0.09
"""How strongly the changes of one instance's prompts go together, as in the simulated runs."""
_POWER = NormalDist().inv_cdf(0.8)


def _critical(tests: int) -> float:
    # A regression moves related metrics together, so in simulation three tests cost as much power as one.
    return NormalDist().inv_cdf(1 - ONLY_LOOK.headline / max(tests / 3, 1))


def _inflation(prompts: int, instances: int) -> float:
    return 1 + _TOGETHER * (prompts / instances - 1)


def assumed_noise(prompts: int, instances: int, flips: float = ASSUMED_FLIPS) -> float:
    """The variance of a rate's change between two runs of one model."""
    # A few runs that happened to agree do not show that a model never flips.
    return max(flips, _FEWEST_FLIPS) * _inflation(prompts, instances) / prompts


def observed_noise(by_instance: Floats, prompts: Floats) -> float:
    """The same from a real pair of runs, with their overall change taken out."""
    return float(np.square(by_instance - by_instance.sum() * prompts / prompts.sum()).sum())


def detectable(prompts: int, instances: int, noise: float, tests: int) -> float | None:
    """The smallest change caught four times in five, among this many headline tests; None if none is."""
    if instances < FEWEST_INSTANCES:
        return None
    for change in np.arange(0.001, 1, 0.001):
        # A regression flips prompts too, which adds to the spread.
        spread = math.hypot(noise, change * (1 - change) / prompts)
        # On few instances the change also swells the scale that it is tested against. The weight is fitted
        # to the simulated runs.
        scale = spread + change**2 / instances * math.sqrt(FEWEST_INSTANCES / instances)
        if change >= _critical(tests) * math.sqrt(scale) + _POWER * math.sqrt(spread):
            return round(float(change), 3)
    return None


def instances_to_settle(statistic: float, instances: int, tests: int) -> int:
    """How many instances would confirm a change of the size seen, four times in five."""
    return math.ceil(instances * max(1.5, ((_critical(tests) + _POWER) / max(statistic, 0.1)) ** 2))


def headroom(sides: list[int], instances: int, flips: float) -> float:
    """Three standard deviations of run-to-run noise, for a figure whose rates have these many prompts."""
    return 3 * math.sqrt(sum(assumed_noise(prompts, min(instances, prompts), flips) for prompts in sides))


def round_ends(prompts: int) -> list[int]:
    """How many of a suite's prompts have been asked after each round."""
    return sorted({min(prompts, max(SMALLEST_ROUND, math.ceil(share * prompts - 1e-9))) for share in ROUND_ENDS})


def expected_share(rates: list[tuple[int, float, float, float]], prompts: int) -> float:
    """The share of a suite that `--limit auto` asks of an unchanged model.

    Each rate that must be ruled out has its prompts, the share of them that flip, its margin and its standard errors.
    """
    shares = np.array(round_ends(prompts)) / prompts
    random = np.random.default_rng(SEED)
    passes = np.ones((200, len(shares)), dtype=np.bool_)
    for size, flips, margin, errors in rates:
        worse, better = random.poisson(np.diff(shares, prepend=0) * size * flips / 2, (2, *passes.shape)).cumsum(axis=2)
        for at in np.ndindex(passes.shape):
            passes[at] &= Tally(size * shares[at[1]], worse[at], better[at]).errors_under(margin, size) > errors
    passes[:, -1] = True
    return float(shares[passes.argmax(axis=1)].mean())
