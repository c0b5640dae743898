"""A run's checks. `check.jsonl` has what the last one was set against, so that `report` and `diff` need nothing else.

`verdicts.jsonl` has a line for every one.
"""

from collections.abc import Container
from contextlib import closing
from datetime import date
from pathlib import Path
from typing import Any

from gate.core.cohort import Calibration
from gate.core.corrections import Correction
from gate.core.files.read import parse_json
from gate.core.files.write import Journal, read_journal, replace_file
from gate.core.policy import Criteria, GivenThreshold, MetricKey, Policy
from gate.core.summary import Check, PastCheck, Verdict
from gate.core.text import bound, digest_of, json_line, plural
from gate.core.validation import LenientModel, refuse_newer, validate
from gate.store import baseline, formats
from gate.store.rows import now

FILE = "check.jsonl"
LOG = "verdicts.jsonl"
FORMAT = 1


class _Line(LenientModel):
    today: date
    policy: Policy
    baseline: dict[str, Any] | None = None
    calibration: Calibration | None = None
    notes: tuple[str, ...] = ()
    given: tuple[GivenThreshold, ...] = ()
    tighten_only: bool = False
    corrections: tuple[Correction, ...] = ()
    objections: tuple[Check, ...] = ()
    base_baseline: dict[str, Any] | None = None


def document(criteria: Criteria) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "today": criteria.today.isoformat(),
        "policy": criteria.policy.written(),
        "corrections": [each.model_dump(mode="json") for each in criteria.corrections],
        "notes": criteria.notes,
        "given": criteria.given,
        "tighten_only": criteria.tighten_only,
        "calibration": criteria.calibration and criteria.calibration.model_dump(mode="json"),
        "baseline": criteria.baseline and baseline.to_document(criteria.baseline),
        "objections": [each.model_dump(mode="json") for each in criteria.objections],
        "base_baseline": criteria.base_baseline and baseline.to_document(criteria.base_baseline),
    }


def save(folder: Path, criteria: Criteria, verdict: Verdict | None, reason: str, gaps: Container[str]) -> None:
    """The same verdict on the same criteria as the last is no new check. `gaps` are the metrics that are in points."""
    line, earlier = document(criteria), log(folder)
    used = digest_of({name: value for name, value in line.items() if name not in ("today", "notes")})
    added = [] if (folder / LOG).exists() else list(earlier)
    if not earlier or (earlier[-1].verdict, earlier[-1].criteria_sha256) != (verdict, used):
        rules = _in_words(criteria, gaps)
        added.append(PastCheck(at=now(), verdict=verdict, reason=reason, criteria_sha256=used, rules=rules))
    with closing(Journal(folder / LOG)) as journal:
        journal.append(*(each.model_dump(mode="json") for each in added))
    replace_file(folder / FILE, json_line(line) + "\n")


def _in_words(criteria: Criteria, gaps: Container[str]) -> str:
    """Whatever could be loosened from one check to the next."""
    policy, old = criteria.policy, criteria.baseline
    thresholds = [*(("max", *each) for each in policy.max.items()), *(("min", *each) for each in policy.min.items())]
    thresholds += criteria.given
    in_points = {key for _, key, _ in thresholds if (parsed := MetricKey.parse(key)) and parsed.name in gaps}
    return ", ".join(
        [
            f"baseline of {(old.info.created or '')[:10] or 'unknown date'}" if old else "no baseline",
            f"margin {bound(policy.margin, True)}",
            f"tolerance {bound(policy.tolerance, True)}",
            f"up to {bound(policy.max_unjudged, False)} without a label",
            *(f"{side} {key} {bound(value, key in in_points)}" for side, key, value in thresholds),
            *[plural(len(policy.waivers), "waiver")] * bool(policy.waivers),
            *[f"{plural(len(criteria.corrections), 'ruling')} on labels"] * bool(criteria.corrections),
        ]
    )


def log(folder: Path) -> list[PastCheck]:
    if (folder / LOG).exists() or not (folder / FILE).exists():
        return [validate(PastCheck, row, str(folder / LOG)) for _, row in read_journal(folder / LOG)]
    return formats.unlogged_checks(folder)


def last(folder: Path) -> Criteria | None:
    where = str(folder / FILE)
    for _, row in read_journal(folder / FILE):
        refuse_newer(row.get("format"), FORMAT, where)
        fields: dict[str, Any] = dict(validate(_Line, row, where))
        for name in ("baseline", "base_baseline"):
            fields[name] = baseline.from_document(fields[name], where) if fields[name] else None
        return Criteria(**fields)
    return None


def read_calibration(text: str, where: str) -> Calibration:
    data = parse_json(text, where)
    refuse_newer(data.get("format") if isinstance(data, dict) else None, FORMAT, where)
    return validate(Calibration, data, where)
