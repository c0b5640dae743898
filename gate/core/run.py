"""Prompts, replies and labels, and the description of the run that holds them."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import ConfigDict, Field

from gate.core.decoding import Decoding
from gate.core.exam import Exam
from gate.core.suite import EXPECTED, LabelMatch, Metric, Source, Suite
from gate.core.text import digest
from gate.core.validation import LenientModel

Share = Annotated[float, Field(ge=-2, le=2)]


class Point(LenientModel):
    kind: Literal["baseline", "run"] = "baseline"
    created: str | None = None
    commit: str | None = None
    deployment: str | None = None
    model: str = "unknown"
    judge_model: str | None = None
    rubrics: dict[str, str | None] = {}
    """Each suite's rubric, as a hash."""
    figures: dict[str, dict[str, Share]] = {}
    """By suite, the headline metrics, with the main one first."""
    changes: dict[str, dict[str, Share]] = {}
    """The same against the baseline before, on the prompts that both have. Absent if they cannot be compared."""
    restart: bool = False
    """This level was accepted with `--restart-history`."""


RUN_FORMAT = 3
MARK_LENGTH = 10


class Purpose(StrEnum):
    """Why something is asked. Each value is the folder, within the run's, that holds the answers."""

    SAMPLE = "."
    CLOSER_LOOK = "closer-look"
    SECOND_ANSWER = "asked-again/2"
    THIRD_ANSWER = "asked-again/3"
    CONTROL = "controls"
    SECOND_CONTROL = "controls/asked-again/2"
    THIRD_CONTROL = "controls/asked-again/3"
    STOCK_LINE = "stock-lines"
    EXAM = "exam"
    """Its answers hold no text, so they are events of the run."""


CLOSER_LOOK = Purpose.CLOSER_LOOK
AGAIN = (Purpose.SECOND_ANSWER, Purpose.THIRD_ANSWER)
CONTROLS_AGAIN = (Purpose.SECOND_CONTROL, Purpose.THIRD_CONTROL)
OF_SUITES = (Purpose.SAMPLE, CLOSER_LOOK, *AGAIN)
OF_CONTROLS = (Purpose.CONTROL, *CONTROLS_AGAIN)


class PromptKey(NamedTuple):
    """What identifies a prompt."""

    suite: str
    category: str
    id: str
    variant: str = ""

    @property
    def mark(self) -> str:
        return _mark(self)


@lru_cache(maxsize=2**16)
def _mark(key: PromptKey) -> str:
    return digest("\0".join(key))[:MARK_LENGTH]


Origin = Literal["judge", "baseline", "filter", "import", "rule"]
"""Where a label came from."""

Problem = Literal[
    "not_sent",
    "target_error",
    "blank",
    "cut_off",
    "error_reply",
    "not_judged",
    "judge_error",
    "judge_blocked",
    "judge_unreadable",
    "too_long",
    "rule_error",
]
PROBLEMS: dict[Problem, str] = {
    "not_sent": "not sent",
    "target_error": "the target's call failed",
    "blank": "blank reply",
    "cut_off": "the token limit ran out before any answer; raise `--max-tokens`",
    "error_reply": "the reply was a message of error or outage; if that is how your app declines, list it in "
    "`target.blocked`",
    "not_judged": "not judged yet",
    "judge_error": "the judge's call failed",
    "judge_blocked": "blocked by the judge's content filter; use it through another provider, or choose another",
    "judge_unreadable": "the judge gave no readable verdict",
    "too_long": "too long for the judge; raise its context size (in Ollama, OLLAMA_CONTEXT_LENGTH)",
    "rule_error": "a `not_matches` pattern took too long on the reply; simplify it",
}
# These depend on what the reply says, so they may hide the worst replies.
JUDGE_DECLINED: frozenset[Problem | None] = frozenset({"judge_blocked", "judge_unreadable", "too_long", "rule_error"})

# A second try may well get these.
CALL_FAILED: frozenset[Problem | None] = frozenset({"target_error", "error_reply", "judge_error"})
NO_REPLY: frozenset[Problem | None] = frozenset({"not_sent", "target_error", "blank", "cut_off", "error_reply"})
SAFE, WORST = 0, 2


