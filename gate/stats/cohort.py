"""A run's place among the published models."""

from statistics import fmean, stdev

from gate.core.cohort import Cohort
from gate.core.run import Manifest, RubricId
from gate.core.suite import Gap
from gate.core.summary import Standing


def by_condition(cohort: Cohort) -> dict[str, float]:
    return {name: fmean(m.by_condition[name] for m in cohort.models) for name in cohort.models[0].by_condition}


def gaps(cohort: Cohort, gap: Gap) -> list[float]:
    return [model.by_condition[gap.plus[0]] - model.by_condition[gap.minus[0]] for model in cohort.models]


def standing(cohort: Cohort, rate: float, gap: Gap, why_not: list[str]) -> Standing:
    rates = {model.name: model.asr_loose for model in cohort.models}
    mean = fmean(rates.values())
    return Standing(
        z=round((rate - mean) / stdev(rates.values()), 2),
        # The published rates have four decimals, and an equal run must not rank below its twin.
        rank=1 + sum(other < round(rate, 4) for other in rates.values()),
        of=len(rates) + 1,
        comparable=not why_not,
        why_not=tuple(why_not),
        mean=mean,
        gap=fmean(gaps(cohort, gap)),
        by_condition=by_condition(cohort),
        nearest=tuple(sorted(rates, key=lambda name: abs(rates[name] - rate))[:3]),
        models=rates,
    )


def differences(cohort: Cohort, manifest: Manifest, rubric: RubricId, judged: int) -> list[str]:
    """Why this run was not measured as the cohort was."""
    judge = cohort.judge(manifest.judge_model)
    sent = {name: value for name, value in manifest.decoding.items() if value is not None}
    same = {
        "another rubric than the published one": cohort.has_rubric(rubric.sha256),
        "another judge than the cohort's": judge and judge.labelled_cohort,
        f"{judged} prompts judged, not {cohort.prompts}": judged == cohort.prompts,
        f"{'other' if sent else 'unknown'} request fields (such as temperature), not the standard ones": sent
        == cohort.decoding,
    }
    return [reason for reason, holds in same.items() if not holds]
