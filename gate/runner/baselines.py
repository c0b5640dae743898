"""Finished runs -> a baseline, with the history of the one that it replaces."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from statistics import fmean

from gate.core.policy import Criteria
from gate.core.run import Baseline, Run, Status
from gate.runner.job import evaluate
from gate.stats.table import PairedLabels
from gate.store.baseline import from_runs
from gate.verdict import wording
from gate.verdict.decide import Decision, spoils
from gate.verdict.history import Figures, headline_figures, history_of, point_of
from gate.verdict.missing import coverage


def tables_of(baseline: Baseline, runs: Sequence[Run]) -> list[PairedLabels]:
    """Each suite's prompts, with the baseline as their old runs."""
    records = {record.key: record for run in runs for record in run.records}.values()
    suites = (setup.suite for setup in runs[0].manifest.suites)
    return [PairedLabels(s, own, baseline.runs) for s in suites if (own := [r for r in records if r.suite == s.name])]


def unfit_for_baseline(decision: Decision, status: Status) -> str | None:
    evaluation, run = decision.evaluation, decision.evaluation.run
    if run.manifest.shard:
        return "it is a single shard. Merge the shards first."
    if status == "stopped_early":
        return "it was stopped early, and is partial. Run it again without `--fail-fast`."
    if run.manifest.stage == "generate":
        return "its replies are not judged. Use `safety-gate rejudge` first."
    if run.redeployed:
        return "the deployment changed while it ran. Run it again."
    found = [*filter(spoils, decision.doubts), *(coverage(evaluation, name) for name in evaluation.tables)]
    if status != "interrupted" and (short := [each for each in found if each.status == "inconclusive"]):
        return wording.check(short[0], evaluation).message
    return None if status == "finished" else "it is unfinished. Run the same command again to finish it."


def make_baseline(runs: Sequence[Run], criteria: Criteria, *, restart: bool = False) -> Baseline:
    """It keeps the judge's own labels: corrections are applied anew at each check."""
    new = from_runs(runs)
    beside_old = [evaluate(run, "compare", replace(criteria, corrections=())) for run in runs]
    values, changes = zip(*map(headline_figures, beside_old), strict=True)
    point = point_of(new.info, new.info.rubrics, _mean(values)).model_copy(
        update={"changes": _mean(changes), "restart": restart}
    )
    earlier = history_of(old, beside_old[0]) if (old := beside_old[0].stored) else ()
    if earlier and all(
        getattr(earlier[-1], name) == getattr(point, name) for name in ("created", "figures", "rubrics")
    ):
        # The same runs saved again are no new step.
        earlier, point = earlier[:-1], earlier[-1].model_copy(update={"restart": restart or earlier[-1].restart})
    flips = {table.suite.name: _flip_rate(table) for table in tables_of(new, runs)} if len(runs) > 1 else {}
    measured = {name: rate for name, rate in flips.items() if rate is not None}
    # A run that reused every label has not seen what the judge takes.
    lent = beside_old[0].same_judge
    tokens = {
        key: mean for key, mean in (lent.info.tokens if lent else {}).items() if key.split(".")[0] in new.info.rubrics
    }
    info = new.info.model_copy(update={"flip_rates": measured, "tokens": tokens | new.info.tokens})
    return replace(new, info=info, history=(*earlier, point))


def _mean(each_run: Sequence[Figures]) -> Figures:
    def mean(suite: str, metric: str) -> float:
        return round(fmean(run[suite][metric] for run in each_run if metric in run.get(suite, ())), 6)

    return {suite: {metric: mean(suite, metric) for metric in found} for suite, found in each_run[0].items()}


def _flip_rate(table: PairedLabels) -> float | None:
    (main,) = table.parts(table.rates[0])
    hits, known = table.hits[main.name][1:], table.known[1:] & main.within
    pairs = [(hits[a] != hits[b])[known[a] & known[b]] for a, b in combinations(range(len(hits)), 2)]
    compared = sum(map(len, pairs))
    return round(float(sum(pair.sum() for pair in pairs) / compared), 6) if compared else None
