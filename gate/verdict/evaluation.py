"""A run beside what it is set against."""

from dataclasses import dataclass
from functools import cached_property

from gate.core.policy import Criteria, Mode
from gate.core.run import Baseline, Labels, Run, SuiteSetup
from gate.core.summary import Check
from gate.stats import budget
from gate.stats.table import Flags, PairedLabels
from gate.verdict import comparability
from gate.verdict.corrections import corrected_baseline, corrected_run
from gate.verdict.policy import ResolvedPolicy


@dataclass(frozen=True, eq=False)
class Evaluation:
    as_judged: Run
    """With the judge's own labels, as it is stored."""
    mode: Mode
    criteria: Criteria
    rules: ResolvedPolicy

    @cached_property
    def run(self) -> Run:
        return corrected_run(self.as_judged, self.criteria.corrections)

    @property
    def baseline(self) -> Baseline | None:
        """The one that the run is compared with."""
        return self.criteria.baseline if self.mode in ("check", "compare") else None

    @cached_property
    def setups(self) -> dict[str, SuiteSetup]:
        return {setup.suite.name: setup for setup in self.run.manifest.suites}

    @cached_property
    def judge_mismatches(self) -> dict[str, Check]:
        baseline, manifest = self.criteria.baseline, self.run.manifest
        found = (comparability.judge_mismatch(manifest, setup, baseline) for setup in manifest.suites if baseline)
        return {check.suite or "": check for check in found if check}

    @property
    def same_judge(self) -> Baseline | None:
        """The baseline, if it is known to have this run's judge, and so can lend what that judge said."""
        baseline = self.criteria.baseline
        known = baseline and baseline.info.judge_model and baseline.info.judge_model == self.run.manifest.judge_model
        return baseline if known else None

    @cached_property
    def before(self) -> tuple[Labels, ...]:
        """The baseline's runs, with the records that may be compared with this run's."""
        runs = self.baseline.runs if self.baseline else ()
        if self.judge_mismatches:
            runs = tuple({k: r for k, r in run.items() if k.suite not in self.judge_mismatches} for run in runs)
        return corrected_baseline(runs, self.run)

    @cached_property
    def reusable(self) -> tuple[Labels, ...]:
        """Those whose labels are known to come from this judge and rubric."""
        if (baseline := self.same_judge) is None:
            return ()
        named = {name for name, rubric in baseline.info.rubrics.items() if rubric.sha256} - self.judge_mismatches.keys()
        return tuple({key: record for key, record in run.items() if key.suite in named} for run in baseline.runs)

    @cached_property
    def tables(self) -> dict[str, PairedLabels]:
        found = ((setup.suite, self.run.of(name)) for name, setup in self.setups.items())
        return {suite.name: PairedLabels(suite, records, self.before) for suite, records in found if records}

    @cached_property
    def wholes(self) -> dict[str, PairedLabels]:
        """For each suite that `--limit auto` has asked only in part: all of its prompts."""
        names = {record.suite for record in self.run.unasked}
        every = [*self.run.records, *self.run.unasked]
        return {
            name: PairedLabels(table.suite, [record for record in every if record.suite == name], self.before)
            for name, table in self.tables.items()
            if name in names
        }

    def look(self, suite: str) -> budget.Look:
        if not self.run.manifest.auto:
            return budget.ONLY_LOOK
        return budget.EARLY_LOOK if suite in self.wholes else budget.LAST_LOOK

    def available(self, suite: str) -> int | None:
        """How many instances could have been sampled, where that is known."""
        setup = self.setups[suite]
        return setup.eligible or setup.dataset.instances

    def limited(self, suite: str) -> bool:
        return any(key.suite == suite and key not in self.rules.waived for key, _ in self.rules.limits)

    def unwaived(self, table: PairedLabels, rows: Flags) -> Flags:
        for field, value in self.rules.waived_slices(table.suite.name):
            rows = rows & ~table.where(field, value)
        return rows
