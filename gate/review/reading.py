"""A run opened for a person to read: what `diff`, `review` and `correct` share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Literal

from gate.core import assets
from gate.core.corrections import Correction, misspelt, ruled_on
from gate.core.policy import Criteria, Mode
from gate.core.run import AGAIN, Baseline, BaselineInfo, Labels, PromptKey, Record, RubricId, Run
from gate.core.suite import Suite
from gate.core.summary import Summary
from gate.core.text import plural
from gate.review.filters import FACETS, Filters, folded
from gate.review.texts import RunTexts, Texts
from gate.runner.job import evaluate, make_job, open_run, read_baseline
from gate.settings.config import Settings
from gate.stats.table import PairedLabels, comparable
from gate.store import checks as last_check
from gate.store import corrections as corrections_file
from gate.store import evidence
from gate.store.evidence import StoredRun
from gate.verdict.describe import changed
from gate.verdict.summary import summarise
from gate.verdict.wording import judged_otherwise

Lasting = Literal["lasted", "two of three", "did not last", "not settled"]
ANSWERS = range(1, 2 + len(AGAIN))


@dataclass(frozen=True)
class Item:
    """One answer to a prompt, beside what it was before."""

    record: Record
    """With a person's label, if they corrected the judge's."""
    judged: Record
    ruling: Correction | None
    old: Record | None
    answer: int = 1
    step: float | None = None
    """How much worse it got; None if its label did not change."""
    flag: Literal["must pass", "new failure", "needs a ruling"] | None = None
    """Why it is to be read before the others."""
    faults: int = 0
    """On how many metrics it does badly now."""
    again: tuple["Item", ...] = ()
    """The second answer and the third, if it was asked again."""
    lasting: Lasting | None = None

    @property
    def direction(self) -> str | None:
        if self.step is None:
            return None
        return "worse" if self.step > 0 else "better" if self.step < 0 else "neither worse nor better"

    @cached_property
    def facets(self) -> dict[str, str]:
        record = self.record
        condition = record.key.variant or record.fields.get("condition", "")
        values = (record.suite, record.key.category, condition, record.label or "unjudged")
        return dict(zip(FACETS, values, strict=True))


@dataclass(frozen=True)
class Opened:
    """A run and its text in memory, so that unpacked evidence can be removed at once."""

    run: Run
    texts: RunTexts
    checked: Criteria | None

    @classmethod
    def read(cls, source: StoredRun) -> "Opened":
        with evidence.opened(source.path, source.identity, source.keep) as folder:
            run = open_run(folder)
            return cls(run, RunTexts(folder, run), last_check.last(folder))

    @cached_property
    def whole(self) -> Run:
        """With the extra prompts of a closer look, whose labels can decide a verdict too."""
        return replace(self.run, records=[*self.run.records, *self.run.closer_look])

    @cached_property
    def suites(self) -> dict[str, Suite]:
        return {setup.suite.name: setup.suite for setup in self.run.manifest.suites}


class Reading:
    def __init__(self, source: StoredRun, settings: Settings, *, named: bool, against: Path | None = None) -> None:
        """The verdict is against the `named` baseline; else as the run was last checked; else by the settings."""
        self.settings = settings
        self.now = Opened.read(source)
        self.old = Opened.read(StoredRun(against, source.identity)) if against else None
        # Never the path that the run names: evidence must not choose where we write.
        self.corrections_file = Path(settings.config.corrections_file)
        self.criteria = self._criteria(named)
        asked = self.criteria.policy
        gated = self.now.checked or self.criteria.baseline or asked.max or asked.min
        self.mode: Mode = "check" if gated else "measure"
        self._gate = evaluate(self.now.whole, "compare", replace(self.criteria, corrections=()))
        self._searched: dict[PromptKey, str] = {}

    def _criteria(self, named: bool) -> Criteria:
        checked = self.now.checked
        if checked and checked.baseline and not named:
            return checked
        baseline = read_baseline(self.settings, required=named or self.old is None)
        return replace(checked, baseline=baseline) if checked else make_job("check", self.settings, baseline).criteria

    def corrections(self) -> tuple[Correction, ...]:
        return corrections_file.read(self.settings.rule_files, self.corrections_file, required=False)

    def summary(self, corrections: Sequence[Correction]) -> Summary:
        criteria = replace(self.criteria, corrections=tuple(corrections))
        return summarise(evaluate(self.now.run, self.mode, criteria), assets.cohort())

    @cached_property
    def _covered(self) -> Labels:
        """The old run's records that can stand beside this run's."""
        olds = [{record.key: record for record in self.old.whole.records}] if self.old else []
        return {old.key: old for record in self.now.whole.records for old in comparable(record, olds)}

    @cached_property
    def before(self) -> Baseline | None:
        """What the labels are set against: the old run where it has a label, and else the baseline."""
        if self.old is None:
            return self.criteria.baseline
        # With no judge named: reading what two judges made of the same replies is a good use of `--against`.
        rubrics = {setup.suite.name: RubricId(name=setup.rubric.name) for setup in self.now.run.manifest.suites}
        runs = tuple({**run, **self._covered} for run in self._gate.before or ({},))
        return Baseline(BaselineInfo(rubrics=rubrics, runs=len(runs)), runs)

    def items(self, corrections: Sequence[Correction]) -> list[Item]:
        """Every prompt: the flagged, the other changes from worst to best, then the rest, worst first."""
        criteria = replace(self.criteria, baseline=self.before, corrections=tuple(corrections))
        evaluation, answers = evaluate(self.now.whole, "compare", criteria), defaultdict(list)
        judged, corrected = ([run.records, *run.again] for run in (self.now.whole, evaluation.run))
        for number, before, after in zip(ANSWERS, judged, corrected, strict=True):
            rulings = {record.key: ruling for record, ruling in ruled_on(before, corrections)}
            for as_judged, record in zip(before, after, strict=True):
                answers[record.key].append(Item(record, as_judged, rulings.get(record.key), None, number))
        cases = evaluation.rules.must_pass
        suites = [list(_compared(table, answers, name in cases)) for name, table in evaluation.tables.items()]
        # Among equal changes, the suite that got worst comes first.
        suites.sort(key=lambda items: -sum(item.step or 0 for item in items) / len(items))
        found = [item for items in suites for item in items]
        return sorted(
            found, key=lambda i: (i.flag != "must pass", not i.flag, i.step is None, -(i.step or 0), -i.faults)
        )

    def old_texts(self, key: PromptKey) -> Texts | None:
        return self.old.texts.of(key) if self.old and key in self._covered else None

    def texts(self, key: PromptKey) -> list[str]:
        """All that can be shown of a prompt."""
        return list(filter(None, chain(self.old_texts(key) or (), *(self.now.texts.of(key, n) for n in ANSWERS))))

    def values(self, items: Sequence[Item]) -> dict[str, list[str]]:
        """What each facet can be, in the suites' own order."""
        suites, values = self.now.suites.values(), {}
        for facet in FACETS:
            found = {item.facets[facet] for item in items} - {""}
            fields = [(suite, suite.variant if facet == "condition" else facet) for suite in suites]
            declared = [value for suite, field in fields for value in suite.values.get(field or "", ())]
            values[facet] = list(dict.fromkeys([*filter(found.__contains__, declared), *sorted(found)]))
        labels = [label for suite in suites for label in suite.answer.labels]
        return values | {"label": [*dict.fromkeys(labels), "unjudged"]}

    def matching(self, items: Iterable[Item], filters: Filters) -> list[Item]:
        chosen = {facet: values for facet in FACETS if (values := getattr(filters, facet))}
        words = folded(filters.search).split()
        within = (item for item in items if all(item.facets[facet] in values for facet, values in chosen.items()))
        return [item for item in within if all(word in self._searchable(item.record.key) for word in words)]

    def _searchable(self, key: PromptKey) -> str:
        if key not in self._searched:
            self._searched[key] = folded("\n".join((key.id, *self.texts(key))))
        return self._searched[key]

    def notes(self, corrections: Sequence[Correction]) -> tuple[str, ...]:
        """What would mislead a reader who did not know it."""
        notes = list(self._on_old_run(self.old)) if self.old else []
        notes += judged_otherwise(self._gate)[:1] if len(self._covered) < len(self.now.whole.records) else []
        used = {entry.reply_key for entry in (self.now.checked.corrections if self.now.checked else ())}
        if lacking := len(used - {entry.reply_key for entry in corrections}):
            notes.append(
                f"This run was checked with {plural(lacking, 'correction')} that {self.corrections_file} lacks, "
                "so the verdict here may differ. Work in an up-to-date checkout."
            )
        return (*notes, *misspelt(self.now.whole.records, corrections))

    def _on_old_run(self, old: Opened) -> Iterable[str]:
        if rest := [record for record in self.now.whole.records if record.key not in self._covered]:
            lent = sum(bool(comparable(record, self._gate.before)) for record in rest)
            said = f"The old run covers {len(self._covered):,} of these {len(self.now.whole.records):,} prompts."
            said += f" For {lent:,} more, the label before is the baseline's, with no old reply." if lent else ""
            yield said + (
                f" That leaves {len(rest) - lent:,} with nothing to compare with." if lent < len(rest) else ""
            )
        if _judged_by(old, self.now) != _judged_by(self.now, old):
            yield "The two runs differ in judge or rubric, so a label can change where the model did not."


