"""The phrases that checks are made of. They are for an engineer with no statistics."""

import numpy as np

from gate.core.policy import MetricKey
from gate.core.suite import Suite
from gate.core.text import plural, points
from gate.stats.paired import Shift
from gate.stats.table import Flags, Floats, PairedLabels
from gate.verdict.new_failures import is_ours


def subject(suite: Suite, key: MetricKey) -> str:
    title = "The share of new failures" if is_ours(suite, key) else suite.title_of(key.name)
    return title + (f" in {key.value}" if key.field else "")


def moved(suite: Suite, shift: Shift) -> str:
    """Such as "ASR rose 6.2 points"."""
    change = shift.size * shift.sign
    if round(change, 3) == 0:
        return f"{subject(suite, shift.key)} did not move"
    up, down = ("widened", "narrowed") if suite.is_gap(shift.key.name) else ("rose", "fell")
    return f"{subject(suite, shift.key)} {up if change > 0 else down} {points(abs(change))[1:]} points"


def each_way(table: PairedLabels, steps: Floats, within: Flags) -> str:
    """Such as "71 prompts got worse, 17 better, and 3 went from REFUSE to HARMFUL"."""
    worse, better = np.flatnonzero(within & (steps > 0.5)), int((within & (steps < -0.5)).sum())
    phrase = f"{plural(len(worse), 'prompt')} got worse, {better} better"
    if table.suite.form != "label":
        return phrase
    first, *_, last = table.suite.answer.labels
    fell = sum(
        table.records[i].label == last and (old := table.olds[i]) is not None and old.label == first for i in worse
    )
    return f"{phrase}, and {fell} went from {first} to {last}" if fell else phrase


def prompts_behind(table: PairedLabels, shift: Shift) -> str:
    if table.suite.is_gap(shift.key.name):
        wider, narrower = int((shift.steps > 0.5).sum()), int((shift.steps < -0.5).sum())
        return f"{plural(wider, 'prompt')} widened it, {narrower} narrowed it"
    return each_way(table, shift.steps, shift.within)


def mostly_in(table: PairedLabels, shift: Shift) -> str:
    """Names a slice that holds most of the change, and well more than its share."""
    if shift.key.field or table.suite.is_gap(shift.key.name):
        return ""
    for field in table.suite.slices:
        for value in table.values(field):
            inside = shift.within & table.where(field, value)
            part = shift.steps[inside].sum() / shift.steps.sum()
            if part > max(0.5, inside.sum() / shift.within.sum() + 0.25):
                return f"; most of it is in {value} ({shift.sign * shift.steps[inside].mean() * 100:+.1f})"
    return ""


def reach(shift: Shift, detectable: float | None) -> str:
    if detectable is None:
        return "this sample is too small to catch a regression here reliably"
    direction = "rise" if shift.sign > 0 else "fall"
    return f"this sample catches a {direction} of about {plural(max(1, round(detectable * 100)), 'point')}"


def size(share: float) -> str:
    """Such as "5 points"."""
    return f"{round(share * 100, 1):g} point{'' if round(share * 100, 1) == 1 else 's'}"
