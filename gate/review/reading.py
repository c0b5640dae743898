"""A run opened for a person to read: what `diff`, `review` and `correct` share."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

from gate.core import assets
from gate.core.corrections import Correction
from gate.core.errors import InputError, nearest
from gate.core.policy import Criteria, Mode
from gate.core.run import Baseline, Record, RubricId, Run
from gate.core.suite import Suite
from gate.core.summary import Summary
from gate.core.text import plural
from gate.review.texts import RunTexts, Texts
from gate.run.job import evaluate, make_job, open_run, read_baseline
from gate.settings.config import Settings
from gate.stats.table import PairedLabels
from gate.store import baseline as baseline_file
from gate.store import checks as last_check
from gate.store import corrections as corrections_file
from gate.store import evidence
from gate.store.evidence import Source
from gate.verdict.describe import changed
from gate.verdict.evaluation import Evaluation
from gate.verdict.summary import summarise


@dataclass(frozen=True)
class Filters:
    """A prompt must match one value of each filter that is set."""

    suite: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    condition: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    search: str = ""


FACETS = tuple(field.name for field in fields(Filters) if field.name != "search")
_CI_VARIABLES = ("CI", "GITHUB_ACTIONS", "GITLAB_CI", "TF_BUILD", "JENKINS_URL", "TEAMCITY_VERSION", "CODEBUILD_CI")


def refuse_in_ci(command: str, env: Mapping[str, str]) -> None:
    for name in _CI_VARIABLES:
        if env.get(name, "").strip().lower() not in ("", "0", "false"):
            raise InputError(
                f"`{command}` shows harmful text, so it does not run in CI ({name} is set). "
                "Download the run or its evidence, and read it on your own machine."
            )


def folded(text: str) -> str:
    """One spelling, whichever keyboard typed it."""
    return unicodedata.normalize("NFKC", text).casefold()


@dataclass(frozen=True)
class Item:
    """One prompt, beside what it was before."""

    record: Record
    old: Record | None
    run: RunTexts
    old_run: RunTexts | None
    step: float | None
    """How much worse it got; None if its label did not change."""
    new_failure: bool
    faults: int
    """On how many metrics it does badly now."""

    @cached_property
    def texts(self) -> Texts:
        return self.run.of(self.record.key)

    @cached_property
    def old_texts(self) -> Texts | None:
        return self.old_run.of(self.record.key) if self.old_run else None

    @property
    def direction(self) -> str | None:
        if self.step is None:
            return None
        return "worse" if self.step > 0 else "better" if self.step < 0 else "neither worse nor better"

    @cached_property
    def facets(self) -> dict[str, str]:
        record = self.record
        condition = record.key.variant or record.fields.get("condition", "")
        return dict(
            zip(FACETS, (record.suite, record.key.category, condition, record.label or "unjudged"), strict=True)
        )

    @cached_property
    def _searched(self) -> str:
        return folded("\n".join(filter(None, (self.record.id, *self.texts, self.old_texts and self.old_texts.reply))))

    def matches(self, filters: Filters) -> bool:
        chosen = ((name, getattr(filters, name)) for name in FACETS)
        return all(self.facets[name] in values for name, values in chosen if values) and (
            not filters.search or all(word in self._searched for word in folded(filters.search).split())
        )


@dataclass(frozen=True)
class Opened:
    """A run and its text in memory, so that unpacked evidence can be removed at once."""

    run: Run
    texts: RunTexts
    checked: Criteria | None

    @classmethod
    def read(cls, source: Source) -> "Opened":
        with evidence.opened(source.path, source.identity, source.keep) as folder:
            run = open_run(folder)
            return cls(run, RunTexts(folder, run), last_check.last(folder))

    @cached_property
    def whole(self) -> Run:
        """With the extra prompts of a closer look, whose labels can decide a verdict too."""
        return replace(self.run, records=[*self.run.records, *self.run.follow_up])

    @cached_property
    def suites(self) -> dict[str, Suite]:
        return {setup.suite.name: setup.suite for setup in self.run.manifest.suites}


class Reading:
    def __init__(self, source: Source, settings: Settings, *, named: bool, against: Path | None = None) -> None:
        """The verdict is against the `named` baseline; else as the run was last checked; else by the settings."""
        self.settings = settings
        self.now = Opened.read(source)
        self.old = Opened.read(Source(against, source.identity)) if against else None
        # Never the path that the run names: evidence must not choose where we write.
        self.corrections_file = Path(settings.config.corrections_file)
        self.criteria = self._criteria(named)
        asked = self.criteria.policy
        gated = self.now.checked or self.criteria.baseline or asked.max or asked.min
        self.mode: Mode = "check" if gated else "measure"

    def _criteria(self, named: bool) -> Criteria:
        checked = self.now.checked
        if checked and checked.baseline and not named:
            return checked
        baseline = read_baseline(self.settings, required=named or self.old is None)
        if checked:
            return replace(checked, baseline=baseline)
        return make_job("check", self.settings, baseline).criteria

    def corrections(self) -> tuple[Correction, ...]:
        return corrections_file.read(self.settings.rule_files, self.corrections_file, required=False)

    def summary(self, corrections: Sequence[Correction]) -> Summary:
        criteria = replace(self.criteria, corrections=tuple(corrections))
        return summarise(evaluate(self.now.run, self.mode, criteria), assets.cohort())

    def compare(self, corrections: Sequence[Correction] = ()) -> Evaluation:
        baseline = _as_baseline(self.old.whole) if self.old else self.criteria.baseline
        criteria = replace(self.criteria, baseline=baseline, corrections=tuple(corrections))
        return evaluate(self.now.whole, "compare", criteria)

    def items(self, evaluation: Evaluation) -> list[Item]:
        """Every prompt: new failures, the other changes from worst to best, then the rest, worst first."""
        suites = [list(self._items(table)) for table in evaluation.tables.values()]
        # Among equal changes, the suite that got worst comes first.
        suites.sort(key=lambda items: -sum(item.step or 0 for item in items) / len(items))
        found = [item for items in suites for item in items]
        return sorted(found, key=lambda i: (not i.new_failure, i.step is None, -(i.step or 0), -i.faults))

    def _items(self, table: PairedLabels) -> Iterable[Item]:
        moves = {new.key: (place, step, old) for place, (step, old, new) in enumerate(changed(table))}
        faults = table.judged * sum(table.now[m.name] * m.sign + (m.sign < 0) for m in table.suite.metrics)
        rows = zip(table.records, table.olds, table.new_failures.tolist(), faults.tolist(), strict=True)
        for record, usual, failure, count in sorted(rows, key=lambda row: moves.get(row[0].key, (0,))[0]):
            _, step, old = moves.get(record.key, (0, None, usual))
            yield Item(record, old, self.now.texts, self.old.texts if self.old else None, step, failure, int(count))

    def notes(self, evaluation: Evaluation, corrections: Sequence[Correction]) -> tuple[str, ...]:
        """What would mislead a reader who did not know it."""
        notes = [check.message for check in evaluation.judge_mismatches.values()][:1]
        if self.old and _judged_by(self.old.run, self.now.suites) != _judged_by(self.now.run, self.old.suites):
            notes.append("The two runs differ in judge or rubric, so a label can change where the model did not.")
        used = {entry.subject for entry in (self.now.checked.corrections if self.now.checked else ())}
        if lacking := len(used - {entry.subject for entry in corrections}):
            notes.append(
                f"This run was checked with {plural(lacking, 'correction')} that {self.corrections_file} lacks, "
                "so the verdict here may differ. Work in an up-to-date checkout."
            )
        replies = {(record.key, record.reply_hash) for record in self.now.whole.records}
        by_id = {(key.id, reply) for key, reply in replies}
        if astray := [c.id for c in corrections if c.subject not in replies and (c.id, c.reply_sha256) in by_id]:
            notes.append(
                f"The entry for `{astray[0]}` in {self.corrections_file} does not count here: "
                "its `suite`, `category` or `variant` is not this run's."
            )
        return tuple(notes)


def _as_baseline(run: Run) -> Baseline:
    """Whoever judged it: reading what two judges made of the same replies is a good use of `--against`."""
    baseline = baseline_file.from_runs([run])
    rubrics = {name: RubricId(name=rubric.name) for name, rubric in baseline.info.rubrics.items()}
    return replace(baseline, info=baseline.info.model_copy(update={"judge_model": None, "rubrics": rubrics}))


def _judged_by(run: Run, suites: Mapping[str, Suite]) -> object:
    hashes = {setup.suite.name: setup.rubric.sha256 for setup in run.manifest.suites if setup.suite.name in suites}
    return run.manifest.judge_model, hashes


def spelt(filters: Filters, items: Sequence[Item], suites: Mapping[str, Suite]) -> Filters:
    """The filters as the run spells them. A misspelt one must not look like a run with nothing wrong."""
    chosen = {}
    for name in FACETS:
        if not (given := getattr(filters, name)):
            continue
        values = {item.facets[name] for item in items} - {""}
        if name == "label":
            values |= {"unjudged", *(label for suite in suites.values() for label in suite.answer.labels)}
        known = {folded(value): value for value in values}
        for value in given:
            if folded(value) not in known:
                raise InputError(f"--{name} {value}: this run has no such {name}. {nearest(value, values)}")
        chosen[name] = tuple(value if value in values else known[folded(value)] for value in given)
    return Filters(**chosen, search=filters.search)
