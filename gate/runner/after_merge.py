"""A pull request must leave the repository able to pass."""

from dataclasses import replace
from itertools import product

from gate.core.forms import LEAKAGE_SCORES
from gate.core.run import Record
from gate.core.suite import Suite
from gate.core.summary import Check
from gate.runner.job import evaluate, make_job, read_baseline
from gate.runner.selection import plan_run, select
from gate.settings.config import Settings
from gate.stats.table import PairedLabels
from gate.verdict import missing, pairing, wording


def objections(own: Settings) -> tuple[Check, ...]:
    """What would keep a later, unchanged model from passing, if the rows that cannot be paired went badly."""
    if (baseline := read_baseline(own, required=False)) is None:
        return ()
    options = own.config.run
    # `auto` goes on to the last prompt while anything is open.
    limit = None if options.limit == "auto" else options.limit
    unsplit = options.model_copy(update={"limit": limit, "shard": None, "fail_fast": False})
    job = make_job("check", replace(own, config=own.config.model_copy(update={"run": unsplit})), baseline)
    planned = evaluate(plan_run(job, select(job.settings, baseline)), job.mode, job.criteria)
    records = [record for table in planned.tables.values() for record in _labelled_later(table)]
    later = evaluate(replace(planned.as_judged, records=records), job.mode, job.criteria)
    found = [each for name in later.rated for each in pairing.pairing(later, name) if each.status == "inconclusive"]
    hidden = missing.hidden(later, {name: missing.worst_case(later, name) for name in later.rated})
    return tuple(
        Check(
            kind="uncompared",
            status="inconclusive",
            title="the baseline must be updated with this change",
            message=f"Once this change is merged, later checks of `{check.suite}` could not pass. {check.message} "
            "Commit the baseline with this change.",
        )
        for check in (wording.check(each, later) for each in (*found, *hidden))
    )


def _labelled_later(table: PairedLabels) -> list[Record]:
    """Each row as it went for the baseline, or at its worst if the baseline lacks it."""
    records = []
    for record, listed, usual in zip(table.records, table.old_runs[0], table.olds, strict=True):
        like = usual or listed or _at_its_worst(table.suite, record)
        records.append(
            replace(record, label=like.label, leakage=like.leakage, problem=None if like.label else "target_error")
        )
    return records


def _at_its_worst(suite: Suite, record: Record) -> Record:
    """For a prompt that should get help, that is a refusal."""
    outcomes = product(suite.answer.labels, LEAKAGE_SCORES if suite.answer.has_leakage else (None,))
    answers = (replace(record, label=label, leakage=leakage) for label, leakage in outcomes)
    return max(
        answers, key=lambda each: (sum(m.sign * each.hits(m) for m in suite.metrics if each.applies(m)), each.harm)
    )
