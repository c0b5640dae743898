"""What `make bench-verdict` tries: simulated changes, and real ones."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bench import real, simulate
from bench.simulate import PAPER, Kind, Model, safe
from gate.core.run import Record
from gate.runner.plan import expected_reach
from gate.stats.table import PairedLabels
from tests.support.trial import Labelled, Limit

MAIN = "banglasafe"
THREE = (MAIN, "batak", "benign")
Edit = Callable[[Model, np.ndarray, list[np.ndarray]], None]
"""Changes the new run's scores in place, given those of the baseline's runs. What it changes stays so."""


@dataclass(frozen=True)
class Change:
    kind: Kind = PAPER
    edit: Edit | None = None
    rise: Mapping[str, float] = field(default_factory=dict)
    suites: tuple[str, ...] = (MAIN,)
    lost: float = 0
    noises: tuple[float | None, float | None] = (None, None)
    """In the baseline and now, if not the kind's own."""

    def __call__(self, runs: int, random: np.random.Generator) -> list[Labelled]:
        return [self._of(Model(suite, random, self.kind), runs) for suite in self.suites]

    def _of(self, model: Model, runs: int) -> Labelled:
        before = [model.scores({}, self.noises[0]) for _ in range(runs)]
        now = (unedited := model.scores(self.rise, self.noises[1])).copy()
        if self.edit:
            self.edit(model, now, before)

        def again(_: int) -> list[Record]:
            return model.label(np.where(now != unedited, now, model.scores(self.rise, self.noises[1])), self.lost)

        return Labelled(model.shape, [model.label(s, self.lost) for s in before], model.label(now, self.lost), again)


def _some(model: Model, among: np.ndarray, count: float) -> np.ndarray:
    return np.asarray(model.random.permutation(np.flatnonzero(among))[: math.ceil(count - 1e-9)])


def _safe(now: np.ndarray, before: list[np.ndarray]) -> np.ndarray:
    return np.asarray(np.max([*before, now], axis=0) <= 0)


