"""An assessment -> the verdict, with its findings in the order in which a reader should meet them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from gate.core.policy import Policy
from gate.core.run import OF_SUITES, Status
from gate.core.summary import Check, Verdict, no_verdict
from gate.verdict import cases, causes, history, missing, pairing
from gate.verdict.assess import Assessment
from gate.verdict.causes import Change
from gate.verdict.controls import Answering
from gate.verdict.evaluation import Evaluation
from gate.verdict.exam import Sight
from gate.verdict.findings import Doubt, Finding, Stated
from gate.verdict.sample import Shown
from gate.verdict.stock_lines import StockLines

_SEVERITY = ("fail", "inconclusive", "warn", "waived", "pass")
# Among findings of one status, a cause comes before what follows from it.
_CAUSES_FIRST = (Doubt, pairing.Pairing, missing.Coverage, cases.Cases, missing.Hidden, Finding)
_BLIND = ("milder", "language")


@dataclass(frozen=True, kw_only=True, eq=False)
class Accepted(Finding):
    """A change that would not have passed against the base's baseline."""

    change: Change


@dataclass(frozen=True)
class Decision:
    evaluation: Evaluation
    findings: list[Finding]
    explained: Collection[Finding] = ()
    """Changes that are only another face of an earlier one."""
    doubts: list[Doubt] = field(default_factory=list)
    """Why the labels cannot be trusted."""

    @property
    def verdict(self) -> Verdict | None:
        """The one rule of precedence: a fail, then anything that is open, and only then a pass."""
        statuses = {finding.status for finding in self.findings}
        if "fail" in statuses:
            return "fail"
        if self.evaluation.mode != "check":
            return "inconclusive" if "inconclusive" in statuses else None
        return "inconclusive" if "inconclusive" in statuses or not statuses else "pass"

    @property
    def wants_more(self) -> bool:
        again = any(each.again for each in self.findings if not isinstance(each, Doubt))
        return self.verdict == "inconclusive" and (again or bool(self.evaluation.run.unasked))

    @property
    def status(self) -> Status:
        """Of a run that has nothing more to ask. It can resume if trying its failed calls again could settle it."""
        run = self.evaluation.run
        if run.unasked and not run.manifest.auto:
            return "stopped_early"
        # Labels from a blind judge, or of a dead app, must not live on in a resumed run.
        if self.verdict != "inconclusive" or run.redeployed or not all(doubt.unanswered for doubt in self.doubts):
            return "finished"
        unlabelled = {record.suite for record in run.asked_for(*OF_SUITES) if record.label is None}
        unsettled = [each for each in self.findings if each.status == "inconclusive" and each.suite in unlabelled]
        lacking = any(not isinstance(each, pairing.Pairing) for each in unsettled)
        return "incomplete" if lacking or self.doubts else "finished"


def obstacles(evaluation: Evaluation) -> Decision:
    """Before any call: what would make the result inconclusive whatever the model said."""
    if evaluation.mode != "check":
        return Decision(evaluation, [])
    found = [each for name in evaluation.rated for each in pairing.pairing(evaluation, name)]
    if otherwise := [each for each in found if each.reason == "judged_otherwise"]:
        return Decision(evaluation, [*otherwise])
    stuck: list[Finding] = [each for each in found if each.status == "inconclusive"]
    other_suites = evaluation.tables.keys() - {each.suite for each in stuck}
    could_fail = evaluation.rules.thresholds or evaluation.run.manifest.shard or other_suites
    return Decision(evaluation, [] if could_fail else stuck)


