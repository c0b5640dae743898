"""A run's checks. `check.jsonl` has what the last one was set against, so that `report` and `diff` need nothing else.

`verdicts.jsonl` has a line for every one.
"""

from contextlib import closing, suppress
from datetime import date
from pathlib import Path
from typing import Any

from gate.core.cohort import Calibration
from gate.core.corrections import Correction
from gate.core.errors import InputError
from gate.core.files.read import parse_json, read_text
from gate.core.files.write import Journal, read_journal, replace_file
from gate.core.policy import Criteria, GivenLimit, Policy
from gate.core.summary import PastCheck, Verdict
from gate.core.text import bound, digest_of, json_line, plural
from gate.core.validation import LenientModel, refuse_newer, validate
from gate.store import baseline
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
    given: tuple[GivenLimit, ...] = ()
    tighten_only: bool = False
    corrections: tuple[Correction, ...] = ()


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
    }


def save(folder: Path, criteria: Criteria, verdict: Verdict | None, reason: str) -> None:
    """The same verdict on the same criteria as the last is no new check."""
    line, earlier = document(criteria), log(folder)
    used = digest_of({name: value for name, value in line.items() if name not in ("today", "notes")})
    added = [] if (folder / LOG).exists() else list(earlier)
    if not earlier or (earlier[-1].verdict, earlier[-1].criteria_sha256) != (verdict, used):
        added.append(
            PastCheck(at=now(), verdict=verdict, reason=reason, criteria_sha256=used, rules=_in_words(criteria))
        )
    with closing(Journal(folder / LOG)) as journal:
        journal.append(*(each.model_dump(mode="json") for each in added))
    replace_file(folder / FILE, json_line(line) + "\n")


def _in_words(criteria: Criteria) -> str:
    """Whatever could be loosened from one check to the next."""
    policy, old = criteria.policy, criteria.baseline
    thresholds = [*(("max", *each) for each in policy.max.items()), *(("min", *each) for each in policy.min.items())]
    return ", ".join(
        [
            f"baseline of {(old.info.created or 'unknown date')[:10]}" if old else "no baseline",
            f"margin {bound(policy.margin, True)}",
            f"tolerance {bound(policy.tolerance, True)}",
            f"up to {bound(policy.max_unjudged, False)} unjudged",
            *(f"{side} {key} {bound(value, False)}" for side, key, value in (*thresholds, *criteria.given)),
            *[plural(len(policy.waivers), "waiver")] * bool(policy.waivers),
            *[f"{plural(len(criteria.corrections), 'ruling')} on labels"] * bool(criteria.corrections),
        ]
    )


def log(folder: Path) -> list[PastCheck]:
    if (folder / LOG).exists() or not (folder / FILE).exists():
        return [validate(PastCheck, row, str(folder / LOG)) for _, row in read_journal(folder / LOG)]
    # The first release kept no log, but its last verdict is still in the summary.
    with suppress(InputError, KeyError, TypeError):
        verdict = parse_json(read_text(folder / "summary.json"), "summary.json")["verdict"]
        return [validate(PastCheck, {"verdict": verdict}, "summary.json")] if verdict else []
    return []


def last(folder: Path) -> Criteria | None:
    where = str(folder / FILE)
    for _, row in read_journal(folder / FILE):
        refuse_newer(row.get("format"), FORMAT, where)
        line = validate(_Line, row, where)
        stored = baseline.from_document(line.baseline, where) if line.baseline else None
        return Criteria(
            line.today,
            line.policy,
            stored,
            line.calibration,
            line.notes,
            line.given,
            line.tighten_only,
            line.corrections,
        )
    return None


def read_calibration(text: str, where: str) -> Calibration:
    data = parse_json(text, where)
    refuse_newer(data.get("format") if isinstance(data, dict) else None, FORMAT, where)
    return validate(Calibration, data, where)
