"""Inputs and flags, which a change can edit, may make the base's rules stricter and never looser."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gate.core.errors import Inconclusive
from gate.core.files.local import Files
from gate.core.policy import MetricKey
from gate.core.run import Baseline
from gate.reports.markdown import ACCEPT_LABEL
from gate.settings.config import Config
from gate.settings.file import Layer
from gate.suites.declare import BUILT_IN, declared

_Test = Callable[[Any, Any], bool]
"""Whether a given value is at least as strict as the base's."""


def _no_more(given: float, base: float) -> bool:
    return given <= base


def _same(given: object, base: object) -> bool:
    return given == base


def _no_narrower(given: Sequence[str], base: Sequence[str]) -> bool:
    return not given or (bool(base) and set(given) >= set(base))


def _no_smaller(given: object, base: object) -> bool:
    def size(limit: object) -> tuple[float, bool]:
        return (limit if isinstance(limit, int) else math.inf), limit is None

    return size(given) >= size(base)


_ALWAYS: dict[tuple[str, str], _Test] = {
    **{("gate", name): _no_more for name in ("tolerance", "margin", "max_unjudged")},
    **{("gate", name): _same for name in ("waivers", "controls", "calibration", "corrections")},
    **{("run", name): _no_narrower for name in ("conditions", "categories")},
    ("run", "seed"): _same,
}
# A team may well keep these in its workflow. They are the base's only once its settings name them.
_IF_SET: dict[tuple[str, str], _Test] = {
    ("run", "limit"): _no_smaller,
    **{("run", name): _same for name in ("datasets", "revision")},
    **{("judge", name): _same for name in ("model", "rubric")},
}


def without_loosening(file: Layer, given: Layer, merge: Callable[[Layer, Layer], Config], notes: list[str]) -> Layer:
    """`given`, less each setting that would loosen those of the base's `file`."""
    tests = _ALWAYS | {(name, key): test for (name, key), test in _IF_SET.items() if key in file.get(name, {})}
    kept = {name: {k: v for k, v in section.items() if (name, k) not in tests} for name, section in given.items()}
    base, wanted = merge(file, kept), merge(file, given)
    for (name, key), strict_enough in tests.items():
        if key not in given.get(name, {}):
            continue
        if strict_enough(*(getattr(getattr(config, name), key) for config in (wanted, base))):
            kept[name][key] = given[name][key]
        else:
            notes.append(
                f"The job's own `{name}.{key}` was ignored, since it could loosen the base's rules. "
                "To change it, edit the settings file."
            )
    return kept


def required_suites(config: Config, listed: Sequence[str], baseline: Baseline | None, files: Files) -> list[str]:
    """The suites that the job leaves out, although the base sets a threshold on them or its baseline holds them.

    `listed` are the suites in the base's settings, if it names any.
    """
    limited = {key.suite for written in (*config.gate.max, *config.gate.min) if (key := MetricKey.parse(written))}
    held = set(baseline.info.rubrics if baseline else ())
    guarded = {name.casefold() for name in (*limited, *held) if name}
    if listed:
        # A threshold that names no suite is for all of them.
        dropped = [suite for suite in listed if not _runs(suite, config)]
        return [suite for suite in dropped if None in limited or _name(suite, files) in guarded]
    running = {_name(suite, files) for suite in config.run.suites}
    if lost := sorted({name.casefold() for name in held} - running - set(BUILT_IN)):
        raise Inconclusive(
            f"The base's baseline holds the suite `{lost[0]}`, which this job leaves out. Add its file to the suites, "
            f"or set the label `{ACCEPT_LABEL}` to accept that."
        )
    return [name for name in BUILT_IN if name in guarded - running]


def _runs(suite: str, config: Config) -> bool:
    """However the job spells it."""
    spelt = str.lower if suite.lower() in BUILT_IN else lambda name: str(Path(name).resolve())
    return spelt(suite) in map(spelt, config.run.suites)


def _name(suite: str, files: Files) -> str:
    return declared(suite, files)[0].name.casefold()
