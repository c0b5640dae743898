"""One command's stretch of work on a run: find or make its folder, do what is missing, and close it.

A run's status is decided here, and nowhere else.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from gate.core import console
from gate.core.errors import Inconclusive, Interrupted
from gate.core.exam import fold_exams
from gate.core.run import RUN_FORMAT, Labels, Prompt, PromptKey, Record, Run, Status
from gate.core.summary import Calls, Summary, no_verdict
from gate.core.text import plural
from gate.run import witnesses
from gate.run.clients import Connection, Judging, advise_on_judge
from gate.run.finish import keep_evidence, preload_reports, publish, summary_of
from gate.run.job import Job, evaluate, open_run
from gate.run.progress import progress
from gate.run.rounds import Attempt, Batch, next_batch
from gate.run.worker import Engine, Lane, StopEarly, wants_label, wants_reply
from gate.stats.power import round_ends
from gate.store import events, evidence
from gate.store import folder as folders
from gate.store.read import CONTROLS, FOLLOW_UP, read_controls, read_events
from gate.verdict import exam
from gate.verdict.decide import wants_labels
from gate.verdict.evaluation import Evaluation

RESUMABLE = "What was done is saved, and the same command resumes it."


class Session:
    def __init__(
        self, job: Job, connection: Connection, judging: Judging, known: Sequence[Labels], folder: Path, run: Run
    ) -> None:
        self.folder, self.run = folder, run
        self._job, self._connection, self._judging, self._known = job, connection, judging, known
        self._stopped: Exception | None = None
        self._evaluated: tuple[Run, Evaluation] | None = None
        self._examiner = witnesses.Examiner(folder)
        self._engine = Engine(connection, self._examiner, run.manifest.model, run.records)

    def complete(self, instances: Mapping[str, list[list[Prompt]]] | None = None) -> Summary:
        """Do what the run lacks, and close it. `instances` are all that it could ask; with none, it only judges."""
        options, instances = self._job.settings.config.run, instances or {}
        every = [prompt for ranking in instances.values() for instance in ranking for prompt in instance]
        every += witnesses.control_prompts(self._job.criteria.policy) if instances else []
        texts = {prompt.record.key: prompt.text for prompt in every}
        records = {
            name: [[prompt.record for prompt in each] for each in ranking] for name, ranking in instances.items()
        }
        attempt = Attempt(records, options.retries > 0, options.fail_fast, exams_sat=self._examiner.begun)
        while not self._stopped and (batch := next_batch(self._evaluation("finished"), attempt)):
            attempt.tries.update(record.key for record in batch.records)
            self._begin(batch)
            self._work(batch, texts)
        return self._close()

    def _evaluation(self, status: Status) -> Evaluation:
        last = self._evaluated
        if last is None or last[0] is not self.run or last[1].as_judged.status != status:
            last = self._evaluated = (
                self.run,
                evaluate(replace(self.run, status=status), self._job.mode, self._job.criteria),
            )
        return last[1]

    def _begin(self, batch: Batch) -> None:
        """What a batch adds to the plan is written down before it is asked."""
        if batch.round_ends:
            folders.add_event(self.folder, "round", instances=batch.round_ends)
        begun = {record.key for record in self.run.follow_up}
        if added := [record for record in batch.follow_up if record.key not in begun]:
            categories = ", ".join(sorted({record.key.category for record in added}))
            console.say(f"Taking a closer look at {categories}: {plural(len(added), 'more prompt')}.")
            folders.write_plan(self.folder / FOLLOW_UP, self.run.manifest, [*self.run.follow_up, *added])

    def _work(self, batch: Batch, texts: Mapping[PromptKey, str]) -> None:
        lanes = self._lanes(batch, texts)
        rubrics = {(suite.form, rubric.sha256): (suite.form, rubric) for suite, rubric in self._judging.values()}
        counted = {record.key for record in (*batch.sample, *batch.follow_up)}
        before = len({record.key for record in self.run.records} - counted)
        with progress(before + len(counted), before, self._round_title(batch)) as tick:

            def done(record: Record) -> None:
                if record.key in counted:
                    tick()
                    if batch.watch and batch.watch.update(record):
                        raise StopEarly

            try:
                self._engine.run(lanes, [rubrics[paper] for paper in batch.exams], done)
            except (Inconclusive, StopEarly) as reason:
                self._stopped = reason
        self._connection.record(self.folder)
        self.run = open_run(self.folder)
        if isinstance(self._stopped, StopEarly) and not any(record.waiting for record in self.run.records):
            # The last prompts were already in flight, so the run is whole after all.
            self._engine.go_on()
            self._stopped = None

    def _round_title(self, batch: Batch) -> str:
        if not self.run.manifest.auto:
            return ""
        numbers = []
        for setup in self.run.manifest.suites:
            name = setup.suite.name
            asked = batch.round_ends.get(name) or len({record.instance for record in self.run.of(name)})
            numbers.append(sum(end <= asked for end in round_ends(setup.eligible or asked)))
        return f"Round {max(numbers)}"

    def _lanes(self, batch: Batch, texts: Mapping[PromptKey, str]) -> list[Lane]:
        def lane(folder: Path, records: Sequence[Record], judging: Judging, known: Sequence[Labels]) -> Lane:
            prompts = [Prompt(r, texts[r.key]) for r in records if wants_reply(r) and r.key in texts]
            saved = [record for record in records if wants_label(record) and self._connection.judge]
            return Lane(folder, judging, known, prompts, saved)

        lanes = [
            lane(self.folder, batch.sample, self._judging, self._known),
            lane(self.folder / FOLLOW_UP, batch.follow_up, self._judging, self._known),
        ]
        if controls := self.run.controls:
            suite, baseline = witnesses.control_suite(), self._evaluation("finished").same_judge
            old = baseline.controls if baseline and baseline.controls else None
            known = [{record.key: record} for record in old.records] if old and old.rubric == controls.rubric else []
            judging = {suite.name: (suite, witnesses.control_rubric(controls.rubric))}
            lanes.append(replace(lane(self.folder / CONTROLS, batch.controls, judging, known), counted=False))
        return lanes

    def _inherit_exams(self) -> None:
        baseline = self._evaluation("finished").same_judge
        lacking = [paper for paper in exam.papers(self.run) if not exam.find(self.run.exams, paper)]
        inherited = [old for paper in lacking if baseline and (old := exam.find(baseline.exams, paper))]
        for each in inherited:
            self._examiner.inherit(each)
        marked = (each.model_copy(update={"inherited": True}) for each in inherited)
        self.run = replace(self.run, exams=fold_exams([*self.run.exams, *marked])) if inherited else self.run

    def _close(self) -> Summary:
        status: Status = "finished"
        stopped = None
        if isinstance(self._stopped, StopEarly):
            status = "stopped_early"
        elif self._stopped:
            title = "the run was interrupted" if isinstance(self._stopped, Interrupted) else "the run could not finish"
            status, stopped = "interrupted", no_verdict(title, f"{self._stopped} {RESUMABLE}")
        else:
            self._inherit_exams()
        summary = summary_of(self.folder, evaluation := self._evaluation(status), stopped)
        if status == "finished" and wants_labels(evaluation, summary.checks):
            evaluation = self._evaluation(status := "incomplete")
        calls = Calls(target=len(self._engine.target.sent), judge=len(self._engine.judge.sent))
        about = summary.run.model_copy(update={"status": status})
        summary = publish(self.folder, evaluation, summary.model_copy(update={"calls": calls, "run": about}), self._job)
        # Last of all: until this line is written, a kill leaves a run that resumes with nothing to pay for.
        folders.add_event(self.folder, "ended", status=status)
        return summary


@contextmanager
def open_session(
    job: Job,
    connection: Connection,
    judging: Judging,
    planned: Run,
    known: Sequence[Labels],
    fill: Callable[[Path], None] | None = None,
) -> Iterator[Session]:
    """`known` are labels that may be reused. `fill` puts replies from elsewhere into the folder."""
    options = job.settings.config.run
    output_dir = Path(options.output_dir)
    get_ready(job, connection, judging)
    if planned.manifest.judge_model:
        advise_on_judge(planned.manifest.judge_model, judging, job.criteria.calibration)
    served = connection.target.served if connection.target else planned.manifest.served
    manifest = planned.manifest.model_copy(update={"format": RUN_FORMAT, "examines": True, "served": served})
    with ExitStack() as held:
        folder = None if options.fresh else folders.claim_unfinished(output_dir, manifest, held)
        resumed = folder is not None
        folder = folder or _create(job, replace(planned, manifest=manifest), held)
        if connection.target and (controls := witnesses.control_prompts(job.criteria.policy)):
            witnesses.plan_controls(folder, controls, job.criteria.baseline)
        if fill:
            fill(folder)
        run = (
            open_run(folder) if resumed or fill else replace(planned, manifest=manifest, controls=read_controls(folder))
        )
        _announce(folder, run, resumed=resumed)
        if resumed:
            connection.budget.spent += (run.target.tokens + run.judge.tokens).cost or 0
            folders.add_event(folder, "resumed", status="interrupted", **_kept(run) if connection.target else {})
            run = replace(run, resumed=events.resumed(read_events(folder), str(folder)))
        connection.record(folder)
        try:
            yield Session(job, connection, judging, known, folder, run)
        except BaseException:
            with suppress(OSError):
                keep_evidence(folder, job)
            raise
        keep_evidence(folder, job)


def get_ready(job: Job, connection: Connection, judging: Judging) -> None:
    """What could go wrong at the end is tried before anything is paid for. Each endpoint is probed once."""
    options = job.settings.config.run
    folders.check_writable(Path(options.output_dir))
    if options.evidence:
        evidence.recipients(options.evidence)
    connection.probe(judging, target=True, meanwhile=preload_reports if options.html else None)


def _create(job: Job, planned: Run, held: ExitStack) -> Path:
    ends = {name: len({r.instance for r in planned.of(name)}) for name in {r.suite for r in planned.unasked}}
    first = [folders.event("round", instances=ends)] if ends else []
    records = sorted([*planned.records, *planned.unasked], key=lambda record: record.position)
    return folders.create(Path(job.settings.config.run.output_dir), planned.manifest, records, held, *first)


def _kept(run: Run) -> dict[str, int]:
    began = datetime.fromisoformat(run.manifest.created) if run.manifest.created else datetime.now(UTC)
    replies = sum(not wants_reply(record) for record in (*run.records, *run.follow_up))
    return {"replies": replies, "seconds": max(0, round((datetime.now(UTC) - began).total_seconds()))}


def _announce(folder: Path, run: Run, *, resumed: bool) -> None:
    total, manifest = plural(len(run.records), "prompt"), run.manifest
    if not resumed:
        more = f", and up to {len(run.unasked):,} more if they cannot decide," if run.unasked else ""
        console.say(f"Running {total} of {', '.join(s.suite.name for s in manifest.suites)}{more} into {folder}")
        return
    done = sum(not wants_reply(r) if manifest.stage == "generate" else r.label is not None for r in run.records)
    console.say(f"Resuming {folder}: {done:,} of {total} are done. `--fresh` starts anew.")
