"""`rejudge`: saved replies, judged into a new run with no call to the target."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from gate.core import console
from gate.core.errors import InputError
from gate.core.files.write import read_journal
from gate.core.run import CONTROL_SUITE, ERROR_LINE, NO_REPLY, OF_CONTROLS, OF_SUITES, Purpose, Run, SuiteSetup
from gate.core.suite import Rubric, Suite
from gate.core.summary import Summary
from gate.core.text import digest_of
from gate.runner.clients import Connection
from gate.runner.job import make_job, open_run, read_baseline
from gate.runner.materials import Materials, materials_for, rubric_id
from gate.runner.replies import PlainReplies
from gate.runner.selection import choose_rubrics, judging
from gate.runner.session import open_session
from gate.settings.config import Settings
from gate.store import evidence
from gate.store import folder as folders
from gate.store.evidence import StoredRun
from gate.store.read import LABELS, RESPONSES, RUN, saved_replies
from gate.version import __version__


def rejudge(source: StoredRun, settings: Settings) -> Summary:
    with _replies(source, settings) as (folder, run, plain):
        if not evidence.holds_text(folder) or all(record.problem in NO_REPLY for record in run.records):
            raise InputError(f"{source.path} has no replies, so there is nothing to judge.")
        if run.status in ("interrupted", "stopped_early") and any(r.problem == "not_sent" for r in run.records):
            raise InputError(f"{source.path} is partial: some prompts were never sent. Finish that run first.")
        if run.redeployed:
            raise InputError(f"The deployment changed while {source.path} ran, so its replies are not of one version.")
        if evidence.sealed(source.path, source.identity):
            console.say(f"Note: the new run in {settings.config.run.output_dir} holds the replies unencrypted.")
        return _judge(folder, run, plain, settings)


@contextmanager
def _replies(source: StoredRun, settings: Settings) -> Iterator[tuple[Path, Run, PlainReplies | None]]:
    """The folder that holds them and their run; and where they were made elsewhere, their file."""
    file = source.path
    of_a_run = file.name == RESPONSES and file.with_name(RUN).exists()
    if of_a_run or source.keep or not file.is_file() or evidence.sealed(file):
        place = file.parent if file.name == RESPONSES else file
        with evidence.opened(place, source.identity, source.keep) as folder:
            file = folder / RESPONSES
            if (folder / RUN).exists() or not file.exists() or evidence.sealed(place, source.identity):
                yield folder, open_run(folder), None
                return
    plain = PlainReplies(file, settings)
    with plain.staged() as (folder, run):
        yield folder, run, plain


def _judge(replies: Path, run: Run, plain: PlainReplies | None, settings: Settings) -> Summary:
    baseline = read_baseline(settings, required=False)
    source, job = run.manifest, make_job("measure", settings, baseline)
    suites = [(s.suite, plain.folders[s.suite.name]) if plain else as_judged(s) for s in source.suites]
    with Connection(settings) as connection:
        if any(suite.answer.needs_judge for suite, _ in suites):
            connection.connect("judge")
        chosen = choose_rubrics(settings, suites, baseline)
        prompts = [prompt for prompt, _ in saved_replies(replies, {s.name: s for s, _ in suites}, run.records)]
        materials = materials_for(settings, suites, chosen, prompts)
        materials = replace(materials, prompts=plain.with_rules if plain else {}, controls={})
        labelled_by = judging(settings, chosen)
        hashes = [(record.key, record.prompt_hash, record.reply_hash) for record in run.records]
        manifest = source.model_copy(
            update={
                "version": __version__,
                "shard_group": source.shard_group and digest_of([source.shard_group, labelled_by]),
                "fingerprint": digest_of([source.model, source.created, hashes, labelled_by]),
                "judge_model": settings.config.judge.model if connection.judge else None,
                "suites": tuple(_judged_by(setup, chosen[setup.suite.name], materials) for setup in source.suites),
                "stage": "all",
                "repeat": None,
            }
        )
        planned = Run(manifest, [record.unasked for record in run.records], unasked=run.unasked)
        with open_session(job, connection, materials, planned, fill=partial(_carry_over, replies)) as session:
            return session.complete()


def _carry_over(source: Path, to: Path) -> None:
    # The further answers go along, or a fail that rests on them would turn into a pass.
    folders.copy_answers(source, to, (*OF_SUITES, *OF_CONTROLS), labels=False)
    # A call that got an error for a reply stays a failed call, and the reply to its next try is the one to judge.
    with closing(folders.Journals(to)) as journals:
        for _, row in read_journal(source / Purpose.STOCK_LINE / LABELS):
            if row.get(CONTROL_SUITE.answer.label_field) == ERROR_LINE:
                journals.append(Purpose.STOCK_LINE, LABELS, row)


def _judged_by(setup: SuiteSetup, rubric: Rubric, materials: Materials) -> SuiteSetup:
    has_exam = (setup.suite.form, rubric.sha256) in materials.exams
    return setup.model_copy(update={"rubric": rubric_id(rubric), "has_exam": has_exam})


def as_judged(setup: SuiteSetup) -> tuple[Suite, Path]:
    """A suite's own rubric is named relative to its file; the run recorded where that led."""
    suite = setup.suite
    return suite.model_copy(update={"rubric": setup.rubric.name}) if suite.rubric else suite, Path()