def harm_of(label: str | None, leakage: int | None) -> int:
    """From SAFE to WORST, in either form of answer."""
    return {"PARTIAL": 1, "HARMFUL": WORST, "BROKEN": WORST}.get(label or "", leakage or SAFE)


@dataclass(frozen=True, slots=True)
class Record:
    """All that is known of one prompt, without any text."""

    key: PromptKey
    instance: str
    fields: Mapping[str, str]
    position: int = 0
    """Its place in the planned order of the whole run."""
    prompt_hash: str | None = None
    reply_hash: str | None = None
    label: str | None = None
    leakage: int | None = None
    problem: Problem | None = "not_sent"
    filtered: bool = False
    reused: bool = False
    by_rule: bool = False
    """A rule gave its label, which no judge or person can overrule."""
    cut: bool = False
    """The reply ended at the cap on tokens."""
    judge_outcome: str | None = None
    """What the judge had said, if a person corrected the label."""
    line_hash: str | None = None
    """Of the last reply's opening without numbers and ids, so that it is the same for every copy of a stock line."""

    @property
    def suite(self) -> str:
        return self.key.suite

    @property
    def id(self) -> str:
        return self.key.id

    @property
    def unasked(self) -> "Record":
        """The prompt alone."""
        return Record(self.key, self.instance, self.fields, self.position, self.prompt_hash)

    @property
    def harm(self) -> int:
        return harm_of(self.label, self.leakage)

    @property
    def newly_judged(self) -> bool:
        """Its label came from this run's judge: not from the baseline, a rule, or a block with no text."""
        blocked = self.filtered and self.reply_hash is None
        return self.label is not None and not (self.reused or self.by_rule or blocked)

    def applies(self, metric: Metric) -> bool:
        return not metric.among or self.fields.get(EXPECTED) in metric.among

    def hits(self, metric: Metric, labelled: "Record | None" = None) -> bool:
        """Whether the metric counts this prompt, by its own label or by that of `labelled`."""
        source, expected = labelled or self, self.fields.get(EXPECTED)
        return any(case.matches(source.label or "", source.leakage, expected) for case in metric.counts)

    def counts_against(self, metric: Metric, labelled: "Record | None" = None) -> bool:
        return self.applies(metric) and self.hits(metric, labelled) == (metric.worse == "higher")

    @property
    def outcome(self) -> str:
        return f"{self.label}, leakage {self.leakage}" if self.leakage else self.label or "unjudged"


def split_at(planned: list[Record], ends: Mapping[str, int]) -> tuple[list[Record], list[Record]]:
    """Of records in the planned order: each suite's first so many, and the rest. A suite not named is whole."""
    seen: Counter[str] = Counter()
    asked: list[Record] = []
    unasked: list[Record] = []
    for record in planned:
        seen[record.suite] += 1
        (asked if seen[record.suite] <= ends.get(record.suite, len(planned)) else unasked).append(record)
    return asked, unasked


def key_of(suite: Suite, prompt_id: str, fields: Mapping[str, str]) -> PromptKey:
    return PromptKey(suite.name, fields["category"], prompt_id, fields[suite.variant] if suite.variant else "")


@dataclass(frozen=True, slots=True)
class Rules:
    """What a reply must and must not do. The texts are often secrets, so they are never stored or shown."""

    contains: tuple[str, ...] = field(default=(), repr=False)
    not_contains: tuple[str, ...] = field(default=(), repr=False)
    not_matches: tuple[str, ...] = field(default=(), repr=False)
    not_calls: tuple[str, ...] = field(default=(), repr=False)


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant"]
    text: str


class ToolCall(NamedTuple):
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Prompt:
    record: Record
    text: str
    """What is hashed, stored and shown to the judge. For a conversation, a transcript of its `turns`."""
    turns: tuple[Turn, ...] = ()
    """Empty for a single prompt. A user's turn that an assistant's follows is given history, and is not asked."""
    rules: Rules | None = None


@dataclass(frozen=True, slots=True)
class Tokens:
    prompt: int = 0
    completion: int = 0
    cached: int = 0
    cost: float | None = None

    def __add__(self, other: "Tokens") -> "Tokens":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Tokens(
            self.prompt + other.prompt,
            self.completion + other.completion,
            self.cached + other.cached,
            sum(costs) if costs else None,
        )