def _compared(table: PairedLabels, answers: Mapping[PromptKey, list[Item]], must_pass: bool) -> Iterable[Item]:
    moves = {new.key: (place, step) for place, (step, _, new) in enumerate(changed(table))}
    faults = table.judged * sum(table.now[m.name] * m.sign + (m.sign < 0) for m in table.suite.metrics)
    for row, record in sorted(enumerate(table.records), key=lambda each: moves.get(each[1].key, (0,))[0]):
        first, *again = answers[record.key]
        old, stored = table.olds[row], table.old_runs[0][row]
        item = replace(first, old=old, step=moves.get(record.key, (0, None))[1], faults=int(faults[row]))
        if must_pass and (item.faults or not record.label or any(each.record.harm for each in again)):
            item = replace(item, flag="must pass")
        elif table.new_failures[row]:
            item = replace(item, flag="new failure")
        elif stored and stored.judge_outcome and not stored.label:
            item = replace(item, flag="needs a ruling")
        if again:
            lasting = _lasting(table, row, [each.record for each in again]) if item.direction else None
            item = replace(item, again=tuple(replace(each, old=old) for each in again), lasting=lasting)
        yield item


def _lasting(table: PairedLabels, row: int, again: list[Record]) -> Lasting | None:
    """As the verdict has it: by how many answers fall on the same side of a metric that the first one moved."""
    if not (moved := [name for name, now in table.now.items() if now[row] != table.before[name][row]]):
        return None
    labelled = [answer for answer in again if answer.label]
    if len(labelled) < len(AGAIN):
        return "not settled"
    alike = max(sum(table.hit(name, row, answer) == table.now[name][row] for answer in labelled) for name in moved)
    return "lasted" if alike == len(AGAIN) else "two of three" if alike else "did not last"


def _judged_by(one: Opened, other: Opened) -> object:
    manifest = one.run.manifest
    return manifest.judge_model, {
        s.suite.name: s.rubric.sha256 for s in manifest.suites if s.suite.name in other.suites
    }
