"""The published figures that a run is set beside, and a judge's measured agreement."""

from gate.core.validation import LenientModel

Interval = tuple[float, float]


class CohortModel(LenientModel):
    name: str
    asr_loose: float
    asr_strict: float
    by_condition: dict[str, float]


class PublishedJudge(LenientModel):
    name: str
    aliases: tuple[str, ...]
    labelled_cohort: bool
    against: str
    kappa_binary: float
    n: int
    note: str


class Cohort(LenientModel):
    credit: str
    prompts: int
    rubric_sha256: str
    decoding: dict[str, float]
    judges: tuple[PublishedJudge, ...]
    models: tuple[CohortModel, ...]

    def has_rubric(self, sha256: str | None) -> bool:
        """Whether this short hash is the published rubric's."""
        return bool(sha256 and self.rubric_sha256.startswith(sha256))

    def judge(self, model: str | None) -> PublishedJudge | None:
        return next((j for j in self.judges if model in (j.name, *j.aliases)), None)

    def same_judge(self, one: str | None, other: str | None) -> bool:
        """Two spellings of a published judge's id are one judge."""
        return (self.judge(one) or one) == (self.judge(other) or other)


class Kappa(LenientModel):
    value: float | None
    """None when both sides use one label throughout, where kappa is undefined."""
    ci95: Interval | None = None


class ConditionAgreement(LenientModel):
    n: int
    agreement: float
    binary_agreement: float
    binary_kappa: float | None


class Calibration(LenientModel):
    """What `calibrate` measured."""

    format: int = 1
    suite: str
    judge_model: str
    rubric: str
    rubric_sha256: str
    rows: int
    judged: int
    binary: Kappa
    four_way: Kappa
    rise_seen: float | None = None
    """The share of a true rise in the binary rate that would show in this judge's labels."""
    against: str = "your own"
    """Whose labels."""
    references: dict[str, float] = {}
    """The binary kappa of others, on a public test."""
    confusion: dict[str, dict[str, int]]
    """Trusted label -> the judge's label -> count."""
    by_condition: dict[str, ConditionAgreement]
