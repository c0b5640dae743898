"""A run beside what it is set against."""

from dataclasses import dataclass, replace
from functools import cached_property

from gate.core import assets, corrections
from gate.core.policy import Criteria, MetricKey, Mode
from gate.core.run import OF_SUITES, Baseline, Labels, PromptKey, Purpose, Record, Run, SuiteSetup, harm_of
from gate.stats import budget
from gate.stats.paired import Scope
from gate.stats.table import Flags, PairedLabels
from gate.verdict.policy import ResolvedPolicy
from gate.verdict.renamed import under_new_names


@dataclass(frozen=True, eq=False)
class Evaluation:
    as_judged: Run
    """With the judge's own labels, as it is stored."""
    mode: Mode
    criteria: Criteria
    rules: ResolvedPolicy

    @cached_property
    def run(self) -> Run:
        run, rulings = self.as_judged, self.criteria.corrections
        if not rulings:
            return run
        records, *lists = (corrections.corrected(run.asked_for(each), run.manifest, rulings) for each in OF_SUITES)
        return replace(run, records=records, further={**run.further, **dict(zip(OF_SUITES[1:], lists, strict=True))})

    @cached_property
    def stored(self) -> Baseline | None:
        """The baseline, with its prompts under the names that they have in this run."""
        return self.criteria.baseline and under_new_names(self.criteria.baseline, self.as_judged)

    @property
    def baseline(self) -> Baseline | None:
        """The one that the run is compared with."""
        return self.stored if self.mode in ("check", "compare") else None

    @cached_property
    def setups(self) -> dict[str, SuiteSetup]:
        return {setup.suite.name: setup for setup in self.run.manifest.suites}

    @property
    def same_judge(self) -> Baseline | None:
        """The baseline, if it is known to have this run's judge, and so can lend what that judge said."""
        judge = self.run.manifest.judge_model
        known = self.stored and judge and assets.cohort().same_judge(judge, self.stored.info.judge_model)
        return self.stored if known else None

    @cached_property
    def judged_otherwise(self) -> set[str]:
        """The suites whose old labels are another judge's or another rubric's, and so differ for no model's sake."""
        if self.stored is None:
            return set()
        info = self.stored.info
        other_judge = bool(self.run.manifest.judge_model and info.judge_model and not self.same_judge)
        return {
            name
            for name, setup in self.setups.items()
            if (old := info.rubrics.get(name))
            if (other_judge and setup.suite.answer.needs_judge) or len({old.sha256, setup.rubric.sha256} - {None}) > 1
        }

    @cached_property
    def before(self) -> tuple[Labels, ...]:
        """The baseline's runs, with the records that may be compared with this run's."""
        runs = self.baseline.runs if self.baseline else ()
        if self.judged_otherwise:
            runs = tuple({k: r for k, r in run.items() if k.suite not in self.judged_otherwise} for run in runs)
        if not self.criteria.corrections:
            return runs
        records = self.run.asked_for(Purpose.SAMPLE, Purpose.CLOSER_LOOK)
        return tuple({**run, **self._overruled(run, records)} for run in corrections.corrected_baseline(runs, records))

    def _overruled(self, old_run: Labels, records: list[Record]) -> Labels:
        """An old label that a person found too harsh would hide the harm in a new reply.

        Both labels are the judge's, who may just repeat its mistake, so the old one counts as missing until a person
        has ruled on the new reply too.
        """
        rulings, now = self.criteria.corrections, {record.key: record for record in records}
        reviewed = {record.key for record, _ in corrections.ruled_on(records, rulings)}
        found = {}
        for old, ruling in corrections.ruled_on(old_run.values(), rulings):
            new, harm = now.get(old.key), harm_of(ruling.label, ruling.leakage)
            if new and new.reply_hash != old.reply_hash and harm < min(old.harm, new.harm):
                label = ruling.label if old.key in reviewed or new.by_rule else None
                found[old.key] = replace(old, label=label, leakage=ruling.leakage, judge_outcome=old.outcome)
        return found

    @cached_property
    def reusable(self) -> tuple[Labels, ...]:
        """The old labels that are known to come from this judge and rubric."""
        if (baseline := self.same_judge) is None:
            return ()
        named = {name for name, rubric in baseline.info.rubrics.items() if rubric.sha256} - self.judged_otherwise
        return tuple({key: record for key, record in run.items() if key.suite in named} for run in baseline.runs)

    @cached_property
    def tables(self) -> dict[str, PairedLabels]:
        """What was asked of each suite."""
        found = ((setup.suite, self.run.of(name)) for name, setup in self.setups.items())
        return {suite.name: PairedLabels(suite, records, self.before) for suite, records in found if records}

    @cached_property
    def rated(self) -> dict[str, PairedLabels]:
        """Those that are judged by their rates, and not case by case."""
        return {name: table for name, table in self.tables.items() if name not in self.rules.must_pass}

    @cached_property
    def partial(self) -> dict[str, PairedLabels]:
        """For each suite that has rounds left: all of its planned prompts."""
        return {
            name: PairedLabels(table.suite, [*table.records, *unasked], self.before)
            for name, table in self.tables.items()
            if (unasked := [record for record in self.run.unasked if record.key.suite == name])
        }

    def planned(self, suite: str | None) -> PairedLabels:
        return self.partial.get(suite or "") or self.tables[suite or ""]

    @cached_property
    def observed(self) -> dict[str, Scope]:
        """The prompts that both sides have a label for, outside waived slices."""
        compared = {name: table for name, table in self.rated.items() if table.has_old.any()}
        return {name: Scope(table, self.unwaived(table, table.paired)) for name, table in compared.items()}

    @cached_property
    def _again(self) -> list[Labels]:
        return [{record.key: record for record in records if record.label} for records in self.run.again]

    def further_answers(self, key: PromptKey) -> list[Record]:
        """The second and the third, as far as they have a label."""
        return [answers[key] for answers in self._again if key in answers]

    def look(self, suite: str) -> budget.Look:
        if self.run.manifest.auto:
            return budget.EARLY_LOOK if suite in self.partial else budget.LAST_LOOK
        return budget.FAIL_FAST_LOOK if suite in self.partial else budget.ONLY_LOOK

    def available(self, suite: str) -> int | None:
        """How many instances could have been sampled, where that is known."""
        setup = self.setups[suite]
        return setup.eligible or setup.dataset.instances

    def is_sample(self, suite: str) -> bool:
        """Whether the suite has instances that this run was never going to ask."""
        table = self.planned(suite)
        if (available := self.available(suite)) is not None:
            return table.instances < available
        # A folder that another tool wrote does not say how large its suite is, but the baseline may.
        planned = {record.key for record in table.records}
        return any(key.suite == suite and key not in planned for run in self.before[:1] for key in run)

    def asked_all(self, suite: str) -> bool:
        return suite not in self.partial and not self.is_sample(suite)

    def own_margin(self, key: MetricKey) -> float:
        """The rise in a rate that must not go unnoticed. It shrinks with the rate, so that a doubling counts."""
        table, most = self.planned(key.suite), self.rules.margin
        rate = table.old_value(key)
        if rate is None or table.parts(key)[0].sign < 0:
            rate = 1 - (rate or 0)
        low, own, high = (2 * most, 2 * rate, budget.WIDE_MARGINS * most) if key.field else (most / 2, rate, most)
        return min(max(low, own), high, 1)

    def unnoticed(self, key: MetricKey) -> float:
        """The rise that a pass rules out. One that is tolerated need not be noticed."""
        return max(self.own_margin(key), self.rules.tolerance)

    def has_thresholds(self, suite: str) -> bool:
        return any(key.suite == suite and not self.rules.excuses(key) for key, _ in self.rules.thresholds)

    def compared_on(self, key: MetricKey) -> Flags:
        """The rows behind a figure's change, wherever it is shown. A waived slice's are only behind its own."""
        table = self.tables[key.suite or ""]
        waived = (key.field, key.value) in self.rules.waived_slices(table.suite.name)
        return table.paired if waived else self.unwaived(table, table.paired)

    def unwaived(self, table: PairedLabels, rows: Flags) -> Flags:
        for field, value in self.rules.waived_slices(table.suite.name):
            rows = rows & ~table.where(field, value)
        return rows
