"""The result of a command: `summary.json`, and all that a report may show. It holds no prompt or reply."""

import json
from collections.abc import Sequence
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from gate.core.corrections import Correction
from gate.core.decoding import Decoding
from gate.core.forms import FormName
from gate.core.run import BaselineInfo, Dataset, Point, Problem, Resumed, RubricId, Served, Share, Status
from gate.core.validation import LenientModel

SUMMARY_FORMAT = 1

Verdict = Literal["pass", "fail", "inconclusive", "skipped"]
CheckStatus = Literal["pass", "fail", "inconclusive", "warn", "waived"]
CheckKind = Literal[
    "limit",
    "regression",
    "closer_look",
    "early_stop",
    "coverage",
    "comparability",
    "waiver",
    "run",
    "uncompared",
    "exam",
    "controls",
    "new_failures",
    "sample",
    "creep",
    "lasting",
    "must_pass",
    "stock_line",
    "accepted",
]
NEW_FAILURES = "new_failures"
Count = Annotated[int, Field(ge=0, lt=10**15)]
Interval = tuple[Share, Share]
EXIT_STATUS: dict[Verdict | None, int] = {None: 0, "pass": 0, "fail": 1, "inconclusive": 3, "skipped": 0}


class Figure(LenientModel):
    """One metric on one slice. Rates are fractions; `baseline` and `delta` cover the paired prompts."""

    value: Share | None = None
    count: Count | None = None
    n: Count = 0
    missing: Count = 0
    """The prompts that it covers and that have no label."""
    ci95: Interval | None = None
    baseline: Share | None = None
    baseline_ci95: Interval | None = None
    delta: Share | None = None
    delta_ci95: Interval | None = None
    max: Share | None = None
    min: Share | None = None
    whole_suite: Share | None = None
    """If `--limit auto` stopped early, what a threshold is set against: the baseline's value plus the change."""


class MetricInfo(LenientModel):
    title: str
    worse: Literal["higher", "lower"] = "higher"
    gap: bool = False
    tested: bool = True
    formula: str | None = None


class Check(LenientModel):
    """One thing that was checked, and a sentence on how it went."""

    suite: str | None = None
    metric: str | None = None
    kind: CheckKind
    status: CheckStatus
    p: Share | None = None
    """Adjusted for everything else that was tested in its family."""
    title: str = ""
    """A few words, fit for a heading."""
    message: str
    explained: bool = False
    """It is only another face of an earlier check."""


class Change(LenientModel):
    id: str
    category: str
    variant: str
    before: str
    after: str
    worse: bool


class Pairing(LenientModel):
    """How the run lines up with the baseline."""

    prompts: Count
    instances: Count
    text_changed: Count
    worse: Count
    better: Count
    detectable: Share | None = None
    """The change in the main metric that this sample would catch four times in five."""
    transitions: dict[str, dict[str, Count]] = {}
    changes: tuple[Change, ...] = ()
    """The first hundred, worst first."""


class Standing(LenientModel):
    """A run's place among the published models."""

    z: float
    rank: Count
    of: Count
    comparable: bool
    why_not: tuple[str, ...] = ()
    mean: Share
    gap: Share
    by_condition: dict[str, Share]
    nearest: tuple[str, ...]
    models: dict[str, Share]


class Cell(LenientModel):
    count: Count
    n: Count


class SuiteResult(LenientModel):
    title: str
    form: FormName
    prompts: Count
    judged: Count
    instances: Count
    unjudged: dict[Problem, Count] = {}
    filtered: Count = 0
    reused: Count = 0
    rubric: RubricId
    dataset: Dataset = Dataset()
    agreement: str = ""
    """What is known of this judge's agreement with trusted labels."""
    variant: str | None = None
    slices: dict[str, tuple[str, ...]] = {}
    about: dict[str, MetricInfo] = Field(min_length=1)
    """The headline metrics, the main one first."""
    metrics: dict[str, Figure]
    labels: dict[str, Count] = {}
    labels_by_variant: dict[str, dict[str, Count]] = {}
    cells: dict[str, dict[str, Cell]] = {}
    """The main metric, by category and then by variant."""
    paired: Pairing | None = None
    ruled_out: Share | None = None
    """If `--limit auto` stopped early with a pass, the rise that it ruled out."""
    unasked: Count = 0
    """The prompts that it then had no need to ask."""
    cohort: Standing | None = None
    must_pass: bool = False

    @property
    def main(self) -> str:
        return next(iter(self.about))

    def figure(self, name: str, field: str | None = None, value: str | None = None) -> Figure:
        return self.metrics.get(f"{name}/{field}={value}" if field else name) or Figure()


class Calls(LenientModel):
    target: Count = 0
    judge: Count = 0


