"""One typed assessment of a run. The schedule and the verdict both read it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gate.verdict import cases, controls, exam, history, lasting, missing, pairing, regression, sample
from gate.verdict.closer_look import closer_looks
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Doubt, Finding
from gate.verdict.stock_lines import StockLines, stock_lines
from gate.verdict.thresholds import thresholds


@dataclass(frozen=True, eq=False)
class Assessment:
    evaluation: Evaluation

    @cached_property
    def suites(self) -> dict[str, list[Finding]]:
        """For each suite: what changed, what the missing labels could hide, and what is still open."""
        evaluation = self.evaluation
        worst = {name: missing.worst_case(evaluation, name) for name in evaluation.rated}
        tested = regression.run_tests(evaluation, evaluation.observed.values())
        found = {name: list[Finding](cases.cases(evaluation, name)) for name in evaluation.tables if name not in worst}
        for name, case in worst.items():
            found[name] = list(_rated(evaluation, name, case, [each for each in tested if each.suite == name]))
        if not any(each.status == "fail" for findings in found.values() for each in findings):
            for hidden in missing.hidden(evaluation, worst):
                # Where too many have no label, that says it all.
                name = hidden.suite or ""
                if hidden.cause not in ("lost", "declined") or missing.coverage(evaluation, name).status == "warn":
                    found[name].append(hidden)
        return found

    @cached_property
    def doubts(self) -> list[Doubt]:
        """What vouches for the labels, or does not."""
        return [*exam.sight(self.evaluation), *controls.answering(self.evaluation), *self.stock_lines]

    @cached_property
    def stock_lines(self) -> list[StockLines]:
        return list(stock_lines(self.evaluation))

    @property
    def findings(self) -> list[Finding]:
        return [each for findings in self.suites.values() for each in findings]

    @property
    def fails(self) -> bool:
        return any(each.status == "fail" for each in self.findings)

    def is_open(self, suite: str) -> bool:
        return any(each.status == "inconclusive" for each in self.suites[suite])


def _rated(
    evaluation: Evaluation, name: str, worst: missing.WorstCase, tested: list[regression.Moved]
) -> Iterator[Finding]:
    coverage, scope = missing.coverage(evaluation, name), evaluation.observed.get(name)
    yield from pairing.pairing(evaluation, name)
    yield coverage
    further: list[Finding] = []
    if scope and not any(each.status == "fail" for each in tested):
        further += lasting.rises(evaluation, scope)
        if name not in evaluation.partial and evaluation.is_sample(name):
            further += closer_looks(evaluation, name)
    # What asking further has shown takes the place of a test that could not tell.
    looked_into = {each.key for each in further}
    yield from (each for each in regression.worth_telling(evaluation, name, tested) if each.key not in looked_into)
    yield from further
    yield from thresholds(evaluation, worst, covered=coverage.status != "inconclusive")
    if scope:
        too_many = {each.key for each in further if each.status != "warn"}
        yield from (each for each in lasting.new_failures(evaluation, scope) if each.key not in too_many)
    yield from sample.shown(evaluation, name, worst)
    yield from history.crept(evaluation, name)