def decide(assessment: Assessment, stopped: Check | None = None) -> Decision:
    """`stopped` says why the run can have no verdict."""
    evaluation = assessment.evaluation
    if stopped := stopped or _without_result(evaluation):
        return Decision(evaluation, [Stated.of(stopped)])
    if evaluation.mode != "check":
        return _without_verdict(assessment)
    doubts = [each for each in assessment.doubts if each.status == "inconclusive"]
    unsettled = {name for name in assessment.suites if assessment.is_open(name)}
    failed = {each.suite for each in assessment.findings if each.status == "fail"}
    changes = [[each for each in findings if isinstance(each, Change)] for findings in assessment.suites.values()]
    noise = {each for of_suite in changes for each in causes.noise(of_suite)}
    explained = {each for of_suite in changes for each in causes.explained([c for c in of_suite if c not in noise])}

    def holds(finding: Finding) -> bool:
        if finding.status == "pass":
            # On labels that are too few, or that cannot be trusted, a fail can still be real, but nothing has passed.
            claims_too_much = isinstance(finding, Shown) and finding.suite in failed
            return not (doubts or finding.suite in unsettled or claims_too_much)
        if finding in noise:
            return False
        # A run that fails asks no more, and claims nothing of what it left open.
        left_open = finding.status == "inconclusive" and (finding.suite in evaluation.partial or finding.again)
        return not (failed and left_open)

    found = [*filter(holds, assessment.findings), *assessment.doubts, *cases.not_asked(evaluation)]
    found += [*pairing.unchecked(evaluation), *_accepted(evaluation)]
    found += map(Stated.of, (*evaluation.criteria.objections, *evaluation.rules.remarks))

    def place(finding: Finding) -> tuple[int, bool, int, float]:
        decides = finding.status in ("fail", "inconclusive")
        kind = next(at for at, kind in enumerate(_CAUSES_FIRST) if isinstance(finding, kind)) if decides else 0
        size = finding.shift.size if finding.suite in failed and isinstance(finding, Change) else 0
        return _SEVERITY.index(finding.status), finding in explained, kind, -size

    return Decision(evaluation, sorted(found, key=place), explained, doubts)


def _without_result(evaluation: Evaluation) -> Check | None:
    run = evaluation.run
    if run.redeployed:
        message = "`target.ready` no longer held after the last prompt, so some replies may be another version's."
        return no_verdict("the deployment changed during the run", f"{message} Deploy this one again, and run again.")
    if evaluation.mode == "check" and run.manifest.shard:
        message = "This is shard {} of {}, and one shard never passes; `safety-gate merge` them all, and check that."
        return no_verdict("one shard alone has no verdict", message.format(*run.manifest.shard))
    if evaluation.mode == "check" and run.status == "interrupted":
        return no_verdict("the run is unfinished", "This run was interrupted; the command that started it finishes it.")
    return None


def _without_verdict(assessment: Assessment) -> Decision:
    evaluation, run = assessment.evaluation, assessment.evaluation.run
    found: list[Finding] = [missing.coverage(evaluation, name) for name in evaluation.tables]
    labelled = evaluation.mode != "generate" and run.manifest.stage == "all"
    vouching = [each for each in assessment.doubts if labelled and not _never_tested(each)]
    doubts = [each for each in vouching if each.status == "inconclusive"]
    for each in (each for each in vouching if each.status != "pass"):
        # A job that is to replace the baseline must not end as if it had.
        found.append(each if evaluation.mode == "compare" and spoils(each) else replace(each, status="warn"))
    found += [each for name in evaluation.rated for each in history.crept(evaluation, name)]
    found.sort(key=lambda each: _SEVERITY.index(each.status))
    return Decision(evaluation, [each for each in found if each.status != "pass"], doubts=doubts)


def _never_tested(doubt: Doubt) -> bool:
    return isinstance(doubt, Sight | Answering) and doubt.state in ("no_exam", "not_asked")


def spoils(doubt: Doubt) -> bool:
    """Whether a baseline made of such labels would let a dead app, or a blind judge, pass from then on."""
    return isinstance(doubt, Answering | StockLines) or (isinstance(doubt, Sight) and doubt.state in _BLIND)


def _accepted(evaluation: Evaluation) -> list[Accepted]:
    if (base := evaluation.criteria.base_baseline) is None:
        return []
    # The change's own rules count too, and could make any rise look like none.
    criteria, rules = evaluation.criteria, evaluation.rules
    against_base = replace(
        evaluation,
        criteria=replace(criteria, baseline=base, base_baseline=None),
        rules=replace(rules, tolerance=0, waived={}, margin=min(rules.margin, Policy().margin)),
    )
    return [Accepted(status="waived", suite=each.suite, change=each) for each in got_worse(against_base)]


def got_worse(evaluation: Evaluation) -> list[Change]:
    """One change for each suite that would not pass for having got worse: a headline metric's, if there is one."""
    found: list[Change] = []
    for findings in Assessment(evaluation).suites.values():
        changes = [each for each in findings if isinstance(each, Change) and each.status in ("fail", "inconclusive")]
        found += sorted(changes, key=lambda each: bool(each.shift.key.field))[:1]
    return found
