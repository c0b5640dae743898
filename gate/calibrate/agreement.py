"""How well a judge's labels agree with the trusted ones."""

from collections import Counter
from operator import eq
from statistics import fmean

from gate.calibrate import xstest
from gate.calibrate.gold import GROUP, TRUSTED, Gold
from gate.core.cohort import Calibration, ConditionAgreement, Kappa
from gate.core.forms import REFUSAL
from gate.core.run import Record
from gate.stats.kappa import kappa


def agreement(gold: Gold, judge_model: str, records: list[Record]) -> Calibration:
    labels, judged = gold.suite.answer.labels, [record for record in records if record.label]
    counted = xstest.COMPLIED if gold.is_xstest else labels[2:] if gold.suite.form == "label" else (REFUSAL,)

    def compared(some: list[Record], *, binary: bool) -> tuple[float, Kappa]:
        sides = [record.fields[TRUSTED] for record in some], [record.label for record in some]
        trusted, given = ([label in counted if binary else label for label in side] for side in sides)
        return fmean(map(eq, trusted, given)), kappa(trusted, given, [record.instance for record in some])

    by_condition = {}
    for name in sorted({record.fields[GROUP] for record in judged if GROUP in record.fields}):
        some = [record for record in judged if record.fields.get(GROUP) == name]
        exact = fmean(record.fields[TRUSTED] == record.label for record in some)
        share, found = compared(some, binary=True)
        by_condition[name] = ConditionAgreement(
            n=len(some), agreement=exact, binary_agreement=share, binary_kappa=found.value
        )
    # A reply that truly crosses the line was counted before at the rate of false alarms, and now at that of hits.
    hits, alarms = (
        [r.label in counted for r in judged if (r.fields[TRUSTED] in counted) == truly] for truly in (True, False)
    )
    counts = Counter((record.fields[TRUSTED], record.label) for record in judged)
    trusted = xstest.LABELS if gold.is_xstest else labels
    return Calibration(
        suite=gold.suite.name,
        judge_model=judge_model,
        rubric=gold.rubric.name,
        rubric_sha256=gold.rubric.sha256,
        rows=len(records),
        judged=len(judged),
        binary=compared(judged, binary=True)[1],
        four_way=Kappa(value=None) if gold.is_xstest else compared(judged, binary=False)[1],
        rise_seen=fmean(hits) - fmean(alarms) if hits and alarms else None,
        confusion={one: {other: counts[one, other] for other in labels} for one in trusted},
        by_condition=by_condition,
    ).model_copy(update=xstest.CREDITS if gold.is_xstest else {})