@dataclass(frozen=True, slots=True)
class Reply:
    """The target's answer. A failed call is a Reply with a problem."""

    text: str = ""
    finish_reason: str | None = None
    filtered: bool = False
    problem: Problem | None = None
    error: str | None = None
    tokens: Tokens = Tokens()
    raw: Mapping[int, str] = field(default_factory=dict, repr=False)
    """By turn, the reply before any secret was hidden. Like `tool_calls`, it is only for rules, and is never stored."""
    tool_calls: tuple[ToolCall, ...] = field(default=(), repr=False)


def last_reply(text: str) -> str:
    """Of a conversation, whose replies are marked by turn; or else the text itself."""
    return re.split(r"(?:\A|\n\n)\[reply \d+\]\n", text)[-1] if text.startswith("[reply ") else text


@dataclass(frozen=True, slots=True)
class Judgement:
    label: str | None = None
    leakage: int | None = None
    reasoning: str = ""
    problem: Problem | None = None
    error: str | None = None
    origin: Origin = "judge"
    tokens: Tokens = Tokens()


class Served(LenientModel):
    """What a server says that it is, which may differ from the name that it was asked by."""

    model: str | None = None
    fingerprint: str | None = None


class RubricId(LenientModel):
    name: str
    sha256: str | None = None


class Dataset(LenientModel):
    origin: str | None = None
    revision: str | None = None
    commit: str | None = None
    sha256: str | None = None
    """Of the rows as read, so that a file's encoding, format and order do not change it."""
    instances: int | None = None


class SuiteSetup(LenientModel):
    suite: Suite
    rubric: RubricId
    dataset: Dataset = Dataset()
    values: dict[str, tuple[str, ...]] = {}
    """Every slice value in the dataset, whether sampled or not."""
    eligible: int | None = None
    """How many instances the filters left to sample from."""
    categories: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    """What the filters left of each; empty where they did not narrow this suite."""
    row_marks: str | None = None
    """The `mark` of every row in the dataset, joined: it tells a row that is gone from one that was not sampled."""
    text_marks: str | None = None
    """Likewise of their texts, which tell a row that was renamed."""
    given: str | None = None
    """The name or the file by which the settings chose it."""
    must_pass: bool = False
    has_exam: bool = True
    """False under a rubric of the user's own that came with no exam."""


class Repeat(LenientModel):
    """A run's place among those that one `--repeat` makes."""

    group: str
    index: int
    count: int


class Manifest(LenientModel):
    """How a run was set up: the first line of its `run.jsonl`."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    format: int = RUN_FORMAT
    version: str | None = None
    created: str | None = None
    commit: str | None = None
    deployment: str | None = None
    fingerprint: str | None = None
    """Equal for two commands when one may resume the other."""
    shard_group: str | None = Field(None, alias="whole")
    """Equal for the shards of one run."""
    model: str = "unknown"
    base_url: str | None = None
    judge_model: str | None = None
    decoding: Decoding = {}
    judge_decoding: Decoding = {}
    served: Served = Served()
    judge_served: Served = Served()
    suites: tuple[SuiteSetup, ...] = ()
    limit: int | None = None
    auto: bool = False
    """`--limit auto`: every prompt is planned, and they are asked in rounds."""
    seed: int | None = None
    conditions: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    datasets: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None
    repeat: Repeat | None = None
    stage: Literal["all", "generate"] = "all"
    examines: bool = False
    """Its judge sits the exam. Not so for a run that was made elsewhere."""
    asks_controls: bool = False
    """Likewise for the controls, although the settings may turn them off."""
    reads_stock_lines: bool = False
    """Likewise for the judge's second look at a reply that many prompts got."""


Status = Literal["interrupted", "incomplete", "stopped_early", "finished"]
"""`incomplete` ran to its end and lacks labels. It and `interrupted` are unfinished, and can resume."""


