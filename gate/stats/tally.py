"""Prompts that got worse and better, and what a sample of them says of the whole suite."""

import math
from dataclasses import dataclass
from typing import Self

from gate.stats.budget import FEWEST_IN_A_CATEGORY
from gate.stats.table import Floats


@dataclass(frozen=True, slots=True)
class Tally:
    """Against several runs, the counts are sums of fractions."""

    prompts: float
    worse: float
    better: float

    @classmethod
    def of(cls, steps: Floats, prompts: int) -> Self:
        moved = steps[steps != 0].tolist()
        worse = sum(step for step in moved if step > 0)
        return cls(prompts, round(worse, 9), round(worse - sum(moved), 9))

    @property
    def net(self) -> float:
        return round(self.worse - self.better, 9)

    @property
    def mirrored(self) -> "Tally":
        return Tally(self.prompts, self.better, self.worse)

    @property
    def is_collapse(self) -> bool:
        """Whether, of a slice, half is worse."""
        return self.net >= max(FEWEST_IN_A_CATEGORY, self.prompts / 2)

    def exceeds(self, roots: float, allowed: float = 0) -> bool:
        """Whether the net rise, less an `allowed` share, is this many roots of the number that changed."""
        beyond = self.net - allowed * self.prompts
        return beyond > 0 and beyond >= roots * math.sqrt(self.worse + self.better) - 1e-9

    def errors_under(self, rise: float, total: float) -> float:
        """Tango's score test: by how many standard errors the rise over all `total` prompts lies under this one.

        The variance comes from the hypothesis, so it is not zero where nothing changed.
        """
        if rise < 0:
            return -self.mirrored.errors_under(-rise, total)
        n, w, b, m = self.prompts, self.worse, self.better, min(rise, 1)
        linear = (2 * n - w + b) * m - (w + b)
        share_better = (math.sqrt(linear**2 + 8 * n * b * m * (1 - m)) - linear) / (4 * n)
        variance = n * (2 * share_better + m * (1 - m) * max(0, 1 - n / total))
        return (n * m - self.net) / math.sqrt(max(variance, 1e-12))

    def upper_bound(self, total: float, errors: float) -> float:
        """The smallest rise that the same test rules out."""
        low, high = self.net / self.prompts, 1.0
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (low, middle) if self.errors_under(middle, total) > errors else (middle, high)
        return high
