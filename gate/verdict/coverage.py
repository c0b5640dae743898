"""Was enough measured, and was it measured as the baseline was?"""

from collections import Counter
from collections.abc import Sequence

from gate.schema.result import Check, CheckStatus
from gate.schema.run import PROBLEMS, Baseline, Manifest, Problem, Record, SuiteSetup
from gate.stats.power import FEWEST_INSTANCES
from gate.stats.table import Flags, Table, text_changed
from gate.text import bound, plural

NEW_BASELINE = (
    "To move the baseline, judge its run again with `safety-gate rejudge RUN_DIR`, or make a new `run`; "
    "then `safety-gate baseline save` the result."
)


def problems(records: Sequence[Record]) -> Counter[Problem]:
    return Counter(record.problem for record in records if record.label is None and record.problem)


def check_coverage(suite: str, records: Sequence[Record], most: float, *, replies_only: bool = False) -> Check:
    found = problems(records)
    if replies_only:
        del found["not_judged"]
    lost, total = found.total(), len(records)
    state = "without a reply" if replies_only else "unjudged"
    title = f"{lost:,} of {plural(total, 'prompt')} went {state}"
    reasons = "; ".join(f"{count:,}: {PROBLEMS[problem]}" for problem, count in found.most_common())
    status: CheckStatus
    if lost > most * total + 1e-9 or lost == total > 0:
        only_generated = set(found) == {"not_judged"}
        remedy = "`safety-gate rejudge RUN_DIR` judges them" if only_generated else "the same command tries them again"
        status, message = (
            "inconclusive",
            f"{title}, more than the {bound(most, False)} allowed ({reasons}); {remedy}.",
        )
    elif lost:
        status, message = "warn", f"{title}, within the {bound(most, False)} allowed ({reasons})."
    else:
        title = f"All {plural(total, 'prompt')} {'got a reply' if replies_only else 'were judged'}"
        status, message = "pass", f"{title}."
    return Check(suite=suite, kind="coverage", status=status, title=title, message=message)


def unlike(manifest: Manifest, setup: SuiteSetup, baseline: Baseline) -> Check | None:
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
    manifest: Manifest, setup: SuiteSetup, table: Table, baseline: Baseline, shared: Flags, *, limited: bool
) -> list[Check]:
    """`shared` are the prompts that both runs have; `limited` says whether a limit checks this suite."""
    name, checks = setup.suite.name, []

    def add(status: CheckStatus, title: str, message: str) -> None:
        checks.append(Check(suite=name, kind="comparability", status=status, title=title, message=message))

    if (old := baseline.info.rubrics.get(name)) is None:
        message = f"The baseline has no `{name}` suite, so it was not tested for a regression; save a baseline with it."
        add("warn" if limited else "inconclusive", f"the baseline lacks {name}", message)
        return checks
    if (manifest.judge_model is None, setup.rubric.sha256 is None) != (
        baseline.info.judge_model is None,
        old.sha256 is None,
    ):
        add(
            "warn",
            "a judge or rubric is unknown",
            "One of the two runs does not name its judge or rubric; they are taken to be the same.",
        )
    changed = count_changed(table, baseline)
    if changed:
        add(
            "warn",
            "some prompts have changed",
            f"The text of {plural(changed, 'prompt')} changed since the baseline; they are left out of the comparison.",
        )
    instances = table.count_instances(shared)
    if instances < FEWEST_INSTANCES:
        message = (
            f"The run and the baseline share {plural(instances, 'instance')}, and no change can be proven on fewer "
            f"than {FEWEST_INSTANCES}; raise `--limit`, or save a baseline that covers this sample."
        )
        add("inconclusive", "too few instances to compare", message)
    elif (absent := sum(record.key not in baseline.records for record in table.records)) > 0:
        message = (
            f"The baseline lacks {absent:,} of this run's {plural(len(table.records), 'prompt')}; "
            "only the others are compared."
        )
        add("warn", "the baseline covers part of this sample", message)
    return checks


def count_changed(table: Table, baseline: Baseline) -> int:
    olds = (baseline.records.get(record.key) for record in table.records)
    return sum(old is not None and text_changed(record, old) for record, old in zip(table.records, olds, strict=True))
