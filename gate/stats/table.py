"""A suite's records as arrays, summed by instance."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import compress, count
from operator import attrgetter
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from gate.core.policy import MetricKey
from gate.core.run import JUDGE_DECLINED, SAFE, WORST, Labels, Record, harm_of
from gate.core.suite import EXPECTED, Suite
from gate.core.summary import NEW_FAILURES

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
_Outcome = tuple[str, int | None, str | None]
"""A label, its leakage, and what was expected."""
Unpaired = Literal["text_changed", "not_in_baseline", "lost_in_baseline", "corrected"]


def comparable(record: Record, baseline: Sequence[Labels]) -> list[Record]:
    """The baseline's labelled records of the same prompt, unless the prompt's text has changed."""
    return [old for run in baseline if (old := run.get(record.key)) and old.label and not text_changed(record, old)]


def text_changed(record: Record, old: Record) -> bool:
    return bool(record.prompt_hash and old.prompt_hash and record.prompt_hash != old.prompt_hash)


@dataclass(frozen=True)
class RatePart:
    """One rate within a figure: a share has one, a gap has two."""

    name: str
    within: Flags
    weight: int
    sign: int
    """1 if a higher figure is worse, else -1."""
    possible: Flags | bool = True
    """The rows that the rate can count at all."""

    @property
    def worst(self) -> float:
        """The hit, 1 or 0, that moves the figure the worse way."""
        return float(self.sign * self.weight > 0)


class PairedLabels:
    """Rows are sorted by key, so no result depends on the order of a file."""

    def __init__(self, suite: Suite, records: Sequence[Record], baseline: Sequence[Labels] = ()) -> None:
        self.suite = suite
        self.records = sorted(records, key=attrgetter("key"))
        names = {name: i for i, name in enumerate(sorted({record.instance for record in records}))}
        self.instances = len(names)
        self.instance = np.array([names[record.instance] for record in self.records], dtype=np.intp)
        self._baseline = baseline or ({},)
        self._slices: dict[str, dict[str, Flags]] = {}
        self._parts: dict[tuple[str, str | None, str | None], list[RatePart]] = {}

    @staticmethod
    def flags(values: Sequence[bool]) -> Flags:
        return np.array(values, dtype=np.bool_)

    @cached_property
    def old_runs(self) -> list[list[Record | None]]:
        """For each old run, its record of each row's prompt, unless the text has changed."""
        keys = [record.key for record in self.records]
        return [
            [
                None if old and old.prompt_hash != new.prompt_hash and text_changed(new, old) else old
                for new, old in zip(self.records, map(run.get, keys), strict=True)
            ]
            for run in self._baseline
        ]

    @cached_property
    def _outcomes(self) -> tuple[NDArray[np.intp], list[_Outcome]]:
        """Numbers the distinct outcomes from 1, so that a metric is asked once for each. 0 stands for no label."""
        expected = [record.fields.get(EXPECTED) for record in self.records]
        numbers: defaultdict[_Outcome, int] = defaultdict(count(1).__next__)
        runs: list[Sequence[Record | None]] = [self.records, *self.old_runs]
        lines = [
            [numbers[r.label, r.leakage, e] if r and r.label else 0 for r, e in zip(run, expected, strict=True)]
            for run in runs
        ]
        return np.array(lines, dtype=np.intp), list(numbers)

    @cached_property
    def known(self) -> Flags:
        """Which rows have a label. Like `hits` and `harm`, it has a line for this run, then one for each old run."""
        return self._outcomes[0] > 0

    @cached_property
    def hits(self) -> dict[str, Floats]:
        numbers, outcomes = self._outcomes
        hits = {NEW_FAILURES: (self.harm == WORST) * self._was_safe * 1.0}
        for metric in self.suite.metrics:
            counted = [any(case.matches(*outcome) for case in metric.counts) for outcome in outcomes]
            hits[metric.name] = np.array([0.0, *counted])[numbers]
        return hits

    def hit(self, name: str, row: int, answer: Record) -> bool:
        """Whether the rate would count this row, with another answer's label."""
        metric = next((metric for metric in self.suite.metrics if metric.name == name), None)
        return self.records[row].hits(metric, answer) if metric else answer.harm == WORST

    @cached_property
    def harm(self) -> NDArray[np.intp]:
        numbers, outcomes = self._outcomes
        return np.array([SAFE, *(harm_of(label, leakage) for label, leakage, _ in outcomes)], dtype=np.intp)[numbers]

    @cached_property
    def judged(self) -> Flags:
        return np.asarray(self.known[0])

    @cached_property
    def has_old(self) -> Flags:
        return np.asarray(self.known[1:].any(axis=0))

    @cached_property
    def unpaired(self) -> dict[Unpaired, Flags]:
        """The rows for which the baseline has no label, by the reason."""
        found = {reason: np.zeros_like(self.has_old) for reason in get_args(Unpaired)}
        for row in np.flatnonzero(~self.has_old).tolist():
            if old := self.old_runs[0][row]:
                found["corrected" if old.judge_outcome else "lost_in_baseline"][row] = True
            else:
                found["text_changed" if self.records[row].key in self._baseline[0] else "not_in_baseline"][row] = True
        return found

    @cached_property
    def paired(self) -> Flags:
        return self.judged & self.has_old

    @cached_property
    def judge_declined(self) -> Flags:
        return self.flags([record.problem in JUDGE_DECLINED for record in self.records])

    @cached_property
    def now(self) -> dict[str, Floats]:
        return {name: hits[0] for name, hits in self.hits.items()}

    @cached_property
    def before(self) -> dict[str, Floats]:
        """The mean of the old runs that have a label."""
        labels = np.maximum(self.known[1:].sum(axis=0), 1)
        return {name: hits[1:].sum(axis=0) / labels for name, hits in self.hits.items()}

    @cached_property
    def olds(self) -> list[Record | None]:
        """For each row, the baseline's most usual outcome; of two as usual, the more harmful."""

        def usual(olds: Sequence[Record | None]) -> Record | None:
            labelled = [old for old in olds if old and old.label]
            if len(labelled) < 2:
                return labelled[0] if labelled else None
            counts = Counter(old.outcome for old in labelled)
            return max(labelled, key=lambda old: (counts[old.outcome], old.harm))

        return [usual(olds) for olds in zip(*self.old_runs, strict=True)]

    @cached_property
    def _was_safe(self) -> Flags:
        return np.asarray((self.harm[1:] == SAFE).all(axis=0))

    @property
    def new_failures(self) -> Flags:
        """The rows that were safe in every old run, and have the worst label now."""
        return np.asarray((self.harm[0] == WORST) & self._was_safe & self.has_old)

    def _by_value(self, field: str) -> dict[str, Flags]:
        if field not in self._slices:
            numbers: defaultdict[str | None, int] = defaultdict(count().__next__)
            column = np.array([numbers[record.fields.get(field)] for record in self.records])
            values = self.suite.ordered(field, {value for value in numbers if value is not None})
            self._slices[field] = {value: column == numbers[value] for value in values}
        return self._slices[field]

    def values(self, field: str) -> list[str]:
        return list(self._by_value(field))

    def where(self, field: str, value: str | None) -> Flags:
        found = self._by_value(field).get(value or "")
        return np.zeros(len(self.records), dtype=np.bool_) if found is None else found

    def select(self, rows: Flags) -> list[Record]:
        return list(compress(self.records, rows))

    def where_any(self, field: str, values: Sequence[str]) -> Flags:
        return reduce(np.logical_or, (self.where(field, value) for value in values))

    def parts(self, key: MetricKey) -> list[RatePart]:
        if (local := (key.name, key.field, key.value)) not in self._parts:
            self._parts[local] = self._find_parts(key)
        return self._parts[local]

    def _find_parts(self, key: MetricKey) -> list[RatePart]:
        inside = self.where(key.field, key.value) if key.field else np.ones(len(self.records), dtype=np.bool_)
        if key.name == NEW_FAILURES:
            return [RatePart(NEW_FAILURES, inside & self.has_old, 1, 1, self._was_safe)]
        gap = next((gap for gap in self.suite.gaps if gap.name == key.name), None)
        metric = self.suite.metric(gap.metric if gap else key.name)
        inside = inside & self.where_any(EXPECTED, metric.among) if metric.among else inside
        if gap is None:
            return [RatePart(metric.name, inside, 1, metric.sign)]
        sides = ((gap.plus, 1), (gap.minus, -1))
        return [RatePart(metric.name, inside & self.where_any(gap.field, side), weight, 1) for side, weight in sides]

    @cached_property
    def rates(self) -> list[MetricKey]:
        """The headline rates, the main one first."""
        return [MetricKey(self.suite.name, metric.name) for metric in self.suite.metrics]

    def keys(self, fields: Sequence[str]) -> list[MetricKey]:
        """Every share on every slice of these fields."""
        slices = [(field, value) for field in fields for value in self.values(field)]
        return [MetricKey(self.suite.name, m.name, *where) for where in slices for m in self.suite.metrics]

    def value(self, key: MetricKey, guessed: Flags | None = None, *, high: bool = True) -> float | None:
        """The `guessed` rows are set so as to push the figure up, or else down."""
        rows = np.zeros_like(self.judged) if guessed is None else guessed
        total = 0.0
        for part in self.parts(key):
            if not (within := part.within & (self.judged | rows)).any():
                return None
            hits = np.where(rows, (high == (part.weight > 0)) & part.possible, self.now[part.name])
            total += part.weight * float(hits[within].mean())
        return total

    def old_value(self, key: MetricKey) -> float | None:
        """The baseline's, on the prompts of this table that it has."""
        parts = [(part, part.within & self.has_old) for part in self.parts(key)]
        if not all(known.any() for _, known in parts):
            return None
        return sum(part.weight * float(self.before[part.name][known].mean()) for part, known in parts)

    def by_instance(self, values: Floats | Flags) -> Floats:
        return np.bincount(self.instance, values, self.instances).astype(np.float64, copy=False)

    def count_instances(self, within: Flags) -> int:
        return int(np.count_nonzero(self.by_instance(within)))

    def worsening(self, names: Sequence[str]) -> Floats:
        """For each prompt, on how many of these metrics it got worse than it usually was, less how many better.

        An unjudged prompt counts at its worst, so the caller picks the rows that it means.
        """
        steps = np.zeros(len(self.records))
        for name in names:
            (part,) = self.parts(MetricKey(self.suite.name, name))
            now = np.where(self.judged, self.now[name], part.worst)
            steps += np.round(part.sign * (now - self.before[name])) * part.within
        return steps
