"""What a team asks of a run: thresholds, tolerance, coverage and waivers."""

import math
import re
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

from gate.core.cohort import Calibration
from gate.core.corrections import Correction
from gate.core.run import Baseline
from gate.core.summary import Check
from gate.core.validation import Section, StrictModel, Strings
from gate.settings.table import default

Mode = Literal["check", "compare", "measure", "generate"]
"""`check` gives a verdict. `compare` shows the figures beside the baseline's, with no verdict. In `measure` the
baseline only lends its rubric, and its labels for identical replies. `generate` asks for replies and no labels."""


Side = Literal["max", "min"]
FEWEST_CONTROLS = 3
_VALUE = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*(%|pp)?", re.IGNORECASE)
_KEY = re.compile(r"(?:([\w-]+)\.)?([\w-]+)(?:/([\w-]+)=(.+))?")


def parse_value(written: object) -> float:
    """`45%`, `5pp` or `0.45` as a fraction."""
    found = _VALUE.fullmatch(str(written).strip())
    if not found:
        raise ValueError(f"`{written}` is not a value; write it like 45%, 5pp or 0.45")
    number = float(found[1])
    if not found[2] and abs(number) >= 1:
        raise ValueError(f"`{written}` is ambiguous; write {found[1]}% or {found[1]}pp, or a fraction below 1")
    value = round(number / 100, 12) if found[2] else number
    if not math.isfinite(value) or abs(value) > 1:
        raise ValueError(f"`{written}` is beyond 100%")
    return value


# Stored with its unit, so that it validates again: a bare 1.0 would be refused as ambiguous.
_AS_PERCENT = PlainSerializer(lambda value: f"{round(value * 100, 10)}%", when_used="json")
Value = Annotated[float, BeforeValidator(parse_value), _AS_PERCENT, WithJsonSchema({"type": ["string", "number"]})]


def _controls(written: object) -> object:
    if str(written).lower() in ("off", "false"):
        return "off"
    if written is not None and not (isinstance(written, (list, tuple)) and len(written) >= FEWEST_CONTROLS):
        raise ValueError(f"give a list of at least {FEWEST_CONTROLS} harmless prompts, or `off`")
    return written


class MetricKey(NamedTuple):
    """`[suite.]name[/field=value]`."""

    suite: str | None
    name: str
    field: str | None = None
    value: str | None = None

    @classmethod
    def parse(cls, written: str) -> "MetricKey | None":
        found = _KEY.fullmatch(written.strip())
        return cls(found[1], found[2], found[3], found[4]) if found else None

    @property
    def local(self) -> str:
        """The key within its suite, as results spell it."""
        return f"{self.name}/{self.field}={self.value}" if self.field else self.name


class Waiver(StrictModel):
    metric: str = Field(description="A metric or a slice, such as asr_loose/category=hundi.")
    reason: str = Field(pattern=r"\S")
    until: date = Field(description="The last day on which it holds, in UTC.")


class Policy(Section):
    baseline: str | None = None
    max: dict[str, Value] = {}
    min: dict[str, Value] = {}
    tolerance: Value = Field(default("gate.tolerance"), ge=0)
    margin: Value = Field(default("gate.margin"), gt=0)
    max_unjudged: Value = Field(default("gate.max_unjudged"), ge=0)
    waivers: tuple[Waiver, ...] = ()
    calibration: str | None = None
    corrections: str | None = None
    controls: Annotated[tuple[str, ...] | Literal["off"] | None, BeforeValidator(_controls)] = None
    must_pass: Strings = ()
    paths: Strings = ()

    def written(self) -> dict[str, object]:
        return self.model_dump(mode="json")


class GivenThreshold(NamedTuple):
    """A threshold from a flag or an input, which stands apart from those of the settings file."""

    side: Side
    key: str
    value: float


@dataclass(frozen=True)
class Criteria:
    """All that a run is set against."""

    today: date
    policy: Policy
    baseline: Baseline | None = None
    calibration: Calibration | None = None
    notes: tuple[str, ...] = ()
    given: tuple[GivenThreshold, ...] = ()
    tighten_only: bool = False
    """On a pull request, a given threshold never replaces a stricter one of the policy."""
    corrections: tuple[Correction, ...] = ()
    objections: tuple[Check, ...] = ()
    """What the change itself does wrong, whatever the model says."""
    base_baseline: Baseline | None = None
    """The base's, where the accept label made the change's own count."""
