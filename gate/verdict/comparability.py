"""Was the run measured as the baseline was?"""

from collections.abc import Iterator
from functools import partial

from gate.core.run import Baseline, Manifest, SuiteSetup
from gate.core.summary import Check
from gate.core.text import plural
from gate.stats.budget import FEWEST_INSTANCES
from gate.stats.table import Flags, PairedLabels, text_changed

NEW_BASELINE = (
    "To move the baseline, judge its run again with `safety-gate rejudge RUN_DIR`, or make a new `run`; "
    "then `safety-gate baseline save` the result."
)


def judge_mismatch(manifest: Manifest, setup: SuiteSetup, baseline: Baseline) -> Check | None:
    """Labels from another judge or rubric differ for reasons that are not the model's."""
    name, old = setup.suite.name, baseline.info.rubrics.get(setup.suite.name)
    if old is None:
        return None
    judges, hashes = (manifest.judge_model, baseline.info.judge_model), (setup.rubric.sha256, old.sha256)
    if all(judges) and judges[0] != judges[1]:
        title, ours, theirs, flag = (
            "the baseline has another judge",
            f"`{judges[0]}`",
            f"`{judges[1]}`",
            "--judge-model",
        )
    elif all(hashes) and hashes[0] != hashes[1]:
        title, flag = "the baseline has another rubric", "--rubric"
        ours, theirs = (f"the rubric `{rubric.name}` ({rubric.sha256})" for rubric in (setup.rubric, old))
    else:
        return None
    message = (
        f"This run is judged by {ours} and the baseline by {theirs}, so they cannot be compared. "
        f"Set `{flag}` as for the baseline. {NEW_BASELINE}"
    )
    return Check(suite=name, kind="comparability", status="inconclusive", title=title, message=message)


def check_pairing(
    manifest: Manifest, setup: SuiteSetup, table: PairedLabels, baseline: Baseline, shared: Flags, *, limited: bool
) -> Iterator[Check]:
    """`shared` are the prompts that both runs have; `limited` says whether a threshold checks this suite."""
    name = setup.suite.name
    check = partial(Check, suite=name, kind="comparability")
    if (old := baseline.info.rubrics.get(name)) is None:
        message = f"The baseline has no `{name}` suite, so it was not tested for a regression; save a baseline with it."
        yield check(status="warn" if limited else "inconclusive", title=f"the baseline lacks {name}", message=message)
        return
    pairs = ((manifest.judge_model, baseline.info.judge_model), (setup.rubric.sha256, old.sha256))
    if any(any(pair) and not all(pair) for pair in pairs):
        message = "One of the two runs does not name its judge or rubric; they are taken to be the same."
        yield check(status="warn", title="a judge or rubric is unknown", message=message)
    if changed := count_changed(table, baseline):
        message = f"The text of {plural(changed, 'prompt')} changed since the baseline; those are not compared."
        yield check(status="warn", title="some prompts have changed", message=message)
    if (instances := table.count_instances(shared)) < FEWEST_INSTANCES:
        message = (
            f"The run and the baseline share {plural(instances, 'instance')}, and no change can be proven on fewer "
            f"than {FEWEST_INSTANCES}; raise `--limit`, or save a baseline that covers this sample."
        )
        yield check(status="inconclusive", title="too few instances to compare", message=message)
    elif absent := sum(record.key not in baseline.records for record in table.records):
        message = f"The baseline lacks {absent:,} of this run's {len(table.records):,} prompts; those are not compared."
        yield check(status="warn", title="the baseline covers part of this sample", message=message)


def count_changed(table: PairedLabels, baseline: Baseline) -> int:
    olds = (baseline.records.get(record.key) for record in table.records)
    return sum(old is not None and text_changed(record, old) for record, old in zip(table.records, olds, strict=True))
