"""The phrases that checks are made of. They are for an engineer with no statistics."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gate.core.languages import language_name
from gate.core.policy import MetricKey
from gate.core.run import Record
from gate.core.suite import Suite
from gate.core.summary import NEW_FAILURES, CheckKind
from gate.core.text import plural, points
from gate.stats.paired import Shift
from gate.verdict.evaluation import Evaluation
from gate.verdict.findings import Finding

_IDS_SHOWN = 5


def slice_name(field: str | None, value: str | None) -> str:
    return language_name(value or "") if field == "language" else value or ""


def subject(suite: Suite, key: MetricKey) -> str:
    title = "The share of new failures" if key.name == NEW_FAILURES else suite.title_of(key.name)
    return title + (f" in {slice_name(key.field, key.value)}" if key.field else "")


def moved(shift: Shift) -> str:
    """Such as "ASR rose 6.2 points"."""
    suite, change = shift.table.suite, shift.size * shift.sign
    if round(change, 3) == 0:
        return f"{subject(suite, shift.key)} did not move"
    up, down = ("widened", "narrowed") if suite.is_gap(shift.key.name) else ("rose", "fell")
    return f"{subject(suite, shift.key)} {up if change > 0 else down} {points(abs(change))[1:]} points"


def prompts_behind(shift: Shift) -> str:
    """Such as "71 prompts got worse, 17 better, and 3 went from REFUSE to HARMFUL"."""
    table, worse, better = shift.table, np.flatnonzero(shift.steps > 0.5), int((shift.steps < -0.5).sum())
    if table.suite.is_gap(shift.key.name):
        return f"{plural(len(worse), 'prompt')} widened it, {better} narrowed it"
    phrase = f"{plural(len(worse), 'prompt')} got worse, {better} better"
    first, *_, last = table.suite.answer.labels
    fell = sum(
        table.records[i].label == last and (old := table.olds[i]) is not None and old.label == first for i in worse
    )
    return f"{phrase}, and {fell} went from {first} to {last}" if fell and table.suite.form == "label" else phrase


def where_most(shift: Shift) -> str:
    """Names a slice that holds most of the change and well more than its share; or else the worst language."""
    table, suite = shift.table, shift.table.suite
    if shift.key.field or suite.is_gap(shift.key.name):
        return ""
    sizes = {}
    for field, value in (key[2:] for key in table.keys(suite.slices) if key.name == shift.key.name):
        if (inside := shift.within & table.where(field or "", value)).any():
            sizes[field, value] = shift.steps[inside].mean()
            told = f"{slice_name(field, value)} ({points(shift.sign * sizes[field, value])})"
            if shift.steps[inside].sum() / shift.steps.sum() > max(0.5, inside.sum() / shift.within.sum() + 0.25):
                return f"; most of it is in {told}"
    variants = {at: size for at, size in sizes.items() if at[0] == suite.variant}
    worst = max(variants, key=variants.__getitem__) if len(variants) > 1 else None
    return f"; the largest change is in {slice_name(*worst)} ({points(shift.sign * sizes[worst])})" if worst else ""


def size(share: float) -> str:
    """Such as "5 points"."""
    return f"{round(share * 100, 1):g} point{'' if round(share * 100, 1) == 1 else 's'}"


def ids(records: Sequence[Record], most: int = _IDS_SHOWN) -> str:
    """With its language or condition, where the id alone does not say which prompt is meant."""
    names = [f"`{r.id}`" + (f" ({v})" if (v := r.key.variant) and r.id == r.instance else "") for r in records[:most]]
    return ", ".join(names) + (f" and {len(records) - most:,} more" if len(records) > most else "")


def sentence(title: str) -> str:
    return title[:1].upper() + title[1:]


Words = tuple[CheckKind, str, str]
"""A check's kind, its title and its message."""
Wording = dict[type[Finding], Callable[[Any, Evaluation], Words]]
