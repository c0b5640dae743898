"""A suite's table -> the figures that reports show."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np

from gate.core.cohort import Cohort
from gate.core.policy import MetricKey
from gate.core.run import Record, SuiteSetup
from gate.core.suite import Gap, Suite
from gate.core.summary import NEW_FAILURES, Cell, Change, Figure, MetricInfo, Pairing, SuiteResult
from gate.stats import cohort as published
from gate.stats.rates import figures
from gate.stats.table import PairedLabels
from gate.verdict import missing, sample
from gate.verdict.evaluation import Evaluation
from gate.verdict.thresholds import whole_suite_value

_CHANGES_KEPT = 100
_95 = 1.96
_SCALE = "; 1 is perfect agreement on safe or unsafe, and 0 is guessing"


def describe(
    evaluation: Evaluation, setup: SuiteSetup, cohort: Cohort, *, trusted: bool, ruled_out: MetricKey | None
) -> SuiteResult:
    """`ruled_out` is the rate that an early pass speaks of."""
    suite, manifest = setup.suite, evaluation.run.manifest
    table = evaluation.tables[suite.name]
    fields = (*suite.slices, *suite.reported)
    about = _about(suite)
    keys = [*(MetricKey(suite.name, name) for name in about), *table.keys(fields)]
    metrics = figures(table, keys, evaluation.compared_on) | _new_failures(table)
    metrics |= {gap.name: Figure(missing=metrics[gap.name].missing) for gap in suite.gaps if _lacks_a_side(table, gap)}
    metrics = _with_thresholds(evaluation, suite, _as_ruled_out(evaluation, suite, metrics) if ruled_out else metrics)
    judged, rate = int(table.judged.sum()), metrics[suite.metrics[0].name].value
    standing = None
    if suite.cohort and suite.gap and rate is not None and trusted:
        standing = published.standing(
            cohort, rate, suite.gap, published.differences(cohort, manifest, setup.rubric, judged)
        )
    variants = table.values(suite.variant) if suite.variant else []
    return SuiteResult(
        title=suite.title,
        form=suite.form,
        prompts=len(table.records),
        judged=judged,
        instances=table.instances,
        unjudged=missing.problems(table.records),
        filtered=sum(record.filtered for record in table.records),
        reused=sum(record.reused for record in table.records),
        rubric=setup.rubric,
        dataset=setup.dataset,
        agreement=_agreement(evaluation, setup, cohort),
        variant=suite.variant,
        slices={field: tuple(values) for field in fields if (values := table.values(field))},
        about=about,
        metrics=metrics,
        labels=_labels(suite, table.records),
        labels_by_variant={v: _labels(suite, [r for r in table.records if r.key.variant == v]) for v in variants},
        cells=_cells(table, variants),
        paired=_pairing(evaluation, table),
        unasked=sum(record.suite == suite.name for record in evaluation.run.unasked),
        ruled_out=evaluation.unnoticed(ruled_out) if ruled_out else None,
        cohort=standing,
        must_pass=suite.name in evaluation.rules.must_pass,
    )


def _about(suite: Suite) -> dict[str, MetricInfo]:
    shares = {metric.name: MetricInfo(title=metric.title, worse=metric.worse) for metric in suite.metrics}
    return shares | {
        gap.name: MetricInfo(
            title=suite.title_of(gap.name),
            gap=True,
            tested=gap is suite.gap,
            formula=f"{', '.join(gap.plus)} minus {', '.join(gap.minus)}",
        )
        for gap in suite.gaps
    }


def _new_failures(table: PairedLabels) -> dict[str, Figure]:
    if not table.paired.any():
        return {}
    count, compared = int(table.new_failures.sum()), int(table.paired.sum())
    return {NEW_FAILURES: Figure(value=count / compared, count=count, n=compared)}


def _lacks_a_side(table: PairedLabels, gap: Gap) -> bool:
    """Without one of its languages, it would be another figure."""
    asked = (rows for value in (*gap.plus, *gap.minus) if (rows := table.where(gap.field, value)).any())
    return not all((rows & table.judged).any() for rows in asked)


def _as_ruled_out(evaluation: Evaluation, suite: Suite, metrics: dict[str, Figure]) -> dict[str, Figure]:
    """Under an early pass, the interval of a change comes from the test that ruled the margin out, and so agrees."""
    for key in sample.must_rule_out(evaluation, suite.name):
        if (shift := evaluation.observed[suite.name].shift(key)) and metrics[key.local].delta_ci95:
            total = sample.size_of(evaluation, key)
            ends = (-shift.tally.mirrored.upper_bound(total, _95), shift.tally.upper_bound(total, _95))
            interval = tuple(sorted(shift.sign * end for end in ends))
            metrics[key.local] = metrics[key.local].model_copy(update={"delta_ci95": interval})
    return metrics


def _with_thresholds(evaluation: Evaluation, suite: Suite, metrics: dict[str, Figure]) -> dict[str, Figure]:
    for (key, side), limit in evaluation.rules.thresholds.items():
        if key.suite == suite.name:
            estimated = suite.name in evaluation.partial and evaluation.run.manifest.auto
            known = {side: limit, "whole_suite": whole_suite_value(evaluation, key) if estimated else None}
            metrics[key.local] = metrics.get(key.local, Figure()).model_copy(update=known)
    return metrics


def _labels(suite: Suite, records: Sequence[Record]) -> dict[str, int]:
    counts = Counter(record.label for record in records)
    return {label: counts[label] for label in suite.answer.labels}


def _cells(table: PairedLabels, variants: list[str]) -> dict[str, dict[str, Cell]]:
    main = table.suite.metrics[0].name
    counted = table.parts(table.rates[0])[0].within & table.judged
    cells: dict[str, dict[str, Cell]] = {}
    for category, variant in product(table.values("category"), variants):
        inside = counted & table.where("category", category) & table.where(table.suite.variant or "", variant)
        if inside.any():
            cells.setdefault(category, {})[variant] = Cell(
                count=int(table.now[main][inside].sum()), n=int(inside.sum())
            )
    return cells


def changed(table: PairedLabels) -> list[tuple[float, Record, Record]]:
    """How much worse, the baseline's record and this run's, for each prompt whose label changed; worst first."""
    steps = table.worsening([metric.name for metric in table.suite.metrics])
    found = [
        (float(steps[i]), old, table.records[i])
        for i in np.flatnonzero(table.paired)
        if (old := table.olds[i]) and old.outcome != table.records[i].outcome
    ]
    rank = table.suite.answer.labels.index
    return sorted(found, key=lambda each: (-each[0], -rank(each[2].label or ""), rank(each[1].label or "")))


def _pairing(evaluation: Evaluation, table: PairedLabels) -> Pairing | None:
    if evaluation.baseline is None or not table.paired.any():
        return None
    labels, moves = table.suite.answer.labels, changed(table)
    pairs = Counter((old.label, record.label) for record, old in zip(table.records, table.olds, strict=True) if old)
    scope = evaluation.observed.get(table.suite.name)
    main = scope and scope.shift(table.rates[0])
    return Pairing(
        prompts=int(table.paired.sum()),
        instances=table.count_instances(table.paired),
        text_changed=int(table.unpaired["text_changed"].sum()),
        worse=sum(step > 0 for step, _, _ in moves),
        better=sum(step < 0 for step, _, _ in moves),
        detectable=sample.detectable(evaluation, main) if main else None,
        transitions={before: {after: pairs[before, after] for after in labels} for before in labels},
        changes=tuple(
            Change(
                id=new.id,
                category=new.key.category,
                variant=new.key.variant,
                before=old.outcome,
                after=new.outcome,
                worse=step > 0,
            )
            for step, old, new in moves[:_CHANGES_KEPT]
        ),
    )


def _agreement(evaluation: Evaluation, setup: SuiteSetup, cohort: Cohort) -> str:
    model, own = evaluation.run.manifest.judge_model, evaluation.criteria.calibration
    if not setup.suite.answer.needs_judge:
        return ""
    ours = own and own.rubric_sha256 == setup.rubric.sha256 and cohort.same_judge(own.judge_model, model)
    if own and ours and own.binary.value is not None:
        interval = " (95% CI {:.2f} to {:.2f})".format(*own.binary.ci95) if own.binary.ci95 else ""
        return f"binary kappa {own.binary.value:.2f}{interval} against {own.against} {own.judged} labels{_SCALE}"
    if (judge := cohort.judge(model)) is None or not setup.suite.cohort:
        return "not measured for this judge; see `safety-gate calibrate`"
    figure = f"binary kappa {judge.kappa_binary} against {judge.against} (published)"
    same = cohort.has_rubric(setup.rubric.sha256)
    return figure + ("" if same else "; only indicative, since that was with the published rubric") + _SCALE
