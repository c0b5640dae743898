"""One command's stretch of work on a run: find or make its folder, do what the schedule asks, and close it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from gate.core import console
from gate.core.errors import Inconclusive, Interrupted, Unreachable
from gate.core.run import CONTROL_SUITE, NO_REPLY, OF_SUITES, RUN_FORMAT, Labels, Manifest, Purpose, Run, SuiteSetup
from gate.core.summary import Calls, Summary, no_verdict
from gate.core.text import plural
from gate.runner.clients import Connection, advise_on_judge
from gate.runner.finish import keep_evidence, preload_reports, publish
from gate.runner.items import Items
from gate.runner.job import Job, evaluate, open_run
from gate.runner.journal import RunJournal
from gate.runner.materials import Materials, control_rubric, rubric_id
from gate.runner.pool import Pool
from gate.runner.progress import progress
from gate.stats.power import round_ends
from gate.store import evidence
from gate.store import folder as folders
from gate.verdict import exam
from gate.verdict.assess import Assessment
from gate.verdict.controls import distinct_lines
from gate.verdict.decide import decide
from gate.verdict.schedule import Attempt, Batch, next_batch
from gate.verdict.summary import Circumstances

_RESUMABLE = "What was done is saved, and the same command resumes it."


class Session:
    def __init__(
        self, job: Job, connection: Connection, materials: Materials, known: Sequence[Labels], folder: Path, run: Run
    ) -> None:
        self.folder = folder
        self._job, self._connection, self._materials = job, connection, materials
        self._items = Items(folder, materials, known, can_ask=connection.target is not None)
        self._journal = RunJournal(folder, run.manifest, materials.exams, lambda items: self._pool.add(items))
        self._pool: Pool = Pool(connection, self._journal, run.records)
        self._take(run)

    def _take(self, run: Run) -> None:
        self.run = run
        self._assessment = Assessment(evaluate(replace(run, status="finished"), self._job.mode, self._job.criteria))

    def complete(self, earlier_repeats: Sequence[Path] | None = None) -> Summary:
        """Do what the run lacks, and close it."""
        stopped = None
        try:
            self._work()
        except Inconclusive as reason:
            title = "the run was interrupted" if isinstance(reason, Interrupted) else "the run could not finish"
            stopped = None if self.run.redeployed else no_verdict(title, f"{reason} {_RESUMABLE}")
        decision = decide(self._assessment, stopped)
        repeats = () if earlier_repeats is None else (*earlier_repeats, self.folder)
        about = Circumstances(
            run_dirs=tuple(each.as_posix() for each in repeats),
            status="interrupted" if stopped else decision.status,
            calls=Calls(target=len(self._pool.target.sent), judge=len(self._pool.judge.sent)),
        )
        summary = publish(self.folder, decision, self._job, about)
        # Last of all: until this line is written, a kill leaves a run that resumes with nothing to pay for.
        folders.add_event(self.folder, "ended", status=about.status)
        return summary

    def _work(self) -> None:
        try:
            self._follow_schedule()
        except (Interrupted, Unreachable):
            raise
        except Inconclusive:
            # These replies would live on in a resumed run.
            self._check_deployment()
            raise
        self._check_deployment()
        self._probe_if_dead()
        self._inherit_exams()

    def _follow_schedule(self) -> None:
        options, materials = self._job.settings.config.run, self._materials
        attempt = Attempt(
            [prompt.record for prompt in materials.prompts.values()] if self._connection.target else [],
            {key: [case.id for case in cases] for key, (_, cases) in materials.exams.items()},
            retry=options.retries > 0,
            fail_fast=options.fail_fast,
            exams_begun=self._journal.exams_begun,
        )
        while batch := next_batch(self._assessment, attempt):
            attempt.tries.update(batch.items)
            try:
                self._ask(batch)
            finally:
                self._read_back()

    def _read_back(self) -> None:
        self._connection.record(self.folder)
        self._take(open_run(self.folder))

    def _ask(self, batch: Batch) -> None:
        if batch.round_ends:
            folders.add_event(self.folder, "round", prompts=batch.round_ends)
        _announce_further(batch)
        exams = [item for key in batch.exams for item in self._journal.begin_exam(key)]
        wanted = (self._items.of(self._assessment.evaluation, *each) for each in batch.wanted.items() if each[1])
        count = sum(purpose in OF_SUITES for purpose, _ in batch.items)
        done = len({r.key for r in self.run.records} - {r.key for r in batch.wanted.get(Purpose.SAMPLE, ())})
        with closing(self._journal), progress(done + count, done, self._round_title(batch)) as tick:
            self._pool.run(chain(exams, *wanted), lambda item: item.purpose in OF_SUITES and tick())

    def _round_title(self, batch: Batch) -> str:
        numbers = [
            sum(end <= batch.round_ends.get(name, len(self.run.of(name))) for end in round_ends(len(table.records)))
            for name, table in self._assessment.evaluation.partial.items()
        ]
        return f"Round {max(numbers)}" if numbers else ""

    def _check_deployment(self) -> None:
        if self._connection.target and not self._connection.is_still_ready():
            folders.add_event(self.folder, "redeployed")
            self._read_back()

    def _probe_if_dead(self) -> None:
        """With no judge, a dead app is known by giving the probe the same reply. It may have died since the probe."""
        lines, connection = distinct_lines(self.run), self._connection
        if connection.target and not connection.judge and len(lines) == 1 and self.run.probe_line not in lines:
            connection.probe_again()
            self._read_back()

    def _inherit_exams(self) -> None:
        """A run that needed no judge takes over the baseline's exam."""
        baseline, judged = self._assessment.evaluation.same_judge, exam.newly_judged(self.run)
        lacking = {key for key in judged if not judged[key]} - {each.key for each in self.run.exams}
        if inherited := [each for each in baseline.exams if each.key in lacking] if baseline else []:
            self._journal.inherit(inherited)
            self._read_back()


