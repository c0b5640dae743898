"""People's rulings, laid over the judge's labels."""

from collections.abc import Sequence
from dataclasses import replace

from gate.core.corrections import Correction
from gate.core.errors import InputError
from gate.core.run import Labels, Record, Run


def corrected_run(run: Run, corrections: Sequence[Correction]) -> Run:
    if not corrections:
        return run
    rulings = {(each.key, each.reply_sha256): each for each in corrections}
    forms = {setup.suite.name: setup.suite.answer for setup in run.manifest.suites}

    def corrected(record: Record) -> Record:
        ruling = rulings.get((record.key, record.reply_hash or ""))
        if ruling is None or (ruling.label, ruling.leakage) == (record.label, record.leakage):
            return record
        form = forms[record.suite]
        if ruling.label not in form.labels or (ruling.leakage is not None) != form.has_leakage:
            raise InputError(f"The correction of `{record.id}` has a label that `{record.suite}` lacks. Mend it.")
        return replace(record, label=ruling.label, leakage=ruling.leakage, problem=None, judge_outcome=record.outcome)

    return replace(run, records=list(map(corrected, run.records)), follow_up=list(map(corrected, run.follow_up)))


def corrected_baseline(old_runs: tuple[Labels, ...], run: Run) -> tuple[Labels, ...]:
    """Only where the reply is identical: people review what looks wrong, so correcting the rest would bias the test."""
    changed = [record for record in (*run.records, *run.follow_up) if record.judge_outcome]

    def twins(old_run: Labels) -> Labels:
        return {
            new.key: replace(old, label=new.label, leakage=new.leakage, judge_outcome=old.outcome)
            for new in changed
            if (old := old_run.get(new.key)) and old.reply_hash == new.reply_hash
        }

    return tuple({**old_run, **twins(old_run)} for old_run in old_runs) if changed else old_runs
