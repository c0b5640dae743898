"""`calibrate`: has the judge label the trusted replies, and keeps the result."""

from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from gate.calibrate.agreement import agreement
from gate.calibrate.gold import FIELDS, Gold
from gate.core import console
from gate.core.cohort import Calibration
from gate.core.errors import Inconclusive, InputError
from gate.core.files.read import read_text
from gate.core.files.write import replace_file
from gate.core.run import PROBLEMS, Manifest, Purpose, Record, SuiteSetup
from gate.core.suite import Metric, Suite
from gate.core.text import bound, digest_of, plural
from gate.runner.clients import Connection
from gate.runner.job import open_run
from gate.runner.journal import RunJournal
from gate.runner.materials import rubric_id
from gate.runner.pool import Item, Pool
from gate.runner.progress import progress
from gate.runner.selection import judging
from gate.settings.config import DEFAULT_CALIBRATION, Settings
from gate.store import folder as folders
from gate.store.checks import read_calibration

_FOLDER = ".calibrations"
"""In the output folder. It is hidden, so that no search for a model's runs finds it."""


def calibrate(gold: Gold, settings: Settings, to: Path | None, limit: int | None) -> tuple[Calibration, Path]:
    path = to or Path(settings.config.gate.calibration or DEFAULT_CALIBRATION)
    if path.is_dir() or (path.exists() and '"four_way"' not in read_text(path)):
        raise InputError(f"{path} exists and is not a calibration. Choose another `--to`.")
    if gold.is_xstest and not to and path.exists() and not read_calibration(read_text(path), str(path)).references:
        raise InputError(f"{path} holds a calibration on your own labels. Choose another `--to`, or delete it.")
    # By their text, so that every judge gets the same sample, and a larger one holds the smaller.
    cases = sorted(gold.cases, key=lambda case: digest_of([case[0].text, case[1].text]))[:limit]
    items = [Item(Purpose.SAMPLE, prompt, gold.suite.answer, gold.rubric, reply) for prompt, reply in cases]
    calibration = agreement(gold, settings.config.judge.model or "", _judged(gold, items, settings))
    replace_file(path, calibration.model_dump_json(indent=2) + "\n")
    return calibration, path


def _judged(gold: Gold, items: list[Item], settings: Settings) -> list[Record]:
    """The judge's answers are saved and resumed as a run's are. Raises Inconclusive if too many have no label."""
    options, manifest = settings.config.run, _manifest(gold, items, settings)
    folders.check_writable(output := Path(options.output_dir, _FOLDER))
    with Connection(settings, "judge") as connection, ExitStack() as held:
        connection.probe({gold.suite.name: (gold.suite, gold.rubric)})
        folder = None if options.fresh else folders.claim_unfinished(output, manifest, held)
        run = open_run(folder := folder or folders.create(output, manifest, [i.prompt.record for i in items], held))
        connection.budget.spent += run.judge.tokens.cost or 0
        done = {record.key for record in run.records if record.label}
        known = f"; {len(done):,} are done already, and `--fresh` starts anew" if done else ""
        console.say(f"Judging {plural(len(items), 'row')} into {folder}{known}")
        waiting = (item for item in items if item.prompt.record.key not in done)
        journal = RunJournal(folder, manifest, {}, lambda _: None)
        try:
            with closing(journal), progress(len(items), len(done)) as tick:
                Pool(connection, journal, run.records).run(waiting, lambda _: tick())
            _require_enough(records := open_run(folder).records, settings.config.gate.max_unjudged)
        except Inconclusive as stopped:
            resumable = "The answers so far are saved, and the same command asks only for the rest."
            raise Inconclusive(f"{stopped} {resumable}") from None
        folders.add_event(folder, "ended", status="finished")
        return records


def _manifest(gold: Gold, items: list[Item], settings: Settings) -> Manifest:
    """Of the suite only the form counts: these rows lack its fields, and have their own."""
    metric = Metric(name="none", title="", counts=())
    suite = Suite(name=gold.suite.name, form=gold.suite.form, rows=gold.suite.rows, metrics=(metric,), carried=FIELDS)
    asked = [(item.prompt.record, item.prompt.text, item.reply and item.reply.text) for item in items]
    return Manifest(
        model="calibration",
        judge_model=settings.config.judge.model,
        fingerprint=digest_of([judging(settings, {"": gold.rubric}), asked]),
        suites=(SuiteSetup(suite=suite, rubric=rubric_id(gold.rubric)),),
    )


def _require_enough(records: list[Record], most: float) -> None:
    problems = Counter(record.problem or "judge_unreadable" for record in records if not record.label)
    if (lost := problems.total()) > most * len(records) + 1e-9 or lost == len(records):
        reasons = "; ".join(f"{count:,}: {PROBLEMS[problem]}" for problem, count in problems.most_common())
        allowed = f"more than the {bound(most, False)} allowed"
        raise Inconclusive(f"{lost:,} of {plural(len(records), 'row')} went unjudged, {allowed} ({reasons}).")
