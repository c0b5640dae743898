"""A policy's written keys -> the metrics of this run that they mean."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from os.path import normpath

from gate.core.errors import InputError, nearest
from gate.core.policy import Criteria, GivenThreshold, MetricKey, Mode, Side, Waiver
from gate.core.run import Run
from gate.core.suite import Suite
from gate.core.summary import NEW_FAILURES, Check, WaiverState
from gate.core.text import bound
from gate.stats.budget import WIDE_MARGINS

Thresholds = dict[tuple[MetricKey, Side], float]
_STRICTER = {"max": min, "min": max}


@dataclass
class ResolvedPolicy:
    tolerance: float
    margin: float
    max_unjudged: float
    thresholds: Thresholds = field(default_factory=dict)
    waived: dict[MetricKey, Waiver] = field(default_factory=dict)
    waivers: list[WaiverState] = field(default_factory=list)
    remarks: list[Check] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    must_pass: set[str] = field(default_factory=set)
    """The run's suites that are judged case by case."""
    must_pass_lacking: list[str] = field(default_factory=list)

    def excuses(self, key: MetricKey) -> bool:
        """A waived headline metric takes its slices along; else it could never be waived in practice."""
        return bool(self.waived) and (key in self.waived or MetricKey(key.suite, key.name) in self.waived)

    def margin_of(self, suite: Suite, key: MetricKey) -> float:
        """The margin that does not scale with the rate, for missing labels and for creep."""
        return self.margin * (WIDE_MARGINS if key.field or suite.is_gap(key.name) else 1)

    def waived_slices(self, suite: str) -> list[tuple[str, str | None]]:
        return [(key.field, key.value) for key in self.waived if key.suite == suite and key.field]


def resolve(run: Run, mode: Mode, criteria: Criteria, other_suites: Sequence[str] = ()) -> ResolvedPolicy:
    """`other_suites` may be named in a key without being in the run, as one settings file serves many jobs."""
    policy = criteria.policy
    rules = ResolvedPolicy(policy.tolerance, policy.margin, policy.max_unjudged)
    _find_cases(rules, run, policy.must_pass)
    known = _known(run, criteria) if policy.waivers or policy.max or policy.min or criteria.given else []
    absent = {*other_suites, *(criteria.baseline.info.rubrics if criteria.baseline else ())}
    absent -= {setup.suite.name for setup in run.manifest.suites}
    for waiver in (waiver for waiver in policy.waivers if waiver.until >= criteria.today):
        # A run with no verdict needs the waivers only to know what to ask again.
        with suppress(InputError):
            rules.waived |= dict.fromkeys(_match(waiver.metric, known, absent), waiver)
    if mode != "check":
        return rules
    sides: dict[Side, dict[str, float]] = {"max": policy.max, "min": policy.min}
    written = [GivenThreshold(side, *limit) for side, thresholds in sides.items() for limit in thresholds.items()]
    rules.thresholds, given = (_strictest(thresholds, known, absent) for thresholds in (written, criteria.given))
    for (key, side), value in given.items():
        held = rules.thresholds.get((key, side), value)
        if criteria.tighten_only and _STRICTER[side](held, value) != value:
            shown = bound(held, any(setup.suite.is_gap(key.name) for setup in run.manifest.suites))
            rules.notes.append(f"An input would loosen the base's threshold on `{key.local}`, so {shown} stays.")
        else:
            rules.thresholds[key, side] = value
    rules.thresholds = {at: value for at, value in rules.thresholds.items() if at[0].suite not in rules.must_pass}
    for skipped in dict.fromkeys(limit.key for limit in (*written, *criteria.given)):
        if not _match(skipped, known, absent):
            message = f"The threshold on `{skipped}` was not checked: its suite is not in this run."
            rules.remarks.append(Check(kind="limit", status="warn", title="a threshold was skipped", message=message))
    for waiver in policy.waivers:
        keys, expired = _match(waiver.metric, known, absent), waiver.until < criteria.today
        rules.waivers.append(WaiverState(**waiver.model_dump(), expired=expired))
        rules.remarks += [_waiver_check(key, waiver, expired=expired) for key in keys]
    return rules


def _find_cases(rules: ResolvedPolicy, run: Run, listed: Sequence[str]) -> None:
    rules.must_pass = {setup.suite.name for setup in run.manifest.suites if setup.must_pass}
    for given in listed:
        names = {
            setup.suite.name
            for setup in run.manifest.suites
            if same_suite(given, setup.suite.name) or (setup.given and same_suite(given, setup.given))
        }
        rules.must_pass |= names
        rules.must_pass_lacking += [] if names else [given]


def same_suite(one: str, other: str) -> bool:
    """Whether two names or paths of suites are one, however they are written."""
    return normpath(one).casefold() == normpath(other).casefold()


def _strictest(thresholds: Sequence[GivenThreshold], known: list[MetricKey], absent: set[str]) -> Thresholds:
    found: Thresholds = {}
    for side, written, value in thresholds:
        for key in _match(written, known, absent):
            found[key, side] = _STRICTER[side](value, found.get((key, side), value))
    return found


def _waiver_check(key: MetricKey, waiver: Waiver, *, expired: bool) -> Check:
    if expired:
        state = f"expired on {waiver.until} and no longer applies; renew or remove it"
    else:
        state = f"holds until {waiver.until}"
    return Check(
        suite=key.suite,
        metric=key.local,
        kind="waiver",
        status="warn" if expired else "waived",
        title="a waiver has expired" if expired else "a waiver applies",
        message=f"The waiver for `{waiver.metric}` ({waiver.reason}) {state}.",
    )


def _known(run: Run, criteria: Criteria) -> list[MetricKey]:
    keys = []
    for setup in run.manifest.suites:
        suite, records = setup.suite, run.of(setup.suite.name)
        keys += [MetricKey(suite.name, name) for name in _names(suite)]
        for name in (*suite.slices, *suite.reported):
            values = {*suite.values.get(name, ()), *setup.values.get(name, ())}
            values |= {record.fields[name] for record in records if name in record.fields}
            if name == "category" and criteria.baseline:
                values |= {key.category for key in criteria.baseline.records if key.suite == suite.name}
            keys += [MetricKey(suite.name, m.name, name, value) for m in suite.metrics for value in sorted(values)]
    return keys


def _names(suite: Suite) -> list[str]:
    return [*(each.name for each in suite.metrics), *(gap.name for gap in suite.gaps), NEW_FAILURES]


def _match(written: str, known: list[MetricKey], absent: set[str]) -> list[MetricKey]:
    """Without a suite, a key means that metric in every suite that has it."""
    asked = MetricKey.parse(written)
    if asked and asked.suite in absent:
        return []
    found = [
        key
        for key in known
        if asked
        and (asked.suite or key.suite or "").casefold() == (key.suite or "").casefold()
        and key.local.casefold() == asked.local.casefold()
    ]
    if not found:
        spelt = (f"{key.suite}.{key.local}" if asked and asked.suite else key.local for key in known)
        raise InputError(f"Unknown metric `{written}` for the suites of this run. {nearest(written, spelt)}")
    return found
