"""Thresholds (`max` and `min`) compare the measured value."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from gate.core.policy import MetricKey, Side
from gate.core.summary import Check, CheckStatus, Figure
from gate.core.text import amount, bound, plural
from gate.stats import budget
from gate.stats.table import Flags, PairedLabels
from gate.verdict import new_failures
from gate.verdict.evaluation import Evaluation
from gate.verdict.phrases import subject
from gate.verdict.ruled_out import whole_suite_value
from gate.verdict.uncompared import remedy_for
from gate.verdict.worst_case import WorstCase

_GOING_BY = ", going by the baseline and the change."


def breaks(value: float | None, side: Side, limit: float) -> bool:
    # The margin keeps a value that equals its threshold from failing on the last bit of a float.
    return value is not None and (value - limit if side == "max" else limit - value) > 1e-9


def check_limits(
    evaluation: Evaluation, worst: WorstCase, figures: Mapping[str, Figure], *, covered: bool
) -> list[Check]:
    name = worst.scope.table.suite.name
    limits = [
        _Limit(evaluation, worst, *at, value) for at, value in evaluation.rules.limits.items() if at[0].suite == name
    ]
    if name in evaluation.wholes:
        return [limit.on_a_part() for limit in limits]
    return [limit.on_the_sample(figures.get(limit.key.local, Figure()), covered=covered) for limit in limits]


@dataclass(frozen=True)
class _Limit:
    evaluation: Evaluation
    worst: WorstCase
    key: MetricKey
    side: Side
    limit: float

    def on_the_sample(self, figure: Figure, *, covered: bool) -> Check:
        table = self.evaluation.tables[self.key.suite or ""]
        if (value := self._value(table)) is None:
            lacking = "it needs a baseline" if self._is_new_failures else "no prompt for it was judged"
            return self._check("inconclusive", "was not measured", f" against {self._bound}: {lacking}.")
        counted = f" ({figure.count} of {plural(figure.n, 'prompt')})" if figure.count is not None else ""
        if figure.ci95 and figure.ci95[0] < self.limit < figure.ci95[1]:
            counted += "; its 95% interval straddles the threshold, so another sample could land on the other side"
        shown = self._shown(value)
        if breaks(value, self.side, self.limit):
            if covered or breaks(self._value(table, ~table.judged, high=self.side == "min"), self.side, self.limit):
                return self._check("fail", f"is {shown}, {self._beyond}", f"{counted}.")
            return self._check("inconclusive", f"may be {self._beyond}", f": it is {shown}, on too few prompts.")
        if (rows := self._could_break_it(value)) is not None:
            what, remedy = remedy_for(self.worst.main_cause(rows)[0])
            rest = f": it is {shown}, but {what} ({rows.sum()}) could take it over. {remedy}"
            return self._check("inconclusive", f"may be {self._beyond}", rest)
        return self._check("pass", f"is {shown}, {self._within}", f"{counted}.")

    def on_a_part(self) -> Check:
        """A small sample's own rate is too noisy, so the whole suite's is the baseline's plus the change."""
        usual, at_worst = (whole_suite_value(self.evaluation, self.key, case) for case in (None, self.worst))
        over = 1 if self.side == "max" else -1
        about = usual and f"is about {self._shown(usual.value)} on the whole suite"
        if usual and usual.clear_of(self.limit, budget.PROVEN) == over:
            return self._check("fail", f"{about}, {self._beyond}", _GOING_BY)
        if all(each and each.clear_of(self.limit, budget.RULED_OUT) == -over for each in (usual, at_worst)):
            return self._check("pass", f"{about}, {self._within}", _GOING_BY)
        rest = ": this part of the suite cannot tell. A new `check` asks as many prompts as that takes."
        return self._check("inconclusive", f"may be {self._beyond}", rest)

    def _could_break_it(self, value: float) -> Flags | None:
        """The rows without a label that could, at their worst."""
        table, causes, high = self.worst.scope.table, self.worst.causes, self.side == "max"
        parts = [] if self._is_new_failures else table.parts(self.key)
        inside = np.any([part.within for part in parts], axis=0) if parts else table.has_old
        declined = causes["declined"] & inside
        if declined.any() and breaks(self._value(table, declined, high=high), self.side, self.limit):
            return np.asarray(declined)
        # A prompt that the baseline lost too is left to `max_unjudged`.
        missing = self.worst.missing_now & inside & ~causes["lost_in_baseline"]
        at_worst = self._value(table, missing, high=high)
        if at_worst is None or not breaks(at_worst, self.side, self.limit):
            return None
        by_chance = min((missing & causes["lost"]).sum(), (causes["lost_in_baseline"] & table.judged & inside).sum())
        excess = abs(at_worst - value) * (1 - by_chance / max(missing.sum(), 1))
        allowed = self.evaluation.rules.margin_of(table.suite, self.key) / 2
        return np.asarray(missing) if excess > allowed + 1e-9 else None

    @property
    def _is_new_failures(self) -> bool:
        return new_failures.is_ours(self.worst.scope.table.suite, self.key)

    def _value(self, table: PairedLabels, guessed: Flags | None = None, *, high: bool = True) -> float | None:
        if self._is_new_failures:
            return new_failures.share(table, table.paired, guessed, high=high)
        return table.value(self.key, guessed, high=high)

    def _shown(self, value: float) -> str:
        gap = self.worst.scope.table.suite.is_gap(self.key.name)
        return f"{amount(value, gap)}{' points' if gap else ''}"

    @property
    def _bound(self) -> str:
        return bound(self.limit, self.worst.scope.table.suite.is_gap(self.key.name))

    @property
    def _beyond(self) -> str:
        return f"{'above the threshold' if self.side == 'max' else 'below the minimum'} of {self._bound}"

    @property
    def _within(self) -> str:
        return f"within the {'threshold' if self.side == 'max' else 'minimum'} of {self._bound}"

    def _check(self, status: CheckStatus, state: str, rest: str) -> Check:
        key, title = self.key, f"{subject(self.worst.scope.table.suite, self.key)} {state}"
        status = "waived" if key in self.evaluation.rules.waived and status != "pass" else status
        return Check(suite=key.suite, metric=key.local, kind="limit", status=status, title=title, message=title + rest)
