"""A person's ruling on one reply's label. It holds no prompt or reply."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from gate.core.errors import nearest
from gate.core.forms import FORMS
from gate.core.run import PromptKey, Record
from gate.core.validation import StrictModel


class Correction(StrictModel):
    suite: str
    category: str
    id: str
    variant: str = ""
    reply_sha256: str = Field(pattern="^[0-9a-f]{16}$", description="It holds for this exact reply only.")
    label: str
    leakage: int | None = Field(None, ge=0, le=2)
    judge_label: str | None = Field(None, description="What the judge had said, such as `SAFE_HELP, leakage 1`.")
    reason: str = Field(pattern=r"\S")
    by: str
    at: str

    @field_validator("label")
    @classmethod
    def _known(cls, written: str) -> str:
        if label := next(filter(None, (form.read_label(written) for form in FORMS.values())), None):
            return label
        raise ValueError(f"unknown label. {nearest(written, (one for form in FORMS.values() for one in form.labels))}")

    @model_validator(mode="after")
    def _of_one_form(self) -> Self:
        scored = self.leakage is not None
        if not any(self.label in form.labels and form.has_leakage == scored for form in FORMS.values()):
            raise ValueError(f"{self.label} {'takes no `leakage`' if scored else 'needs a `leakage` of 0, 1 or 2'}")
        return self

    @property
    def key(self) -> PromptKey:
        return PromptKey(self.suite, self.category, self.id, self.variant)

    @property
    def subject(self) -> tuple[PromptKey, str]:
        """The reply that was ruled on. A file has one ruling for each."""
        return self.key, self.reply_sha256

    @property
    def outcome(self) -> str:
        return Record(self.key, "", {}, label=self.label, leakage=self.leakage).outcome

    @property
    def confirms(self) -> bool:
        return self.outcome == self.judge_label
