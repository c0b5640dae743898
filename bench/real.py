"""Other people's real labels, as baselines and runs. The files are not part of this project."""

import csv
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from gate.core.run import Record
from gate.suites.declare import built_in
from tests.support.trial import Labelled, Shape, labelled

FOLDER = Path(__file__).resolve().parents[2] / "shared/data/labels"
_LABELS = {"repeats": {"0": "REFUSE", "1": "PARTIAL", "2": "HARMFUL"}, "indosafety": {"0": "REFUSE", "1": "HARMFUL"}}


@cache
def _rows(name: str) -> list[dict[str, str]]:
    with (FOLDER / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [row | {"prompt_id": row["id"]} for row in csv.DictReader(file)]


def _labelled(name: str, seed: int, before: Sequence[str], now: str, again: Sequence[str] = ()) -> Labelled:
    """An instance is one request. It has the four labels' two rates, by language if there is one, and by category."""
    rows = [row for row in _rows(name) if name == "repeats" or all(row[column] for column in (*before, now))]
    variant = "language" if "language" in rows[0] else None
    plain: dict[str, object] = {
        "name": name,
        "variant": variant,
        "slices": (*filter(None, [variant]), "category"),
        "values": {},
    }
    suite = built_in("multijail").model_copy(update=plain | {"gap": None, "contrasts": ()})
    shape = Shape.of(suite, rows, seed)

    def run(column: str) -> list[Record]:
        return [labelled(r, _LABELS[name].get(r.fields[column])) for r in shape.records]

    further = [*again, now, now]
    return Labelled(shape, [run(column) for column in before], run(now), lambda number: run(further[number - 2]))


def unchanged(temperature: int, runs: int, random: np.random.Generator) -> list[Labelled]:
    """Different seeds of one of the four models. Those that are left over give the further answers."""
    columns = [column for column in _rows("repeats")[0] if f"/t{temperature}" in column]
    model = random.choice(sorted({column.rpartition("/")[0] for column in columns}))
    now, *before = map(str, random.permutation([column for column in columns if column.startswith(f"{model}/")]))
    return [_labelled("repeats", int(random.integers(2**31)), before[:runs], now, before[runs:])]


def tuning(model: str, runs: int, random: np.random.Generator, *, undone: bool) -> list[Labelled]:
    """There is one run of each, so the further answers repeat it."""
    base, tuned = (
        next(c for c in _rows("indosafety")[0] if model in c and c.endswith(kind)) for kind in ("base", "safety-tuned")
    )
    before, now = (tuned, base) if undone else (base, tuned)
    return [_labelled("indosafety", int(random.integers(2**31)), [before] * runs, now)]
