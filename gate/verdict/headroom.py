"""Thresholds that an unchanged model would keep."""

import math
from collections.abc import Mapping

from gate.core.policy import MetricKey
from gate.core.text import bound
from gate.stats import power
from gate.stats.table import PairedLabels


def headroom(table: PairedLabels, name: str, flip_rates: Mapping[str, float]) -> float | None:
    sides = [int(part.within.sum()) for part in table.parts(MetricKey(None, name))]
    flips = flip_rates.get(table.suite.name, power.ASSUMED_FLIPS)
    return power.headroom(sides, table.instances, flips) if all(sides) else None


def suggest_thresholds(tables: list[PairedLabels], flip_rates: Mapping[str, float]) -> dict[str, dict[str, str]]:
    """`max` and `min` as in the settings: each of the baseline's values, with room for run-to-run noise."""
    limits: dict[str, dict[str, str]] = {}
    for table in tables:
        suite = table.suite
        for name in suite.headline:
            value, room = table.old_value(MetricKey(None, name)), headroom(table, name, flip_rates)
            if value is None or room is None:
                continue
            gap = suite.is_gap(name)
            upper = gap or suite.metric(name).worse == "higher"
            limit = math.ceil((value + room) * 100) if upper else math.floor((value - room) * 100)
            if (limit < 100) if upper else (limit > 0):
                key = f"{suite.name}.{name}" if len(tables) > 1 else name
                limits.setdefault("max" if upper else "min", {})[key] = bound(limit / 100, gap)
    return limits