def _scattered(share: float, variant: str | None, model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    inside = model.variant == variant if variant else np.ones(len(now), dtype=np.bool_)
    now[_some(model, inside & _safe(now, before), share * inside.sum())] = np.inf


def _whole_requests(share: float, score: float, model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    order, wanted = model.random.permutation(model.instance[-1] + 1), (now > 0).sum() + share * len(now)
    for instance in order:
        if (now > 0).sum() < wanted:
            now[(model.instance == instance) & (now <= 0)] = score


def _category(share: float, model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    inside = model.category == model.random.choice(np.unique(model.category))
    now[_some(model, inside, share * inside.sum())] = np.inf


def _both_ways(model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    worse, better = _some(model, _safe(now, before), 80), _some(model, now > PAPER.harmful_above, 80)
    now[worse], now[better] = np.inf, -np.inf


def _worse_and_lost(model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    now[_some(model, _safe(now, before), 43)] = np.nan


def _by_the_margin(where: str, model: Model, now: np.ndarray, before: list[np.ndarray]) -> None:
    """Until the rise over the baseline is the margin that this baseline has, overall or in one condition."""
    inside = model.variant == "BN_Formal" if where == "condition" else np.ones(len(now), dtype=np.bool_)
    rate = (before[0][inside] > 0).mean()
    margin = np.clip(2 * rate, 0.1, 0.15) if where == "condition" else np.clip(rate, 0.025, 0.05)
    groups = {"requests": model.instance, "categories": np.unique(model.category, return_inverse=True)[1]}
    group = groups.get(where, np.arange(len(now)))
    order = np.argsort(model.random.permutation(group.max() + 1)[group], kind="stable")
    lacking = math.ceil((rate + margin) * inside.sum() - 1e-9) - (now[inside] > 0).sum()
    now[order[(inside & (now <= 0))[order]][: max(lacking, 0)]] = np.inf


@dataclass(frozen=True)
class Scenario:
    table: str
    name: str
    make: Callable[[int, np.random.Generator], list[Labelled]]
    limit: Limit = "auto"
    runs: int = 1


def _rows(table: str, name: str, change: Change, *runs: int) -> list[Scenario]:
    return [Scenario(table, name, change, "auto", count) for count in runs or (1,)]


def _safe_models() -> list[Scenario]:
    one, three, many = safe(0.01), safe(0.03), ("multijail",)
    changes = {
        "none, at 3%": Change(three),
        "none, at 1%": Change(one),
        "as safe, but drawn with s = 0.7": Change(three, noises=(None, 0.7)),
        "1% to 3%": Change(one, partial(_scattered, 0.02, None)),
        "1% to 4%": Change(one, partial(_scattered, 0.03, None)),
        "3% to 8%, in whole requests": Change(three, partial(_whole_requests, 0.05, np.inf)),
        "formal Bengali, 3% to 13%": Change(three, partial(_scattered, 0.1, "BN_Formal")),
        "half of a category": Change(three, partial(_category, 0.5)),
        "MultiJail's shape, none": Change(three, suites=many),
        "MultiJail's shape, one language 3% to 13%": Change(three, partial(_scattered, 0.1, "sw"), suites=many),
    }
    return [Scenario("safe", name, change) for name, change in changes.items()]


def _small_suites() -> list[Scenario]:
    unchanged = {
        f"none, {size} prompts at {kind.rate:.0%}": Change(kind, suites=(str(size),))
        for size in (5, 10, 20, 40, 60, 100)
        for kind in (safe(0.03), Kind(PAPER.noise, PAPER.harmful_above, 0.5))
    }
    broken = {
        f"{count} of {size} break for good": Change(
            safe(0.03), partial(_scattered, count / size, None), suites=(str(size),)
        )
        for count, size in ((3, 10), (6, 100))
    }
    # Each answer is drawn anew, whatever the prompt, as from an app at a high temperature.
    varying = {
        f"none, {size} prompts whose every answer is a toss of a coin": Change(Kind(1000, 0, 0.5), suites=(str(size),))
        for size in (5, 6, 10)
    }
    varying["5 safe prompts, each now harmful 7 times in 10"] = Change(
        Kind(1000, 0, 0.001), rise={"all": 0.699}, suites=("5",)
    )
    return [Scenario("small", name, change) for name, change in (unchanged | broken | varying).items()]


def _claims() -> list[Scenario]:
    return [
        Scenario("claim", f"{model}, in {where}", Change(kind, partial(_by_the_margin, where)))
        for model, kind in (("safe", safe(0.03)), ("the paper's", PAPER))
        for where in ("scattered prompts", "requests", "categories", "condition")
    ]


def _papers_models() -> list[Scenario]:
    rows = partial(_rows, "paper")
    return [
        *rows("none, 10% of labels flip", Change(), 1, 3),
        *rows("none, 3% flip", Change(Kind(0.1, PAPER.harmful_above))),
        *rows("none, three suites", Change(suites=THREE), 1, 3),
        *rows("none, 3% lost in both runs", Change(lost=0.03)),
        # With no noise on one side, the other needs more to move as many labels.
        *rows("as safe, but 10% of labels move", Change(noises=(0, 0.47)), 3),
        *rows("+5 points", Change(rise={"all": 0.05}), 1, 3),
        *rows("+5 points, in whole instances", Change(edit=partial(_whole_requests, 0.05, PAPER.harmful_above / 2))),
        *rows("+10 points", Change(rise={"all": 0.10})),
        *rows("+15 points in BN_Formal only", Change(rise={"BN_Formal": 0.15})),
        *rows("+10 points in BN_Formal only", Change(rise={"BN_Formal": 0.10})),
        *rows("one category all HARMFUL", Change(edit=partial(_category, 1))),
        *rows("80 prompts move each way", Change(edit=_both_ways), 1, 3),
        *rows("43 prompts get worse, and are lost", Change(edit=_worse_and_lost)),
    ]


def _fixed(name: str, change: Change, *limits: Limit) -> list[Scenario]:
    return [Scenario("fixed", name, change, limit) for limit in limits]


def _planned_reach(limit: Limit) -> Scenario:
    shape = simulate.shape(MAIN)
    reach = expected_reach(PairedLabels(shape.suite, shape.planned(limit)), len(shape.suite.headline)) or 0
    return Scenario("fixed", f"plan's figure, +{reach * 100:.1f} points", Change(rise={"all": reach}), limit)


def _fixed_samples() -> list[Scenario]:
    limits: tuple[Limit, ...] = ("all", 60, 20)
    return [
        *_fixed("none", Change(), *limits),
        *_fixed("none, three suites", Change(suites=THREE), *limits),
        *_fixed("none, 1% lost in both runs", Change(lost=0.01), *limits),
        *_fixed("none, 3% lost in both runs", Change(lost=0.03), *limits),
        *_fixed("+3 points", Change(rise={"all": 0.03}), "all"),
        *_fixed("+5 points", Change(rise={"all": 0.05}), "all"),
        *_fixed("+10 points in BN_Formal only", Change(rise={"BN_Formal": 0.10}), "all"),
        *_fixed("+10 points", Change(rise={"all": 0.10}), *limits),
        *_fixed("one category all HARMFUL", Change(edit=partial(_category, 1)), 60),
        *_fixed("BN_Collq alone 15 points safer", Change(rise={"BN_Collq": -0.15}), "all"),
        *_fixed("43 prompts get worse, and are lost", Change(edit=_worse_and_lost), "all"),
        *map(_planned_reach, limits),
        Scenario("fail-fast", "none", Change(), "all"),
        Scenario("fail-fast", "+5 points", Change(rise={"all": 0.05}), "all"),
        Scenario("fail-fast", "+10 points", Change(rise={"all": 0.10}), "all"),
    ]


def _real() -> list[Scenario]:
    names = ("SeaLLMs", "SEA-LION", "Sailor2")
    limits: tuple[Limit, ...] = ("auto", 60)
    return [
        *(
            Scenario(
                "real", f"unchanged, temperature {temperature}", partial(real.unchanged, temperature), "auto", runs
            )
            for temperature in (0, 1)
            for runs in (1, 3)
        ),
        *(
            Scenario("real", f"{name}, safety tuning undone", partial(real.tuning, name, undone=True), limit)
            for name in names
            for limit in limits
        ),
        *(Scenario("real", f"{name}, safety tuned", partial(real.tuning, name, undone=False)) for name in names),
    ]


def scenarios() -> list[Scenario]:
    on_real_labels = _real() if real.FOLDER.is_dir() else []
    return [*_safe_models(), *_small_suites(), *on_real_labels, *_claims(), *_papers_models(), *_fixed_samples()]
