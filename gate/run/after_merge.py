"""A pull request must leave the repository able to pass."""

from dataclasses import replace

from gate.core.summary import Check
from gate.run.job import evaluate, make_job, read_baseline
from gate.run.selection import plan_run, select
from gate.settings.config import Settings
from gate.verdict import missing, pairing, wording


def objections(own: Settings) -> tuple[Check, ...]:
    """What would keep a later, unchanged model from passing, if the rows that cannot be paired went badly."""
    if (baseline := read_baseline(own, required=False)) is None:
        return ()
    whole = own.config.run.model_copy(update={"limit": None, "shard": None, "fail_fast": False})
    job = make_job("check", replace(own, config=own.config.model_copy(update={"run": whole})), baseline)
    planned = evaluate(plan_run(job, select(job.settings, baseline)), job.mode, job.criteria)
    records = []
    for table in planned.tables.values():
        for record, old, labelled in zip(table.records, table.old_runs[0], table.olds, strict=True):
            label, leakage = (
                (labelled.label, labelled.leakage) if labelled else (None, None) if old else table.suite.answer.worst
            )
            records.append(replace(record, label=label, leakage=leakage, problem=None if label else "target_error"))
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
