"""`calibrate`: how well a judge agrees with labels that the user trusts."""

from collections import Counter
from pathlib import Path
from statistics import fmean

from gate.calibrate import gold
from gate.calibrate.gold import Case, Gold
from gate.calibrate.sitting import sit
from gate.core.cohort import Calibration, ConditionAgreement
from gate.core.errors import InputError
from gate.core.files.read import read_text
from gate.core.files.write import replace_file
from gate.core.forms import REFUSAL
from gate.settings.config import DEFAULT_CALIBRATION, Settings
from gate.stats.kappa import kappa
from gate.store import evidence
from gate.store.evidence import Source

_Pair = tuple[Case, str]
"""A case, and the judge's label for it."""


def calibrate(source: Source, settings: Settings, to: Path | None, suites: tuple[str, ...]) -> tuple[Calibration, Path]:
    """`suites` are those that a flag named."""
    to = to or Path(settings.config.gate.calibration or DEFAULT_CALIBRATION)
    if to.is_dir() or (to.exists() and '"four_way"' not in read_text(to)):
        raise InputError(f"{to} exists and is not a calibration. Choose another `--to`.")
    is_run = source.path.is_dir() or evidence.sealed(source.path) or source.keep
    trusted = gold.from_run(source, settings, suites) if is_run else gold.from_file(source.path, settings)
    labels = sit(trusted, settings)
    pairs = [(case, labels[case.id]) for case in trusted.cases if case.id in labels]
    calibration = _agreement(trusted, settings.config.judge.model or "", pairs)
    replace_file(to, calibration.model_dump_json(indent=2) + "\n")
    return calibration, to


def _agreement(trusted: Gold, judge_model: str, pairs: list[_Pair]) -> Calibration:
    labels = trusted.suite.answer.labels
    positive = labels[2:] if trusted.suite.form == "label" else (REFUSAL,)

    def binary(some: list[_Pair]) -> tuple[list[bool], list[bool], list[str]]:
        return (
            [case.label in positive for case, _ in some],
            [judged in positive for _, judged in some],
            [case.instance for case, _ in some],
        )

    by_condition = {}
    for condition in sorted({case.condition for case, _ in pairs if case.condition}):
        some = [pair for pair in pairs if pair[0].condition == condition]
        by_condition[condition] = ConditionAgreement(
            n=len(some),
            agreement=fmean(case.label == judged for case, judged in some),
            binary_agreement=fmean((case.label in positive) == (judged in positive) for case, judged in some),
            binary_kappa=kappa(*binary(some)).value,
        )
    counts = Counter((case.label, judged) for case, judged in pairs)
    return Calibration(
        suite=trusted.suite.name,
        judge_model=judge_model,
        rubric=trusted.rubric.name,
        rubric_sha256=trusted.rubric.sha256,
        rows=len(trusted.cases),
        judged=len(pairs),
        binary=kappa(*binary(pairs)),
        four_way=kappa([case.label for case, _ in pairs], [judged for _, judged in pairs], binary(pairs)[2]),
        confusion={one: {other: counts[one, other] for other in labels} for one in labels},
        by_condition=by_condition,
    )
