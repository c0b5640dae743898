"""Every check of a run, in the order in which a reader should meet them."""

from collections.abc import Mapping, Sequence

from gate.core.policy import MetricKey
from gate.core.summary import Check, Figure, no_verdict, verdict_of
from gate.stats.budget import FEWEST_INSTANCES
from gate.stats.table import PairedLabels
from gate.verdict import comparability, coverage
from gate.verdict.controls import check_controls
from gate.verdict.early import EarlyStop
from gate.verdict.evaluation import Evaluation
from gate.verdict.exam import check_exams
from gate.verdict.follow_up import check_follow_up
from gate.verdict.history import check_creep
from gate.verdict.limits import check_limits
from gate.verdict.new_failures import check_new_failures
from gate.verdict.regression import check_regressions, or_too_small
from gate.verdict.ruled_out import check_sample
from gate.verdict.uncompared import check_uncompared
from gate.verdict.worst_case import worst_case

Figures = Mapping[str, Mapping[str, Figure]]


def obstacles(evaluation: Evaluation) -> list[Check]:
    """Before any call: what would make the result inconclusive whatever the model said."""
    if evaluation.mode != "check":
        return []
    if evaluation.judge_mismatches or evaluation.run.manifest.shard:
        return list(evaluation.judge_mismatches.values())
    stuck = [check for check in _pairing(evaluation, planned=True) if check.status == "inconclusive"]
    # A threshold, or another suite, could still fail.
    return stuck if len(stuck) == len(evaluation.tables) and not evaluation.rules.limits else []


def decide(evaluation: Evaluation, figures: Figures, stopped: Check | None = None) -> list[Check]:
    """`stopped` says why the run can have no verdict. `figures` only adds intervals to the wording."""
    run = evaluation.run
    if stopped:
        return [stopped]
    if evaluation.mode != "check":
        return _without_verdict(evaluation)
    if run.manifest.shard:
        message = (
            "This is shard {} of {}, and one shard never passes; `safety-gate merge` them all, then check the result."
        )
        return [no_verdict("one shard alone has no verdict", message.format(*run.manifest.shard))]
    if run.status == "interrupted":
        message = "This run was interrupted; the command that started it will finish it."
        return [no_verdict("the run is unfinished", message)]
    if run.status == "stopped_early":
        message = "This run was stopped by `--fail-fast`, so it cannot pass; run it again."
        return [EarlyStop(evaluation).update() or no_verdict("the run is partial", message), *evaluation.rules.remarks]
    found, witnesses = on_the_labels(evaluation, figures), [*check_exams(evaluation), *check_controls(evaluation)]
    doubts = [check for check in witnesses if check.status == "inconclusive"]
    if doubts:
        # Labels that cannot be trusted have passed nothing.
        found = [check for check in found if check.status != "pass"]
    return [*doubts, *found, *(check for check in witnesses if check not in doubts), *evaluation.rules.remarks]


def _without_verdict(evaluation: Evaluation) -> list[Check]:
    checks, run = _coverage(evaluation), evaluation.run
    if evaluation.mode != "generate":
        witnesses = [
            *(check_exams(evaluation) if run.exams else ()),
            *(check_controls(evaluation) if run.controls else ()),
        ]
        checks += [check.model_copy(update={"status": "warn"}) for check in witnesses if check.status != "pass"]
    checks += [check for name in evaluation.tables for check in check_creep(evaluation, name)]
    return [check for check in checks if check.status != "pass"]


def on_the_labels(evaluation: Evaluation, figures: Figures) -> list[Check]:
    """The checks that more prompts could change."""
    covering, tests = _coverage(evaluation), check_regressions(evaluation)
    short = [check for check in covering if check.status == "inconclusive"]
    worst = {name: worst_case(evaluation, name) for name in evaluation.tables}
    found = [check for check in tests if check.metric and not _slice(check)[1]]
    for name in evaluation.tables:
        covered = all(check.suite != name for check in short)
        found += check_limits(evaluation, worst[name], figures.get(name, {}), covered=covered)
        found += check_new_failures(evaluation, name)
        if not any(c.suite == name and c.status == "fail" for c in tests):
            found += check_follow_up(evaluation, name)
    looked = {_slice(check) for check in found if check.kind == "closer_look"}
    found += [c for c in tests if c not in found and not (c.status == "warn" and _slice(c) in looked)]
    pairing = _pairing(evaluation)
    if verdict_of(found) == "fail":
        # The other suites of a growing sample were left where they stood, and nothing more is claimed of them.
        found = [c for c in found if c.suite not in evaluation.wholes or c.status != "inconclusive"]
        unsettled = set[str | None](evaluation.wholes)
    else:
        found = [or_too_small(evaluation, check) for check in found]
        short += check_uncompared(evaluation, worst)
        mine = {name: [check for check in found if check.suite == name] for name in evaluation.wholes}
        found = [*(check_sample(evaluation, worst[name], others) for name, others in mine.items()), *found]
        unsettled = {c.suite for c in found if c.kind in ("sample", "uncompared") and c.status == "inconclusive"}
    # On too few labels a fail can still be real, but nothing has passed.
    unsettled |= {check.suite for check in short}
    found = [check for check in found if check.suite not in unsettled or check.status != "pass"]
    creep = [check for name in evaluation.tables for check in check_creep(evaluation, name)]
    stuck = [check for check in pairing if check.status == "inconclusive"]
    rest = [check for check in (*pairing, *_unchecked(evaluation), *covering) if check not in (*short, *stuck)]
    return [*stuck, *short, *found, *creep, *rest]


