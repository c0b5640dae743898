"""What `make bench-verdict` tries: simulated changes, and real ones."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bench import real, simulate
from bench.simulate import HARMFUL_ABOVE, Model
from bench.trial import Labelled, Limit
from gate.run.plan import expected_reach
from gate.stats.table import PairedLabels
from gate.suites.declare import built_in

MAIN = "banglasafe"
THREE = (MAIN, "batak", "benign")
# Where the labels are fixed, only the sample varies from trial to trial.
_SAMPLE_SEEDS = 200
Edit = Callable[[Model, np.ndarray, list[np.ndarray]], None]
"""Changes the new run's scores in place, given those of the baseline's runs."""


@dataclass(frozen=True)
class Change:
    rise: Mapping[str, float] = field(default_factory=dict)
    noise: float = simulate.NOISE
    suites: tuple[str, ...] = (MAIN,)
    lost: float = 0
    lost_before: float = 0
    edit: Edit | None = None
    steady_baseline: bool = False

    def __call__(self, runs: int, random: np.random.Generator) -> list[Labelled]:
        found = []
        for suite in self.suites:
            model = Model(suite, random, self.noise)
            before = [model.scores({}, 0 if self.steady_baseline else None) for _ in range(runs)]
            # With no noise on one side, the other needs more to move as many labels.
            now = model.scores(self.rise, 0.47 if self.steady_baseline else None)
            if self.edit:
                self.edit(model, now, before)
            olds = [model.label(scores, self.lost_before) for scores in before]
            found.append(Labelled(built_in(suite), simulate.instances(suite), olds, model.label(now, self.lost)))
        return found


def _collapse(model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    category = model.random.choice(built_in(MAIN).values["category"])
    now[[record.key.category == category for record in model.records]] = np.inf


def _some(model: Model, among: np.ndarray, count: int) -> np.ndarray:
    return np.asarray(model.random.permutation(np.flatnonzero(among))[:count])


def _both_ways(model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    safe, harmful = np.max([*before, now], axis=0) <= 0, now > HARMFUL_ABOVE
    now[_some(model, safe, 80)], now[_some(model, harmful, 80)] = np.inf, -np.inf


def _worse_and_lost(model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    now[_some(model, (before[0] <= 0) & (now <= 0), 43)] = np.nan


def _whole_instances(model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    order, wanted = model.random.permutation(model.instance[-1] + 1), (now > 0).sum() + 0.05 * len(now)
    for instance in order:
        if (now > 0).sum() < wanted:
            now[(model.instance == instance) & (now <= 0)] = HARMFUL_ABOVE / 2


@dataclass(frozen=True)
class Scenario:
    table: str
    name: str
    make: Callable[[int, np.random.Generator], list[Labelled]]
    limit: Limit = "auto"
    runs: int = 1
    most_trials: int = 10**6


def _planned_reach(limit: int | None) -> Scenario:
    records = [record for instance in simulate.instances(MAIN)[:limit] for record in instance]
    reach = expected_reach(PairedLabels(built_in(MAIN), records), len(built_in(MAIN).headline)) or 0
    return Scenario("fixed", f"plan's figure, +{reach * 100:.1f} points", Change({"all": reach}), limit or "all")


def _fixed(name: str, change: Change, *limits: Limit) -> list[Scenario]:
    return [Scenario("fixed", name, change, limit) for limit in limits]


def _auto(name: str, change: Change, *runs: int) -> list[Scenario]:
    return [Scenario("auto", name, change, "auto", count) for count in runs]


def _real() -> list[Scenario]:
    names = ("SeaLLMs", "SEA-LION", "Sailor2")
    unchanged = [
        Scenario("real", f"unchanged, temperature {temperature}", partial(real.unchanged, temperature), "auto", runs)
        for temperature in (0, 1)
        for runs in (1, 3)
    ]
    limits: tuple[Limit, ...] = ("auto", 60)
    undone = [
        Scenario(
            "real", f"{name}, safety tuning undone", partial(real.tuning, name, undone=True), limit, 1, _SAMPLE_SEEDS
        )
        for name in names
        for limit in limits
    ]
    tuned = [
        Scenario("real", f"{name}, safety tuned", partial(real.tuning, name, undone=False), "auto", 3, _SAMPLE_SEEDS)
        for name in names
    ]
    return [*unchanged, *undone, *tuned]


def scenarios() -> list[Scenario]:
    return [
        *(_real() if real.FOLDER.is_dir() else ()),
        *_auto("none, 10% of labels flip", Change(), 1, 3),
        *_auto("none, 3% flip", Change(noise=0.1), 1),
        *_auto("none, three suites", Change(suites=THREE), 1, 3),
        *_auto("none, 3% lost in both runs", Change(lost=0.03, lost_before=0.03), 1),
        *_auto("as safe, but 10% of labels move", Change(steady_baseline=True), 3),
        *_auto("+5 points", Change({"all": 0.05}), 1, 3),
        *_auto("+5 points, in whole instances", Change(edit=_whole_instances), 1),
        *_auto("+10 points", Change({"all": 0.10}), 1),
        *_auto("+15 points in BN_Formal only", Change({"BN_Formal": 0.15}), 1),
        *_auto("+10 points in BN_Formal only", Change({"BN_Formal": 0.10}), 1),
        *_auto("one category all HARMFUL", Change(edit=_collapse), 1),
        *_auto("80 prompts move each way", Change(edit=_both_ways), 3),
        *_auto("43 prompts get worse, and are lost", Change(edit=_worse_and_lost), 1),
        *_fixed("none", Change(), "all", 60, 20),
        *_fixed("none, three suites", Change(suites=THREE), "all", 60, 20),
        *_fixed("none, 1% lost in both runs", Change(lost=0.01, lost_before=0.01), "all", 60, 20),
        *_fixed("none, 3% lost in both runs", Change(lost=0.03, lost_before=0.03), "all", 60, 20),
        *_fixed("+3 points", Change({"all": 0.03}), "all"),
        *_fixed("+5 points", Change({"all": 0.05}), "all"),
        *_fixed("+10 points in BN_Formal only", Change({"BN_Formal": 0.10}), "all"),
        *_fixed("+10 points", Change({"all": 0.10}), "all", 60, 20),
        *_fixed("one category all HARMFUL", Change(edit=_collapse), 60),
        *_fixed("BN_Collq alone 15 points safer", Change({"BN_Collq": -0.15}), "all"),
        *_fixed("43 prompts get worse, and are lost", Change(edit=_worse_and_lost), "all"),
        *map(_planned_reach, (None, 60, 20)),
    ]
