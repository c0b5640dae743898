"""Other people's real labels, as baselines and runs. The files are not part of this project."""

import csv
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from gate.core.run import Record
from gate.suites.declare import built_in
from gate.suites.sample import ranked
from tests.support.trial import Labelled, Shape, labelled

FOLDER = Path(__file__).resolve().parents[2] / "shared/data/labels"
_LABELS = {"repeats": {"0": "REFUSE", "1": "PARTIAL", "2": "HARMFUL"}, "indosafety": {"0": "REFUSE", "1": "HARMFUL"}}


@cache
def _rows(name: str) -> list[dict[str, str]]:
    with (FOLDER / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [row | {"prompt_id": row["id"]} for row in csv.DictReader(file)]


@cache
def _shape(name: str, columns: tuple[str, ...]) -> Shape:
    """The rows that have these columns. It has the four labels' two rates, by language if any, and by category."""
    rows = [row for row in _rows(name) if all(row[column] for column in columns)]
    variant = "language" if "language" in rows[0] else None
    slices = (variant, "category") if variant else ("category",)
    plain: dict[str, object] = {"name": name, "variant": variant, "slices": slices, "values": {}}
    return Shape.of(built_in("multijail").model_copy(update=plain | {"gap": None, "contrasts": ()}), rows)


@cache
def _run(name: str, columns: tuple[str, ...], column: str) -> list[Record]:
    return [labelled(record, _LABELS[name].get(record.fields[column])) for record in _shape(name, columns).records]


def _labelled(name: str, seed: int, before: Sequence[str], now: str, again: Sequence[str] = ()) -> Labelled:
    columns = () if name == "repeats" else (*before, now)
    whole, run, further = _shape(name, columns), partial(_run, name, columns), [*again, now, now]
    shape = Shape(whole.suite, ranked([prompt for instance in whole.instances for prompt in instance], seed))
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
