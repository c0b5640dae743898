"""`rejudge`: saved replies, judged into a new run with no call to the target."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gate.core import console
from gate.core.errors import InputError
from gate.core.run import Record, Run, SuiteSetup
from gate.core.suite import Suite
from gate.core.summary import Summary
from gate.core.text import digest_of
from gate.run.clients import Connection, Judging
from gate.run.job import evaluate, make_job, open_run, read_baseline
from gate.run.replies import PlainReplies
from gate.run.selection import choose_rubrics, judging, rubric_id
from gate.run.session import open_session
from gate.run.worker import wants_reply
from gate.settings.config import Settings
from gate.store import evidence
from gate.store.evidence import Source
from gate.store.folder import copy_controls
from gate.store.read import RESPONSES, RUN
from gate.version import __version__


def rejudge(source: Source, settings: Settings) -> Summary:
    with _replies(source, settings) as (folder, run, homes):
        if not evidence.holds_text(folder) or all(wants_reply(record) for record in run.records):
            raise InputError(f"{source.path} has no replies in {RESPONSES}, so there is nothing to judge.")
        if run.status in ("interrupted", "stopped_early") and any(r.problem == "not_sent" for r in run.records):
            raise InputError(f"{source.path} is partial: some prompts were never sent. Finish that run first.")
        if evidence.sealed(source.path, source.identity):
            console.say(f"Note: the new run in {settings.config.run.output_dir} holds the replies unencrypted.")
        return _judge(folder, run, homes, settings)


@contextmanager
def _replies(source: Source, settings: Settings) -> Iterator[tuple[Path, Run, Mapping[str, Path]]]:
    """The folder that holds them, their run, and the folders of suites that the run does not describe."""
    file = source.path
    of_a_run = file.name == RESPONSES and file.with_name(RUN).exists()
    if of_a_run or source.keep or not file.is_file() or evidence.sealed(file):
        place = file.parent if file.name == RESPONSES else file
        with evidence.opened(place, source.identity, source.keep) as folder:
            file = folder / RESPONSES
            if (folder / RUN).exists() or not file.exists() or evidence.sealed(place, source.identity):
                yield folder, open_run(folder), {}
                return
    plain = PlainReplies(file, settings)
    with plain.staged() as (folder, run):
        yield folder, run, plain.folders


def _judge(replies: Path, run: Run, homes: Mapping[str, Path], settings: Settings) -> Summary:
    def fill(folder: Path) -> None:
        draft = folder / f".{RESPONSES}.tmp"
        shutil.copyfile(replies / RESPONSES, draft)
        draft.replace(folder / RESPONSES)
        copy_controls(replies, folder, labels=False)

    baseline = read_baseline(settings, required=False)
    source, job = run.manifest, make_job("measure", settings, baseline)
    with Connection(settings, "judge") as connection:
        suites = [(s.suite, homes[s.suite.name]) if homes else as_judged(s) for s in source.suites]
        chosen = choose_rubrics(settings, suites, baseline)
        labelled_by = judging(settings, chosen)
        hashes = [(record.key, record.prompt_hash, record.reply_hash) for record in run.records]
        manifest = source.model_copy(
            update={
                "version": __version__,
                "shard_group": source.shard_group and digest_of([source.shard_group, labelled_by]),
                "fingerprint": digest_of([source.model, source.created, hashes, labelled_by]),
                "judge_model": settings.config.judge.model,
                "suites": tuple(
                    s.model_copy(update={"rubric": rubric_id(chosen[s.suite.name])}) for s in source.suites
                ),
                "stage": "all",
                "repeat": None,
            }
        )
        blank = [Record(r.key, r.instance, r.fields, r.position, r.prompt_hash) for r in run.records]
        planned = evaluate(Run(manifest, blank, unasked=run.unasked), job.mode, job.criteria)
        by_suite: Judging = {suite.name: (suite, chosen[suite.name]) for suite, _ in suites}
        with open_session(job, connection, by_suite, planned.run, planned.reusable, fill) as session:
            return session.complete()


def as_judged(setup: SuiteSetup) -> tuple[Suite, Path]:
    """A suite's own rubric is named relative to its file; the run recorded where that led."""
    suite = setup.suite
    return suite.model_copy(update={"rubric": setup.rubric.name}) if suite.rubric else suite, Path()