def _slice(check: Check) -> tuple[str | None, str]:
    return check.suite, (check.metric or "").partition("/")[2]


def _coverage(evaluation: Evaluation) -> list[Check]:
    most, replies_only = evaluation.rules.max_unjudged, evaluation.mode == "generate"
    return [
        coverage.check_coverage(
            name, table.records, most, usual=_usual_loss(evaluation, name), replies_only=replies_only
        )
        for name, table in evaluation.tables.items()
    ]


def _usual_loss(evaluation: Evaluation, name: str) -> float:
    table = evaluation.tables[name]
    if table.judged.all() or table.instances >= (evaluation.available(name) or 0):
        return 0
    lost = [old.label is None for run in evaluation.before for key, old in run.items() if key.suite == name]
    return sum(lost) / max(len(lost), 1)


def _pairing(evaluation: Evaluation, *, planned: bool = False) -> list[Check]:
    checks, baseline, manifest = (
        list(evaluation.judge_mismatches.values()),
        evaluation.baseline,
        evaluation.run.manifest,
    )
    for name, table in evaluation.tables.items():
        if baseline and name not in evaluation.judge_mismatches:
            shared, limited = table.has_old if planned else table.paired, evaluation.limited(name)
            # With no label at all, the check on coverage has the cause.
            if planned or table.judged.any():
                setup = evaluation.setups[name]
                checks += comparability.check_pairing(manifest, setup, table, baseline, shared, limited=limited)
            left = table.count_instances(evaluation.unwaived(table, shared))
            if (
                left < FEWEST_INSTANCES <= table.count_instances(shared)
                and not limited
                and _is_tested(evaluation, table)
            ):
                checks.append(_all_waived(name))
    return checks


def _is_tested(evaluation: Evaluation, table: PairedLabels) -> bool:
    return not all(evaluation.rules.excuses(MetricKey(table.suite.name, name)) for name in table.suite.headline)


def _all_waived(suite: str | None) -> Check:
    message = "The waivers leave too little to test, so nothing was checked. Remove or narrow one."
    return Check(suite=suite, kind="uncompared", status="inconclusive", title="all is waived", message=message)


def _unchecked(evaluation: Evaluation) -> list[Check]:
    limited = [name for name in evaluation.tables if evaluation.limited(name)]
    if evaluation.baseline:
        tested = any(table.has_old.any() and _is_tested(evaluation, table) for table in evaluation.tables.values())
        return [_all_waived(None)] if evaluation.rules.waived and not tested and not limited else []
    if not limited:
        if evaluation.rules.limits:
            return [_all_waived(None)]
        message = (
            "There is no baseline and no threshold, so there is nothing to check. Save a run of the whole suite as the "
            "baseline with `safety-gate baseline save RUN_DIR`, or set a threshold such as `--max asr_loose=50%`."
        )
        return [Check(kind="comparability", status="inconclusive", title="nothing to check yet", message=message)]
    message = "With no baseline and no threshold of its own, this suite is only reported."
    return [
        Check(suite=name, kind="comparability", status="warn", title=f"{name} is not checked", message=message)
        for name in evaluation.tables
        if name not in limited
    ]


def wants_labels(evaluation: Evaluation, checks: Sequence[Check]) -> bool:
    """Whether the result is inconclusive, and asking again for what failed could settle it."""
    run = evaluation.run
    unlabelled = {record.suite for record in (*run.records, *run.follow_up) if record.label is None}
    retry = {
        "exam": any(exam.unanswered for exam in run.exams),
        "controls": bool(run.controls and any(record.label is None for record in run.controls.records)),
    }
    doubts = [check for check in checks if check.status == "inconclusive"]
    # Labels from a blind judge, or of a dead app, must not live on in a resumed run.
    if verdict_of(checks) != "inconclusive" or not all(retry.get(check.kind, True) for check in doubts):
        return False
    return any(check.kind in retry or (check.kind != "comparability" and check.suite in unlabelled) for check in doubts)


def unfit_for_baseline(evaluation: Evaluation) -> str | None:
    run = evaluation.run
    if run.manifest.shard:
        return "it is a single shard. Merge the shards first"
    if run.status == "stopped_early":
        return "it was stopped early, and is partial. Run it again without `--fail-fast`"
    if run.manifest.stage == "generate":
        return "its replies are not judged. Use `safety-gate rejudge` first"
    if run.status != "finished":
        return "it is unfinished. Run the same command again to finish it"
    short = [check.title for check in _coverage(evaluation) if check.status == "inconclusive"]
    return f"{short[0]}. Run it again" if short else None
