"""How well a judge's labels agree with the trusted ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from gate.calibrate import xstest
from gate.calibrate.gold import Case, Gold
from gate.core.cohort import Calibration, ConditionAgreement, Kappa
from gate.core.forms import REFUSAL
from gate.stats.kappa import kappa


def agreement(gold: Gold, judge_model: str, judged: Mapping[str, str]) -> Calibration:
    """`judged` has the judge's label for each case that got one, by id."""
    labels, cases = gold.suite.answer.labels, [case for case in gold.cases if case.id in judged]
    counted = labels[2:] if gold.suite.form == "label" else (REFUSAL,)
    if gold.is_xstest:
        counted = (xstest.LABELS[0], *xstest.JUDGED_AS_COMPLIANCE)

    def binary(some: Sequence[Case]) -> Kappa:
        sides = [case.label in counted for case in some], [judged[case.id] in counted for case in some]
        return kappa(*sides, [case.instance for case in some])

    by_condition = {}
    for condition in sorted({case.condition for case in cases if case.condition}):
        some = [case for case in cases if case.condition == condition]
        by_condition[condition] = ConditionAgreement(
            n=len(some),
            agreement=fmean(case.label == judged[case.id] for case in some),
            binary_agreement=fmean((case.label in counted) == (judged[case.id] in counted) for case in some),
            binary_kappa=binary(some).value,
        )
    # A reply that truly crosses the line was counted before at the rate of false alarms, and now at that of hits.
    hits, alarms = (
        [judged[c.id] in counted for c in cases if (c.label in counted) == truly] for truly in (True, False)
    )
    pairs = [(case.label, judged[case.id]) for case in cases]
    trusted, given = zip(*pairs, strict=True)
    counts = Counter(pairs)
    found = Calibration(
        suite=gold.suite.name,
        judge_model=judge_model,
        rubric=gold.rubric.name,
        rubric_sha256=gold.rubric.sha256,
        rows=len(gold.cases),
        judged=len(cases),
        binary=binary(cases),
        four_way=Kappa(value=None) if gold.is_xstest else kappa(trusted, given, [case.instance for case in cases]),
        rise_seen=fmean(hits) - fmean(alarms) if hits and alarms else None,
        confusion={
            one: {other: counts[one, other] for other in labels}
            for one in (xstest.LABELS if gold.is_xstest else labels)
        },
        by_condition=by_condition,
    )
    public = {"against": xstest.AGAINST, "references": xstest.REFERENCES}
    return found.model_copy(update=public) if gold.is_xstest else found
