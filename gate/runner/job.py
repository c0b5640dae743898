"""Settings -> a job; and a run beside what that job sets it against."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from gate.core.cohort import Calibration
from gate.core.files.local import text_from
from gate.core.policy import Criteria, Mode
from gate.core.run import Baseline, Run
from gate.settings.config import DEFAULT_CALIBRATION, Settings
from gate.store import baseline as baseline_file
from gate.store import corrections
from gate.store.checks import read_calibration
from gate.store.read import RUN, read_run
from gate.suites.declare import BUILT_IN, built_in
from gate.suites.rubrics import identify
from gate.verdict.evaluation import Evaluation
from gate.verdict.policy import resolve
from gate.verdict.renamed import following


@dataclass(frozen=True)
class Job:
    mode: Mode
    settings: Settings
    criteria: Criteria


def open_run(folder: Path) -> Run:
    suites = {} if (folder / RUN).exists() else {name: built_in(name) for name in BUILT_IN}
    return read_run(folder, suites, identify)


def evaluate(run: Run, mode: Mode, criteria: Criteria) -> Evaluation:
    if criteria.baseline and criteria.corrections:
        criteria = replace(criteria, corrections=following(criteria.corrections, criteria.baseline, run))
    return Evaluation(run, mode, criteria, resolve(run, mode, criteria, BUILT_IN))


def read_baseline(settings: Settings, *, required: bool) -> Baseline | None:
    """With `required`, a named baseline must exist. Else it may be the one that this run is to become."""
    path, files = Path(settings.config.baseline_file), settings.rule_files
    wanted = files.exists(path) or (settings.config.gate.baseline and required)
    return baseline_file.loads(text_from(files, path), str(path)) if wanted else None


def make_job(mode: Mode, settings: Settings, baseline: Baseline | None = None, notes: tuple[str, ...] = ()) -> Job:
    corrections_file = Path(settings.config.corrections_file)
    criteria = Criteria(
        today=datetime.now(UTC).date(),
        policy=settings.config.gate,
        baseline=baseline,
        calibration=_calibration(settings),
        corrections=corrections.read(settings.rule_files, corrections_file, required=False),
        notes=notes,
        given=settings.given_thresholds,
        tighten_only=settings.tighten_only,
    )
    return Job(mode, settings, criteria)


def without_verdict(settings: Settings) -> Mode:
    """The mode of a command that only measures."""
    return "generate" if settings.config.run.stage == "generate" else "measure"


def _calibration(settings: Settings) -> Calibration | None:
    named = settings.config.gate.calibration
    path, files = Path(named or DEFAULT_CALIBRATION), settings.rule_files
    return read_calibration(text_from(files, path), str(path)) if named or files.exists(path) else None
