"""What all findings share. Each rule declares its own kind, and `wording` alone puts them into words."""

from dataclasses import dataclass

from gate.core.policy import MetricKey
from gate.core.run import Record
from gate.core.summary import Check, CheckStatus


@dataclass(frozen=True, kw_only=True, eq=False)
class Finding:
    status: CheckStatus
    suite: str | None = None
    key: MetricKey | None = None
    again: tuple[Record, ...] = ()
    """The prompts whose second and third answers would settle it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Doubt(Finding):
    """About the judge or the target. If it is inconclusive, no label of the run can be trusted."""

    unanswered: bool = False
    """Calls failed, so trying them again could lift it."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Stated(Finding):
    """One that does not come from the labels, and has its words already."""

    check: Check

    @classmethod
    def of(cls, check: Check) -> "Stated":
        return cls(status=check.status, check=check)
