"""What `baseline save`, `plan` and `compare` answer with."""

from pathlib import Path

from gate.core.validation import LenientModel


class Saved(LenientModel):
    path: Path
    prompts: int
    runs: int
    flip_rates: dict[str, float] = {}
    warning: str | None = None
    limits: dict[str, dict[str, str]] = {}
    asked: int | None = None
    """For an update: how many prompts were new or reworded, how many only renamed, and how many gone."""
    renamed: int = 0
    dropped: int = 0


class PlanRow(LenientModel):
    """All the chosen suites at one `--limit`."""

    limit: int | None
    chosen: bool
    instances: int
    prompts: int
    calls: dict[str, int]
    tokens: dict[str, int]
    cost: float | None
    detectable: dict[str, float | None]
    """For each suite, the change in its main metric that is caught four times in five."""
    headroom: dict[str, float]
    limits: dict[str, dict[str, str]]
    """Suggested from the baseline's labels for this sample, if there is a baseline."""


class AutoPlan(LenientModel):
    """What `--limit auto` would take of an unchanged model. At most it takes what `all` does."""

    chosen: bool
    prompts: int
    cost: float | None
    most_prompts: int
    most_cost: float | None


class Plan(LenientModel):
    auto: AutoPlan
    rows: tuple[PlanRow, ...]
    assumptions: tuple[str, ...]


class Ranked(LenientModel):
    rank: int
    run_dir: str
    model: str
    metrics: dict[str, float | None]
    by_variant: dict[str, float | None]
    delta: float | None
    """In the main metric, against the first run given; None for that run."""
    p: float | None
    real: bool | None


class Ranking(LenientModel):
    title: str
    metric: str
    titles: dict[str, str]
    gaps: tuple[str, ...]
    shared: int
    runs: tuple[Ranked, ...]


class Comparison(LenientModel):
    suites: dict[str, Ranking]
    notes: tuple[str, ...]
