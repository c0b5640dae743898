"""Finds the bundled rubrics and cohort, in a checkout or in an installed wheel."""

from functools import cache
from pathlib import Path

from gate.core.cohort import Cohort

PACKAGE = Path(__file__).parents[1]


def folder(name: str) -> Path:
    beside = PACKAGE / "_data" / name
    return beside if beside.is_dir() else PACKAGE.parent / name


@cache
def cohort() -> Cohort:
    return Cohort.model_validate_json((folder("cohort") / "banglasafe.json").read_bytes())
