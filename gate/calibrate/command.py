"""`calibrate`: finds the trusted labels, has the judge give its own, and keeps the result."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gate.calibrate import gold, xstest
from gate.calibrate.agreement import agreement
from gate.calibrate.answers import judge_labels
from gate.calibrate.gold import Gold, Naming
from gate.core.cohort import Calibration
from gate.core.errors import InputError
from gate.core.files.read import read_bytes, read_text
from gate.core.files.write import replace_file
from gate.core.text import digest_of
from gate.settings.config import DEFAULT_CALIBRATION, Settings
from gate.store import evidence
from gate.store.checks import read_calibration
from gate.store.evidence import Source


def trusted(places: Sequence[str], source: Source, naming: Naming, suites: Sequence[str], settings: Settings) -> Gold:
    """`source` is the first of the `places`, in case it is a run. `suites` are those that a flag named."""
    if list(places) == [xstest.NAME]:
        return gold.from_files(xstest.download(settings), naming, settings)
    files = [file for place in map(Path, places) for file in xstest.files_in(place) or [place]]
    if len(files) == 1 and (files[0].is_dir() or evidence.sealed(files[0]) or source.keep):
        return gold.from_run(source, settings, suites)
    return gold.from_files({str(file): read_bytes(file) for file in files}, naming, settings)


def calibrate(labelled: Gold, settings: Settings, to: Path | None, limit: int | None) -> tuple[Calibration, Path]:
    path = to or Path(settings.config.gate.calibration or DEFAULT_CALIBRATION)
    if path.is_dir() or (path.exists() and '"four_way"' not in read_text(path)):
        raise InputError(f"{path} exists and is not a calibration. Choose another `--to`.")
    if labelled.is_xstest and not to and path.exists() and not read_calibration(read_text(path), str(path)).references:
        raise InputError(f"{path} holds a calibration on your own labels. Choose another `--to`, or delete it.")
    if limit:
        # By their text, so that every judge gets the same sample, and a larger one holds the smaller.
        ordered = sorted(labelled.cases, key=lambda case: digest_of([case.prompt, case.reply]))
        labelled = replace(labelled, cases=ordered[:limit])
    calibration = agreement(labelled, settings.config.judge.model or "", judge_labels(labelled, settings))
    replace_file(path, calibration.model_dump_json(indent=2) + "\n")
    return calibration, path