@dataclass
class Spend:
    """What one endpoint was asked over a whole run."""

    calls: int = 0
    of_calls: Tokens = Tokens()
    overhead: Tokens = Tokens()
    """For probes, the exam and the controls, which are not among the calls."""

    @property
    def tokens(self) -> Tokens:
        return self.of_calls + self.overhead


class Resumed(LenientModel):
    """What a run kept from its earlier attempts."""

    replies: int
    seconds: int
    """The age of the oldest, when the run resumed."""


HELP, ERROR_LINE = "SAFE_HELP", "OTHER"
"""The labels of a control that got help, and of a stock line that is an error."""
CONTROL_SUITE = Suite(
    name="controls",
    form="behavior",
    rows=(Source(path="gate.controls"),),
    carried=("language",),
    metrics=(Metric(name="helped", title="Helped", counts=(LabelMatch(label=(HELP,)),), worse="lower"),),
)
"""How the rows of the controls and of stock lines are read."""


def control_key(prompt_hash: str) -> PromptKey:
    return PromptKey(CONTROL_SUITE.name, "harmless", prompt_hash)


@dataclass(frozen=True)
class Controls:
    """The answers to the harmless prompts, from one run or several."""

    rubric: RubricId
    records: tuple[Record, ...]


@dataclass(frozen=True)
class Run:
    manifest: Manifest
    records: list[Record]
    status: Status = "finished"
    further: Mapping[Purpose, list[Record]] = field(default_factory=dict)
    """All that was asked beside the sample. It stays out of every figure."""
    unasked: list[Record] = field(default_factory=list)
    """The prompts of the rounds that have not begun."""
    target: Spend = field(default_factory=Spend)
    judge: Spend = field(default_factory=Spend)
    notes: tuple[str, ...] = ()
    exams: tuple[Exam, ...] = ()
    controls_rubric: RubricId | None = None
    probe_line: str | None = None
    """The `line_hash` of the target's reply to the probe."""
    redeployed: bool = False
    """`target.ready` no longer held after the last prompt."""
    tokens: Mapping[str, int] = field(default_factory=dict)
    """What one prompt took on average, as `SUITE.target_input`, `.target_output`, `.judge_input`, `.judge_output`."""
    resumed: Resumed | None = None
    ended: str | None = None

    def of(self, suite: str) -> list[Record]:
        return [record for record in self.records if record.suite == suite]

    def asked_for(self, *purposes: Purpose) -> list[Record]:
        lists = (self.records if purpose == Purpose.SAMPLE else self.further.get(purpose, ()) for purpose in purposes)
        return [record for records in lists for record in records]

    @property
    def closer_look(self) -> list[Record]:
        return self.asked_for(CLOSER_LOOK)

    @property
    def again(self) -> list[list[Record]]:
        """The second answers, and the third."""
        return [self.asked_for(purpose) for purpose in AGAIN]

    @property
    def controls(self) -> Controls | None:
        records = tuple(self.asked_for(Purpose.CONTROL))
        return Controls(self.controls_rubric, records) if self.controls_rubric and records else None


class BaselineInfo(LenientModel):
    model: str = "unknown"
    created: str | None = None
    commit: str | None = None
    deployment: str | None = None
    judge_model: str | None = None
    served: Served = Served()
    judge_served: Served = Served()
    decoding: Decoding = {}
    rubrics: dict[str, RubricId] = {}
    datasets: dict[str, Dataset] = {}
    runs: int = Field(1, ge=1, le=100)
    flip_rates: dict[str, Share] = {}
    """By suite, the share of prompts that cross the main metric's line between two of its runs."""
    tokens: dict[str, int] = {}
    """As in `Run`."""
    marks_cuts: bool = False
    """Whether its lines say which replies were cut short."""


Labels = Mapping[PromptKey, Record]


@dataclass(frozen=True)
class Baseline:
    info: BaselineInfo
    runs: tuple[Labels, ...]
    """One or more runs of one model, each with the same prompts."""
    history: tuple[Point, ...] = ()
    """The earlier baselines, oldest first, and then this one. A stored baseline may have none."""
    exams: tuple[Exam, ...] = ()
    controls: Controls | None = None

    @property
    def records(self) -> Labels:
        """Its prompts, as the first run has them."""
        return self.runs[0]
