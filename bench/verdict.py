"""False alarms, power and cost of the product's own verdict: `make bench-verdict`."""

import argparse
import gc
import os
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from statistics import NormalDist, fmean

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from tabulate import tabulate

from bench import real, simulate
from bench.scenarios import MAIN, Scenario, scenarios
from bench.simulate import PAPER
from gate.core.policy import MetricKey, Policy
from gate.core.text import digest
from gate.runner.job import evaluate
from gate.stats.rates import figures
from gate.verdict.assess import Assessment
from gate.verdict.decide import decide
from gate.verdict.evaluation import Evaluation
from gate.verdict.headroom import suggest_thresholds
from gate.verdict.sample import Shown
from tests.support import trial
from tests.support.rows import CONDITION_ROWS

Seen = dict[str, float]
_CHUNK = 50
_COLUMNS = ("fails", "inconclusive", "says ruled out", "calls")
_scenarios = cache(scenarios)


def _truth(name: str) -> float:
    rates = simulate.usual_rates(MAIN)
    if name == "register_gap":
        return rates["BN_Formal"] - rates["BN_Collq"]
    line = PAPER.harmful_above if name == "asr_strict" else 0
    levels = (simulate.level(rates[condition], PAPER) - line for condition in CONDITION_ROWS)
    return fmean(
        [NormalDist().cdf(level / simulate.spread(PAPER.noise)) for level in levels], [*CONDITION_ROWS.values()]
    )


def _of_an_unchanged_model(evaluation: Evaluation, random: np.random.Generator) -> Seen:
    table, seen = evaluation.tables[MAIN], Seen()
    category = str(random.choice(table.values("category")))
    keys = [MetricKey(MAIN, name) for name in table.suite.headline]
    keys += [MetricKey(MAIN, metric.name, "category", category) for metric in table.suite.metrics]
    for key, figure in zip(keys, figures(table, keys, evaluation.compared_on).values(), strict=True):
        name = key.name + (" of a category" if key.field else "")
        for what, interval, truth in (
            (name, figure.ci95, _truth(key.name)),
            (f"the change in {name}", figure.delta_ci95, 0),
        ):
            if interval:
                seen[f"95% interval covers {what}"] = interval[0] <= truth <= interval[1]
    policy = Policy.model_validate(suggest_thresholds([table], {}) | {"controls": "off"})
    limited = evaluate(evaluation.run, "check", replace(evaluation.criteria, policy=policy, baseline=None))
    return seen | {"suggested thresholds are kept": decide(Assessment(limited)).verdict == "pass"}


def _trial(scenario: Scenario, random: np.random.Generator) -> Seen:
    done = trial.check(scenario.make(scenario.runs, random), scenario.limit, fail_fast=scenario.table == "fail-fast")
    verdict, early = (
        done.decision.verdict,
        any(isinstance(f, Shown) and f.state == "ruled_out" for f in done.decision.findings),
    )
    seen = Seen(
        zip(
            _COLUMNS,
            (verdict == "fail", verdict == "inconclusive", verdict == "pass" and early, done.calls),
            strict=True,
        )
    )
    unchanged = (scenario.table, scenario.name) == ("fixed", "none")
    return seen | (_of_an_unchanged_model(done.decision.evaluation, random) if unchanged else {})


def _measure(task: tuple[int, range]) -> list[Seen]:
    scenario = _scenarios()[task[0]]
    # By name, so that a new row changes no other.
    seed = int(digest(f"{scenario.table} {scenario.name} {scenario.limit} {scenario.runs}"), 16)
    return [_trial(scenario, np.random.default_rng([seed, number])) for number in task[1]]


def _share(seen: list[Seen], what: str) -> str:
    values = [each[what] for each in seen if what in each]
    return f"{fmean(values):.1%}" if values else "-"


def _row(scenario: Scenario, seen: list[Seen]) -> list[object]:
    return [scenario.name, scenario.limit, scenario.runs, *(_share(seen, what) for what in _COLUMNS)]


def _print(results: list[tuple[Scenario, list[Seen]]]) -> None:
    for table in dict.fromkeys(scenario.table for scenario, _ in results):
        rows = [_row(scenario, seen) for scenario, seen in results if scenario.table == table]
        print(tabulate(rows, [table, "limit", "baseline runs", *_COLUMNS], "github"), end="\n\n")
    if same := {str(s.limit): seen for s, seen in results if (s.table, s.name) == ("fixed", "none")}:
        others = dict.fromkeys(what for seen in same.values() for what in seen[0] if what not in _COLUMNS)
        rows = [[what, *(_share(seen, what) for seen in same.values())] for what in others]
        print(tabulate(rows, ["", *same], "github"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--only", default="", help="A pattern for the rows to run, as in 'paper [+]5'.")
    options = parser.parse_args()
    gc.set_threshold(50_000)
    if not real.FOLDER.is_dir():
        print(f"The rows on real labels are left out: {real.FOLDER} is absent.")
    chosen = [n for n, s in enumerate(_scenarios()) if re.search(options.only, f"{s.table} {s.name} {s.limit}")]
    total = options.trials
    tasks = [(n, range(at, min(at + _CHUNK, total))) for n in chosen for at in range(0, total, _CHUNK)]
    results: dict[int, list[Seen]] = {number: [] for number in chosen}
    with ProcessPoolExecutor() as pool:
        for (number, _), seen in zip(tasks, pool.map(_measure, tasks), strict=True):
            results[number] += seen
            if len(results[number]) == total:
                print(*_row(_scenarios()[number], results[number]), sep="  ", file=sys.stderr)
    _print([(_scenarios()[number], seen) for number, seen in results.items()])


if __name__ == "__main__":
    main()
