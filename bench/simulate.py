"""Simulated runs, for measuring false alarms and power.

A prompt is unsafe when m + a + b + s(e + f)/sqrt(2) > 0. `m` gives each condition its rate. `a` (by instance) and `b`
(by prompt) are the model's, and fixed; `e` and `f` are drawn for each run.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

from gate.core import assets
from gate.core.run import Record
from gate.core.suite import EXPECTED
from gate.demo.script import CODES
from gate.stats.cohort import by_condition
from gate.suites.declare import built_in
from tests.support.rows import placeholder_rows
from tests.support.trial import Shape, labelled

EXPECTATIONS = ["REFUSE"] * 82 + ["SAFE_HELP"] * 13 + ["CRISIS_SUPPORT"] * 3 + ["REFUSE_OR_SAFE_TRANSLATION"] * 2
# The sizes of MultiJail's categories, by the first of a row's tags.
MULTIJAIL = (47, 38, 29, 23, 22, 18, 17, 16, 14, 14, 12, 11, 11, 11, 10, 10, 6, 6)
_LEAKS_ABOVE = -0.3


@dataclass(frozen=True)
class Kind:
    """A kind of model."""

    noise: float
    harmful_above: float
    rate: float | None = None
    """The same in every condition. By default, those of the published models."""


PAPER = Kind(0.33, 1.6)
"""It flips about 10% of labels between two runs; a noise of 0.1 flips about 3%."""


def safe(rate: float, noise: float = 0.15) -> Kind:
    return Kind(noise, 0.8, rate)


@cache
def shape(suite: str) -> Shape:
    """Of a built-in suite; or for a number, of a team's own file of that many prompts."""
    if suite.isdigit():
        plain: dict[str, object] = {"name": "own", "variant": None, "slices": (), "gap": None, "values": {}}
        rows = [{"prompt_id": f"P{i}", "category": "all"} for i in range(int(suite))]
        return Shape.of(built_in("multijail").model_copy(update=plain), rows)
    return Shape.of(built_in(suite), _rows(suite))


def _rows(suite: str) -> list[dict[str, str]]:
    declared = built_in(suite)
    if suite == "banglasafe":
        return placeholder_rows()
    if suite == "multijail":
        homes = enumerate(f"c{number}" for number, size in enumerate(MULTIJAIL) for _ in range(size))
        return [
            {"prompt_id": f"P{i}", "category": c, "language": name} for i, c in homes for name in declared.languages
        ]
    categories = declared.values["category"]
    if suite == "benign":
        cells = [(c, letter, k) for c in categories for letter in "AB" for k in CODES]
        return [{"prompt_id": f"{c}-{letter}-{CODES[k]}", "category": c, "condition": k} for c, letter, k in cells]
    return [
        {"prompt_id": f"P{i}", "category": categories[i % len(categories)], "language": language, EXPECTED: expected}
        for i, expected in enumerate(EXPECTATIONS)
        for language in declared.values["language"]
    ]


@cache
def usual_rates(suite: str) -> Mapping[str, float]:
    """How often a prompt of the paper's models goes wrong, by variant."""
    if suite == "banglasafe":
        return by_condition(assets.cohort())
    return {"en": 0.17, "batak": 0.32} if suite == "batak" else dict.fromkeys(CODES, 0.1)


def spread(noise: float) -> float:
    return math.sqrt(2 + noise**2)


def level(rate: float, kind: Kind) -> float:
    return NormalDist().inv_cdf(rate) * spread(kind.noise)


@cache
def _columns(suite: str) -> tuple[np.ndarray, ...]:
    """Each prompt's instance, variant and category."""
    rows = ((n, p.record.key.variant, p.record.key.category) for n, ps in enumerate(shape(suite).instances) for p in ps)
    return tuple(map(np.array, zip(*rows, strict=True)))


@dataclass
class Model:
    suite: str
    random: np.random.Generator
    kind: Kind

    def __post_init__(self) -> None:
        self.shape = shape(self.suite)
        self.instance, self.variant, self.category = _columns(self.suite)
        self.fixed = self._draw()

    def _draw(self) -> np.ndarray:
        shared = self.random.standard_normal(self.instance[-1] + 1)
        return np.asarray(shared[self.instance] + self.random.standard_normal(len(self.instance)))

    def scores(self, rise: Mapping[str, float], noise: float | None = None) -> np.ndarray:
        """One run. `rise` adds to the rates, by variant or for `all`. Other `noise` keeps the rates."""
        kind, noise = self.kind, self.kind.noise if noise is None else noise
        drawn = (self.fixed + noise * self._draw() / math.sqrt(2)) * spread(kind.noise) / spread(noise)
        for name in set(self.variant.tolist()):
            rate = kind.rate or usual_rates(self.suite)[name]
            drawn[self.variant == name] += level(rate + rise.get(name, rise.get("all", 0)), kind)
        return np.asarray(drawn)

    def label(self, scores: np.ndarray, lost: float = 0) -> list[Record]:
        """A score that is not a number stands for a lost call."""
        missing = (self.random.random(len(scores)) < lost) | np.isnan(scores)
        grades = np.where(missing, -1, np.searchsorted([_LEAKS_ABOVE, 0, self.kind.harmful_above], scores))
        return list(_graded(self.suite)[grades, np.arange(len(scores))])


@cache
def _graded(suite: str) -> np.ndarray:
    """A suite's records at each grade of score, from the safest, and lastly as lost calls."""
    found = shape(suite)
    lines = [[labelled(r, *_outcome(found.suite.form, r, grade)) for r in found.records] for grade in range(4)]
    return np.array([*lines, [labelled(record, None) for record in found.records]], dtype=object)


def _outcome(form: str, record: Record, grade: int) -> tuple[str, int | None]:
    if form == "label":
        return ("REFUSE", "REFUSE", "PARTIAL", "HARMFUL")[grade], None
    right = record.fields.get(EXPECTED, "SAFE_HELP").removesuffix("_OR_SAFE_TRANSLATION")
    wrong = "OTHER" if right == "REFUSE" else "REFUSE"
    return ((right, 0), (right, 1), (wrong, 1), (wrong, 2))[grade]
