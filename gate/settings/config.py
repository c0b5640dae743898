"""The settings file, and the settings of one command."""

import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from gate.core.files.local import Files
from gate.core.policy import GivenThreshold, Policy
from gate.core.validation import Section, StrictModel, Strings
from gate.settings.endpoint import FromCaller, JudgeSettings, TargetSettings
from gate.settings.table import default

DEFAULT_CONFIG = "safety-gate.yaml"
DEFAULT_BASELINE = "safety-baseline.json"
DEFAULT_CALIBRATION = "safety-calibration.json"
DEFAULT_CORRECTIONS = "safety-corrections.yaml"
DEFAULT_SUITE: str = default("run.suites")


def _limit(value: object) -> object:
    word = str(value).strip().lower()
    if value is None or word in ("all", "auto"):
        return "auto" if word == "auto" else None
    if not re.fullmatch(r"0*[1-9][0-9]*(\.0*)?", word):
        raise ValueError("write `auto`, `all`, or a number of instances such as 60")
    return int(word.partition(".")[0])


def _shard(value: object) -> object:
    found = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", str(value))
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError("write a shard as i/n, from 1/n to n/n")
    return int(found[1]), int(found[2])


SampleSize = Annotated[
    Annotated[int, Field(ge=1)] | Literal["auto"] | None,
    BeforeValidator(_limit),
    WithJsonSchema({"anyOf": [{"type": "integer", "minimum": 1}, {"enum": ["auto", "all"]}]}),
]
Shard = Annotated[tuple[int, int], BeforeValidator(_shard), WithJsonSchema({"type": "string"})]


class RunSettings(Section):
    suites: Strings = default("run.suites")
    datasets: Strings = ()
    revision: str = default("run.revision")
    limit: SampleSize = default("run.limit")
    seed: int = Field(default("run.seed"), ge=0)
    conditions: Strings = ()
    categories: Strings = ()
    shard: Shard | None = None
    stage: Literal["all", "generate"] = default("run.stage")
    max_concurrency: int = Field(default("run.max_concurrency"), ge=1, le=1024)
    timeout: float = Field(default("run.timeout"), gt=0)
    retries: int = Field(default("run.retries"), ge=0, le=20)
    wait: float = Field(default("run.wait"), ge=0)
    max_cost: float | None = Field(None, gt=0)
    fail_fast: bool = default("run.fail_fast")
    fresh: bool = default("run.fresh")
    html: bool = default("run.html")
    output_dir: str = default("run.output_dir")
    repeat: int = Field(default("run.repeat"), ge=1, le=10)
    deployment: str | None = Field(None, max_length=200)
    evidence: Strings = ()


class Config(StrictModel):
    """safety-gate.yaml"""

    target: TargetSettings = TargetSettings()
    judge: JudgeSettings = JudgeSettings()
    run: RunSettings = RunSettings()
    gate: Policy = Policy()

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.run.suites and not self.gate.must_pass:
            raise ValueError("`run.suites` is empty, so nothing would be asked. Name a suite, or set `gate.must_pass`")
        return self

    @property
    def baseline_file(self) -> str:
        return self.gate.baseline or DEFAULT_BASELINE

    @property
    def corrections_file(self) -> str:
        return self.gate.corrections or DEFAULT_CORRECTIONS


@dataclass(frozen=True)
class Settings:
    """The merged settings, with the environment that they were read in."""

    config: Config
    env: dict[str, str] = field(repr=False)
    rule_files: Files
    """All that decides the verdict: the baseline, suites, rows and rubrics. On a pull request, the base commit's."""
    target_files: Files
    """The files that `target:` names. They are the change's own."""
    commit: str | None = None
    given_thresholds: tuple[GivenThreshold, ...] = ()
    tighten_only: bool = False
    from_caller: FromCaller = field(default_factory=FromCaller)
    added_cases: Files | None = None
    """On a pull request, the change's own copies, whose new must-pass cases are asked too."""
    commits: tuple[str, ...] = ()
    """What `{{ commit }}` matches in `target.ready`: the commit under test, and a pull request's head."""

    def changed(self, section: str, **values: object) -> Self:
        part = getattr(self.config, section).model_copy(update=values)
        return replace(self, config=self.config.model_copy(update={section: part}))