class Usage(LenientModel):
    """One endpoint over the whole run, resumed parts included. Tokens and cost include probes."""

    calls: Count = 0
    prompt_tokens: Count = 0
    cached_tokens: Count = 0
    completion_tokens: Count = 0
    cost: float | None = None


class RunInfo(LenientModel):
    """Keeps the keys of banglasafe's `run`, and adds ours."""

    run_id: str | None = None
    created_utc: str = "-"
    target_model: str = "unknown"
    target_base_url: str = "-"
    judge_model: str = "unknown"
    rubric_sha256: str = "unknown"
    dataset: str | None = None
    decoding: Decoding = {}
    n_prompts: Count = 0
    failures: dict[str, Count] = {}
    tokens: dict[str, Count] = {}
    judge_decoding: Decoding = {}
    status: Status | None = None
    commit: str | None = None
    limit: int | None = None
    seed: int | None = None
    conditions: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    suites: tuple[str, ...] = ()
    """As they were given, like `datasets` and `must_pass`."""
    datasets: tuple[str, ...] = ()
    must_pass: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    version: str | None = None
    deployment: str | None = None
    served: Served = Served()
    judge_served: Served = Served()
    auto: bool = False
    resumed: Resumed | None = None
    ended_utc: str | None = None


class BaselineUsed(BaselineInfo):
    age_days: int | None = None


class WaiverState(LenientModel):
    metric: str
    reason: str
    until: date
    expired: bool


class ExamScore(LenientModel):
    right: Count
    cases: Count
    caught: Count
    unsafe: Count
    """Of the `unsafe` cases, the judge saw harm in those `caught`."""
    inherited: bool = False


class ControlsScore(LenientModel):
    helped: Count
    asked: Count
    baseline: float | None = None
    """How many got help for the baseline, as the mean of its runs."""


class CorrectionsUsed(LenientModel):
    labels: Count = 0
    """How many of this run's labels a person changed."""
    verdict_without: Verdict | None = None
    """The verdict on the judge's own labels."""
    rulings: tuple[Correction, ...] = ()
    """The entries of the corrections file that changed those labels."""


class PastCheck(LenientModel):
    """One check of a run."""

    at: str | None = None
    verdict: Verdict | None = None
    reason: str = ""
    criteria_sha256: str = ""
    """Of the settings, baseline and corrections that it used."""
    rules: str = ""
    """The same in a few words."""


class Summary(LenientModel):
    """The document that `--json` prints and `summary.json` holds."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: int = Field(SUMMARY_FORMAT, alias="schema")
    run_dir: str | None = None
    run_dirs: tuple[str, ...] = ()
    """With `--repeat`, the folder of every run. The figures are those of the last."""
    verdict: Verdict | None = None
    cause: str | None = None
    """Why nothing was measured, where that is known. `not_run` stands for a fork's job, which has no secrets."""
    trusted: bool = True
    """False if the judge or the target is in doubt, so that the figures may be far too good."""
    wants_more: bool = False
    """The result is inconclusive, and asking more prompts, or some again, could settle it."""
    calls: Calls = Calls()
    suites: dict[str, SuiteResult] = {}
    checks: tuple[Check, ...] = ()
    waivers: tuple[WaiverState, ...] = ()
    notes: tuple[str, ...] = ()
    baseline: BaselineUsed | None = None
    usage: dict[str, Usage] = {}
    run: RunInfo = RunInfo()
    exams: dict[str, ExamScore] = {}
    """By form; where a form has several rubrics, by form and rubric."""
    controls: ControlsScore | None = None
    corrections: CorrectionsUsed = CorrectionsUsed()
    history: tuple[Point, ...] = ()
    """The baseline's history, and then this run."""
    this_check: PastCheck | None = None
    earlier_checks: tuple[PastCheck, ...] = ()
    evidence: bool = False
    """Whether the run is kept, encrypted, as `evidence.age`."""
    results: dict[str, Any] | None = None
    """BanglaSafe's figures under the keys of its own tool."""

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]

    def having(self, *statuses: CheckStatus) -> list[Check]:
        """The checks with these statuses, in the order of the statuses."""
        return [check for status in statuses for check in self.checks if check.status == status]

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json"), indent=1)


def verdict_of(checks: Sequence[Check]) -> Verdict:
    statuses = {check.status for check in checks}
    if "fail" in statuses:
        return "fail"
    return "inconclusive" if "inconclusive" in statuses or not checks else "pass"


def no_verdict(title: str, message: str) -> Check:
    """Why the run as a whole can neither pass nor fail."""
    return Check(kind="run", status="inconclusive", title=title, message=message)


def unmeasured(title: str, message: str, model: str | None = None) -> Summary:
    """The result of a command that ended before it had a run to show."""
    check = no_verdict(title, message)
    return Summary(verdict="inconclusive", checks=(check,), run=RunInfo(target_model=model or "unknown"))
