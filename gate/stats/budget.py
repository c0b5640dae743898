"""Every allowance for error, in one place. An unchanged model may be called a regression 5% of the time in all."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Look:
    """The chance of a false alarm that one look at the labels may spend, across all suites."""

    headline: float
    slices: float
    early: bool = False


ONLY_LOOK = Look(0.03, 0.015)
FAIL_FAST_LOOK = Look(0.002, 0.0005, early=True)
"""So small that a run which `--fail-fast` does not stop can keep the usual look."""

# `--limit auto` looks after each round. The looks are so correlated that their total stays under 5%.
ROUND_ENDS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0)
SMALLEST_ROUND = 100
EARLY_LOOK = Look(0.006, 0.0015, early=True)
LAST_LOOK = Look(0.02, 0.01)

RULED_OUT, RULED_OUT_IN_SLICE = 2.2, 2.0
"""In standard errors: how far an early estimate must lie under its margin, or inside a threshold."""
PROVEN = 3.0
"""The same for a fail that rests on its size."""
CHANCE_LOSSES = 3.0
"""And how many more calls a sample may lose than the baseline's share would give it."""

# A net rise, in roots of the number of prompts that changed.
LEANING, STANDING_OUT = 2.0, 3.2
FEWEST_PROMPTS = 3
"""A smaller rise is never large."""
FEWEST_IN_A_CATEGORY = 5

CLOSER_LOOK = 0.05
"""It fails only together with the sample's own rise, so it adds next to nothing."""
# A wider gap has already been found real, so its worse side is tested alone, at a level that keeps
# a model whose other side merely got safer within the 5%.
GAP_SIDE = 0.01
DRIFT = 0.05

# With fewer, even every instance getting worse has p = 2^-5, above what a look may spend.
FEWEST_INSTANCES = 6
WIDE_MARGINS = 3
"""A gap and a slice are noisier than a headline rate, so they have up to this many times the margin."""
