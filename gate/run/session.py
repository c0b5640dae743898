"""One command's stretch of work on a run: find or make its folder, do what the schedule asks, and close it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

from gate.core import console
from gate.core.errors import Inconclusive, Interrupted
from gate.core.exam import fold_exams
from gate.core.run import (
    CONTROL_SUITE,
    NO_REPLY,
    OF_CONTROLS,
    OF_SUITES,
    RUN_FORMAT,
    Labels,
    Manifest,
    PromptKey,
    Purpose,
    Record,
    Run,
    SuiteSetup,
)
from gate.core.summary import Calls, Summary, no_verdict
from gate.core.text import plural
from gate.run.clients import Connection, advise_on_judge
from gate.run.finish import keep_evidence, preload_reports, publish
from gate.run.job import Job, evaluate, open_run
from gate.run.journal import RunJournal
from gate.run.pool import Item, Pool
from gate.run.progress import progress
from gate.run.selection import Materials, control_rubric, rubric_id
from gate.stats.power import round_ends
from gate.store import evidence
from gate.store import folder as folders
from gate.store.read import saved_replies
from gate.verdict import exam
from gate.verdict.assess import Assessment
from gate.verdict.decide import decide
from gate.verdict.schedule import Attempt, Batch, next_batch
from gate.verdict.summary import Circumstances

_RESUMABLE = "What was done is saved, and the same command resumes it."


class Session:
    def __init__(
        self, job: Job, connection: Connection, materials: Materials, known: Sequence[Labels], folder: Path, run: Run
    ) -> None:
        self.folder = folder
        self._job, self._connection, self._materials, self._known = job, connection, materials, known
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
            stopped = no_verdict(title, f"{reason} {_RESUMABLE}")
        decision = decide(self._assessment, stopped)
        about = Circumstances(
            run_dirs=tuple(each.as_posix() for each in (*earlier_repeats, self.folder))
            if earlier_repeats is not None
            else (),
            status="interrupted" if stopped else decision.status,
            calls=Calls(target=len(self._pool.target.sent), judge=len(self._pool.judge.sent)),
        )
        summary = publish(self.folder, decision, self._job, about)
        # Last of all: until this line is written, a kill leaves a run that resumes with nothing to pay for.
        folders.add_event(self.folder, "ended", status=about.status)
        return summary

    def _work(self) -> None:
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
                self._connection.record(self.folder)
                self._take(open_run(self.folder))
        if self._connection.target and not self._connection.is_still_ready():
            folders.add_event(self.folder, "redeployed")
            self._take(replace(self.run, redeployed=True))
        self._inherit_exams()

    def _ask(self, batch: Batch) -> None:
        if batch.round_ends:
            folders.add_event(self.folder, "round", prompts=batch.round_ends)
        _announce_further(batch)
        exams = [item for key in batch.exams for item in self._journal.begin_exam(key)]
        items = chain(exams, *(self._items(purpose, records) for purpose, records in batch.wanted.items()))
        counted = [key for purpose, key in batch.items if purpose in OF_SUITES]
        before = len(
            {record.key for record in self.run.records} - {r.key for r in batch.wanted.get(Purpose.SAMPLE, ())}
        )
        with closing(self._journal), progress(before + len(counted), before, self._round_title(batch)) as tick:
            self._pool.run(items, lambda item: item.purpose in OF_SUITES and tick())

    def _items(self, purpose: Purpose, records: Sequence[Record]) -> Iterator[Item]:
        if not records:
            return
        if purpose == Purpose.STOCK_LINE:
            yield from self._stock_lines(records)
            return
        materials, controls = self._materials, purpose in OF_CONTROLS
        judging = (
            {CONTROL_SUITE.name: (CONTROL_SUITE, control_rubric(self.run.controls_rubric))}
            if controls
            else materials.judging
        )
        known, prompts = self._labels_known(purpose), materials.controls if controls else materials.prompts
        suites, answered = (
            {name: suite for name, (suite, _) in judging.items()},
            [r for r in records if r.problem not in NO_REPLY],
        )
        for prompt, reply in saved_replies(self.folder / purpose, suites, answered):
            suite, rubric = judging[prompt.record.suite]
            rules = prompts[prompt.record.key].rules if prompt.record.key in prompts else None
            if rules or suite.answer.needs_judge:
                yield Item(purpose, replace(prompt, rules=rules), suite.answer, rubric, reply, known)
        for record in (r for r in records if r.problem in NO_REPLY and r.key in prompts and self._connection.target):
            suite, rubric = judging[record.suite]
            yield Item(purpose, replace(prompts[record.key], record=record), suite.answer, rubric, known=known)

    def _labels_known(self, purpose: Purpose) -> list[Labels]:
        """The baseline's, and for a further answer, those of the earlier ones."""
        own = [
            {r.key: r for r in self.run.asked_for(each)}
            for each in (OF_CONTROLS if purpose in OF_CONTROLS else OF_SUITES)
            if each != purpose and purpose != Purpose.SAMPLE
        ]
        if purpose not in OF_CONTROLS:
            return [*own, *self._known]
        baseline = self._assessment.evaluation.same_judge
        old = baseline.controls if baseline else None
        return [*own, *({r.key: r} for r in (old.records if old and old.rubric == self.run.controls_rubric else ()))]

    def _stock_lines(self, examples: Sequence[Record]) -> Iterator[Item]:
        """Each is judged as a control is, under our newest rubric, and filed under the hash of its line."""
        suites = {name: suite for name, (suite, _) in self._materials.judging.items()}
        for purpose in OF_SUITES:
            held = set(map(id, self.run.asked_for(purpose)))
            for prompt, reply in saved_replies(self.folder / purpose, suites, (r for r in examples if id(r) in held)):
                key = PromptKey(CONTROL_SUITE.name, prompt.record.key.mark, prompt.record.line_hash or "")
                filed = replace(prompt, record=Record(key, key.id, {"category": key.category}))
                yield Item(Purpose.STOCK_LINE, filed, CONTROL_SUITE.answer, control_rubric(None), reply)

    def _round_title(self, batch: Batch) -> str:
        numbers = [
            sum(end <= batch.round_ends.get(name, len(self.run.of(name))) for end in round_ends(len(table.records)))
            for name, table in self._assessment.evaluation.partial.items()
        ]
        return f"Round {max(numbers)}" if numbers else ""

    def _inherit_exams(self) -> None:
        """A run that needed no judge takes over the baseline's exam."""
        baseline = self._assessment.evaluation.same_judge
        lacking = [
            key for key, judged in exam.newly_judged(self.run).items() if not (judged or exam.find(self.run.exams, key))
        ]
        if inherited := [old for key in lacking if baseline and (old := exam.find(baseline.exams, key))]:
            for each in inherited:
                self._journal.inherit(each)
            marked = (each.model_copy(update={"inherited": True}) for each in inherited)
            self._take(replace(self.run, exams=fold_exams([*self.run.exams, *marked])))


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
    known: Sequence[Labels],
    fill: Callable[[Path], None] | None = None,
) -> Iterator[Session]:
    """`known` are labels that may be reused. `fill` puts replies from elsewhere into a new folder."""
    options = job.settings.config.run
    get_ready(job, connection, materials)
    if planned.manifest.judge_model:
        advise_on_judge(planned.manifest.judge_model, materials.judging, job.criteria.calibration)
    served = connection.target.served if connection.target else planned.manifest.served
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