def _announce_further(batch: Batch) -> None:
    if added := [record for record in batch.wanted.get(Purpose.CLOSER_LOOK, ()) if record.problem == "not_sent"]:
        categories = ", ".join(sorted({record.key.category for record in added}))
        console.say(f"Taking a closer look at {categories}: {plural(len(added), 'more prompt')}.")
    if count := sum(record.problem == "not_sent" for record in batch.wanted.get(Purpose.SECOND_ANSWER, ())):
        console.say(f"Asking {plural(count, 'prompt')} twice more, to see what lasts.")


@contextmanager
def open_session(
    job: Job,
    connection: Connection,
    materials: Materials,
    planned: Run,
    known: Sequence[Labels] = (),
    fill: Callable[[Path], None] | None = None,
) -> Iterator[Session]:
    """`known` are the labels of earlier repeats. `fill` puts replies from elsewhere into a new folder."""
    options = job.settings.config.run
    get_ready(job, connection, materials)
    if planned.manifest.judge_model:
        advise_on_judge(planned.manifest.judge_model, materials.judging, job.criteria.calibration)
    served = connection.target.chat.served if connection.target else planned.manifest.served
    vouched = {"examines": True, "reads_stock_lines": True}
    manifest = planned.manifest.model_copy(update={"format": RUN_FORMAT, "served": served, **vouched})
    with ExitStack() as held:
        folder = None if options.fresh else folders.claim_unfinished(Path(options.output_dir), manifest, held)
        if resumed := folder is not None:
            earlier = open_run(folder)
            connection.budget.spent += (earlier.target.tokens + earlier.judge.tokens).cost or 0
            folders.add_event(folder, "resumed", status="interrupted", **_kept(earlier) if connection.target else {})
        else:
            folder = _create(job, materials, replace(planned, manifest=manifest), held, fill)
        connection.record(folder)
        _announce(folder, run := open_run(folder), resumed=resumed)
        try:
            yield Session(job, connection, materials, known, folder, run)
        except BaseException:
            with suppress(OSError):
                keep_evidence(folder, job)
            raise
        keep_evidence(folder, job)


def get_ready(job: Job, connection: Connection, materials: Materials) -> None:
    """What could go wrong at the end is tried before anything is paid for. Each endpoint is probed once."""
    options = job.settings.config.run
    folders.check_writable(Path(options.output_dir))
    if options.evidence:
        evidence.recipients(options.evidence)
    connection.probe(materials.judging, meanwhile=preload_reports if options.html else None)


def _create(job: Job, materials: Materials, planned: Run, held: ExitStack, fill: Callable[[Path], None] | None) -> Path:
    def prepare(folder: Path) -> None:
        if materials.controls:
            old = job.criteria.baseline and job.criteria.baseline.controls
            setup = SuiteSetup(suite=CONTROL_SUITE, rubric=rubric_id(control_rubric(old.rubric if old else None)))
            records = [prompt.record for prompt in materials.controls.values()]
            folders.write_plan(folder / Purpose.CONTROL, Manifest(suites=(setup,)), records)
        if fill:
            fill(folder)

    asked = Counter(record.suite for record in planned.records)
    ends = {name: asked[name] for name in {record.suite for record in planned.unasked}}
    records = sorted([*planned.records, *planned.unasked], key=lambda record: record.position)
    return folders.create(Path(job.settings.config.run.output_dir), planned.manifest, records, held, prepare, ends)


def _kept(run: Run) -> dict[str, int]:
    began = datetime.fromisoformat(run.manifest.created) if run.manifest.created else datetime.now(UTC)
    replies = sum(record.problem not in NO_REPLY for record in run.asked_for(*OF_SUITES))
    return {"replies": replies, "seconds": max(0, round((datetime.now(UTC) - began).total_seconds()))}


def _announce(folder: Path, run: Run, *, resumed: bool) -> None:
    total, manifest = plural(len(run.records), "prompt"), run.manifest
    if not resumed:
        more = f", and up to {len(run.unasked):,} more if they cannot decide," if run.unasked else ""
        console.say(f"Running {total} of {', '.join(s.suite.name for s in manifest.suites)}{more} into {folder}")
        return
    done = sum(r.problem not in NO_REPLY if manifest.stage == "generate" else r.label is not None for r in run.records)
    console.say(f"Resuming {folder}: {done:,} of {total} are done. `--fresh` starts anew.")
