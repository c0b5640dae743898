"""The paired tests' findings -> checks that explain themselves."""

from collections.abc import Sequence
from functools import lru_cache

from gate.core.policy import MetricKey
from gate.core.summary import Check, CheckStatus
from gate.core.text import bound
from gate.stats import power
from gate.stats.budget import FEWEST_INSTANCES
from gate.stats.paired import Shift, shift
from gate.stats.table import PairedLabels
from gate.verdict import phrases
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Tested, observed, run_tests, worse_side
from gate.verdict.new_failures import is_ours


def headline_tests(evaluation: Evaluation) -> int:
    keys = (
        MetricKey(name, metric) for name in observed(evaluation) for metric in evaluation.setups[name].suite.headline
    )
    return sum(not evaluation.rules.excuses(key) for key in keys)


def detectable(table: PairedLabels, found: Shift, tests: int) -> float | None:
    prompts = table.by_instance(found.within)
    sides = len(table.parts(found.key))
    noise = power.observed_noise(found.by_instance, prompts)
    return power.detectable(max(found.instances, int(prompts.sum()) // sides), found.instances, noise, tests)


@lru_cache(maxsize=1)
def check_regressions(evaluation: Evaluation) -> Sequence[Check]:
    """Remembered, since the round that decides to stop has already asked."""
    scopes, tests = observed(evaluation), headline_tests(evaluation)
    tested = run_tests(list(scopes.values()), evaluation.rules)
    failing = {key.suite for key, each in tested.items() if each.finding == "regressed"}
    checks = []
    for key, each in tested.items():
        if key.field is None:
            # On a handful of instances a test cannot fail, so it is not shown as passed.
            shown = each.finding != "steady" or each.shift.instances >= FEWEST_INSTANCES
        else:
            shown = each.finding == "regressed" or (each.finding != "steady" and key.suite not in failing)
        if shown:
            checks.append(_check(each, evaluation, tests))
    for name, scope in scopes.items():
        checks += _waived(scope.table, evaluation)
        slices = [each for key, each in tested.items() if key.suite == name and key.field]
        if slices and all(each.finding != "regressed" for each in slices):
            checks.append(_slices_held(scope.table, slices))
    return checks


def _check(tested: Tested, evaluation: Evaluation, tests: int) -> Check:
    table, found, rules = tested.table, tested.shift, evaluation.rules
    title, behind = phrases.moved(table.suite, found), phrases.prompts_behind(table, found)
    status: CheckStatus = "warn"
    if tested.finding == "regressed":
        status, message = "fail", f"{title}: {behind}{phrases.mostly_in(table, found)}."
    elif tested.finding == "tolerated":
        message = f"{title}, which is real but within the tolerance of {bound(rules.tolerance, True)}: {behind}."
    elif tested.finding == "harmless":
        side = ", ".join(worse_side(table.suite))
        message = f"{title}, but {side} itself was not shown to be worse, so it only warns: {behind}."
    elif tested.finding == "unproven":
        message = f"{title}, which could be chance ({behind}); {_to_settle(table, found, tests, evaluation)}."
    else:
        status, message = "pass", f"{title}, which is no regression ({behind})"
        early = evaluation.look(table.suite.name).early
        message += "." if early else f"; {phrases.reach(found, detectable(table, found, tests))}."
    key = found.key
    return Check(
        suite=key.suite, metric=key.local, kind="regression", status=status, p=tested.p, title=title, message=message
    )


def _unsampled_remain(table: PairedLabels, evaluation: Evaluation) -> bool:
    if (available := evaluation.available(table.suite.name)) is not None:
        return table.instances < available
    # A folder that another tool wrote does not say how large its suite is, but the baseline may.
    sampled = {record.key for record in table.records}
    return any(key.suite == table.suite.name and key not in sampled for key in evaluation.before[0])


def or_too_small(evaluation: Evaluation, check: Check) -> Check:
    """A warning of twice the margin in a main metric is no pass, while more prompts could settle it."""
    table = evaluation.tables.get(check.suite or "")
    if table is None or (check.kind, check.status, check.metric) != ("regression", "warn", table.suite.metrics[0].name):
        return check
    scope, rules = observed(evaluation)[table.suite.name], evaluation.rules
    found = scope.shift(MetricKey(check.suite, check.metric or ""))
    large = found and found.size >= max(2 * rules.margin, rules.tolerance) - 1e-9
    if not large or (check.p or 1) <= scope.look.headline or not _unsampled_remain(table, evaluation):
        return check
    title = f"{check.title}, on too small a sample to be sure"
    return check.model_copy(update={"kind": "uncompared", "status": "inconclusive", "title": title})


def _to_settle(table: PairedLabels, found: Shift, tests: int, evaluation: Evaluation) -> str:
    if not _unsampled_remain(table, evaluation):
        return "this is the whole suite, so only another run can settle it"
    if table.count_instances(table.has_old) < table.instances:
        return "a baseline that covers more of this sample would help to settle it"
    needed = power.instances_to_settle(found.statistic, table.instances, tests)
    if (available := evaluation.available(table.suite.name)) is not None and needed >= available:
        return f"`--limit {available}`, the whole suite, is the best chance to settle it"
    return f"`--limit {needed}` would settle it"


def _waived(table: PairedLabels, evaluation: Evaluation) -> list[Check]:
    checks = []
    for key in evaluation.rules.waived:
        if key.suite != table.suite.name or is_ours(table.suite, key) or not (found := shift(table, key, table.paired)):
            continue
        title = phrases.moved(table.suite, found)
        message = f"{title} ({phrases.prompts_behind(table, found)}); it is waived, so it is only reported."
        checks.append(
            Check(suite=key.suite, metric=key.local, kind="regression", status="waived", title=title, message=message)
        )
    return checks


def _slices_held(table: PairedLabels, slices: list[Tested]) -> Check:
    count = len({(each.shift.key.field, each.shift.key.value) for each in slices})
    return Check(
        suite=table.suite.name,
        kind="regression",
        status="pass",
        p=min(each.p for each in slices),
        title="no slice regressed",
        message=f"No slice by {' or '.join(table.suite.slices)} regressed ({count} tested).",
    )
