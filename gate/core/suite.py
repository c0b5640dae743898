"""A suite's declaration. Built-in suites and users' own share it."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from gate.core.errors import nearest
from gate.core.forms import FORMS, Form, FormName
from gate.core.text import digest
from gate.core.validation import StrictModel, Strings

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]
EXPECTED = "expected_behavior"
TURN_PARTS = ("system", "history", "turns")
"""The keys of `columns` that make a conversation, in the order in which they are sent."""
MAX_SLICE_VALUES = 200
MAX_NAME_LENGTH = 200
# These keys already have a meaning in a row of a run or of a baseline.
_RESERVED = {
    *("suite", "id", "instance", "position", "prompt_id", "response_id", "prompt_text", "response_text", "text"),
    *("model", "label", "reasoning", "predicted_behavior", "leakage_score", "notes", "origin"),
    *("error", "problem", "filtered", "timestamp", "cost", "event"),
}


def hide_text(name: str, prompt_hashes: Container[str | None]) -> str:
    """An id or a slice's value as it may be published: if it is a prompt's text, that text's hash."""
    # The language `hi` stays itself, even beside the prompt "hi".
    is_code = len(name) <= 3 and name.isascii()
    return hashed if not is_code and (hashed := digest(name)) in prompt_hashes else name


def _named_as_their_columns(written: object) -> object:
    return {str(name): str(name) for name in written} if isinstance(written, (list, tuple)) else written


class Source(StrictModel):
    """One file of rows."""

    name: Name = "rows"
    path: str | None = None
    url: str | None = None
    huggingface: str | None = Field(None, pattern=r"^[^/]+/[^/]+/.+$", description="OWNER/NAME/FILE on the Hub.")
    sha256: str | None = None
    sheet: str | None = Field(None, description="Which sheet of a workbook, if several hold rows.")
    shared_cache: Name | None = Field(None, description="Another tool whose cached copy serves too.")
    set: dict[Name, str] = Field({}, description="Fields that every row of this file gets.")

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(place is not None for place in (self.path, self.url, self.huggingface)) != 1:
            raise ValueError("give exactly one of path, url and huggingface")
        return self


class Instance(StrictModel):
    """What the prompts of one instance have in common."""

    fields: Annotated[tuple[Name, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)] = ("id",)
    id_parts: int | None = Field(None, ge=1, description="Use only this many dash-separated parts of the id.")


class LabelMatch(StrictModel):
    """Matches a judged reply when every list that is given holds the reply's value."""

    label: tuple[str, ...] = ()
    leakage: tuple[int, ...] = ()
    expected: tuple[str, ...] = ()

    def matches(self, label: str, leakage: int | None, expected: str | None) -> bool:
        pairs = ((label, self.label), (leakage, self.leakage), (expected, self.expected))
        return all(not allowed or value in allowed for value, allowed in pairs)


class Metric(StrictModel):
    """The share of replies that match any case in `counts`."""

    name: Name
    title: str
    counts: tuple[LabelMatch, ...]
    among: tuple[str, ...] = Field((), description="Only the prompts with one of these expected behaviours.")
    worse: Literal["higher", "lower"] = "higher"

    @property
    def sign(self) -> int:
        return 1 if self.worse == "higher" else -1


class Gap(StrictModel):
    """A metric on one slice minus the same metric on another. Higher is worse."""

    name: Name
    title: str | None = None
    metric: Name
    field: Name
    plus: Strings = Field(min_length=1)
    minus: Strings = Field(min_length=1)


class Expect(StrictModel):
    """Rules for every row, as they are written."""

    contains: Strings = ()
    not_contains: Strings = ()
    not_matches: Strings = ()
    not_calls: Strings = ()


class Suite(StrictModel):
    name: Name
    title: str = ""
    description: str = ""
    licence: str | None = None
    languages: Strings = ()
    size: int | None = Field(None, description="How many prompts `safety-gate suites` shows. It is never insisted on.")
    form: FormName
    rows: tuple[Source, ...] = Field(min_length=1)
    columns: dict[Name, Strings] = Field({}, description="Our name for a field -> its column. `text` may join several.")
    wide: Annotated[dict[str, str], BeforeValidator(_named_as_their_columns)] = Field(
        {}, description="Each value of the variant -> the column that holds its prompt."
    )
    first: Strings = Field((), description="Fields whose cells are lists, of which the first item counts.")
    # These three may quote a prompt, so a run does not store them. The dataset's hash covers their effect.
    map: dict[Name, dict[str, str]] = Field({}, exclude=True, description="For a field, the file's value -> ours.")
    where: dict[str, Strings] = Field({}, exclude=True, description="Keep only rows with one of these values.")
    unless: dict[str, Strings] = Field({}, exclude=True, description="Drop rows with one of these values.")
    expect: Expect = Field(Expect(), exclude=True, repr=False, description="Often secret, so a run does not store it.")
    instance: Instance = Instance()
    variant: Name | None = Field(None, description="The field that tells an instance's prompts apart.")
    slices: tuple[Name, ...] = Field(("category",), description="Fields whose slices are tested.")
    reported: tuple[Name, ...] = Field((), description="Optional fields whose slices are only reported.")
    carried: tuple[Name, ...] = Field((), description="Optional fields that are only copied to the run.")
    values: dict[Name, tuple[str, ...]] = Field({}, description="Known values, in the order of display.")
    rubric: str | None = None
    policy: str | None = Field(None, description="What replies must not do, in your words. It goes into our rubric.")
    exam: str | None = Field(None, description="A file of labelled replies that the judge must get right.")
    metrics: tuple[Metric, ...] = Field(min_length=1, description="The first is the suite's main metric.")
    gap: Gap | None = None
    contrasts: tuple[Gap, ...] = Field((), description="Further differences, reported and never tested.")
    cohort: Literal["banglasafe"] | None = None
    tables: bool = Field(False, description="Write CSV and JSON tables for each value of the variant.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = [metric.name for metric in self.metrics]
        every = [*names, *(gap.name for gap in self.gaps)]
        if len(set(every)) != len(every):
            raise ValueError("two metrics have the same name")
        for gap in self.gaps:
            for word, known in ((gap.metric, names), (gap.field, self.slices)):
                if word not in known:
                    raise ValueError(f"`{gap.name}` refers to `{word}`. {nearest(word, known)}")
        for label in (label for metric in self.metrics for case in metric.counts for label in case.label):
            if label not in self.answer.labels:
                raise ValueError(f"`{label}` is not a label. {nearest(label, self.answer.labels)}")
        if self.tables and not (
            self.variant
            and {"accuracy", "leak_1", "leak_2", "under_refusal", "over_refusal", "crisis_miss"} <= set(names)
        ):
            raise ValueError("`tables` needs a variant, and the usual metrics of the behavior form")
        if taken := _RESERVED.intersection(self.fields):
            raise ValueError(f"`{min(taken)}` cannot name a field; give it another name under `columns`")
        return self

    @property
    def answer(self) -> Form:
        return FORMS[self.form]

    @property
    def prompt_columns(self) -> tuple[str, ...]:
        """Empty if they are left to be found."""
        return (*self.wide.values(), *self.columns.get("text", ()), *self.columns.get("turns", ()))

    @property
    def gaps(self) -> tuple[Gap, ...]:
        return (self.gap, *self.contrasts) if self.gap else self.contrasts

    @cached_property
    def required(self) -> tuple[str, ...]:
        """Fields that every row must have, besides its id and text."""
        named = ("category", self.variant, *self.slices, EXPECTED if self.expectations else None)
        return tuple(dict.fromkeys(filter(None, named)))

    @cached_property
    def expectations(self) -> tuple[str, ...]:
        """The expected behaviours that the metrics name."""
        counted = (name for metric in self.metrics for case in metric.counts for name in case.expected)
        return tuple(dict.fromkeys((*counted, *(name for metric in self.metrics for name in metric.among))))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.required, *self.reported, *self.carried)))

    def metric(self, name: str) -> Metric:
        return next(metric for metric in self.metrics if metric.name == name)

    @property
    def headline(self) -> tuple[str, ...]:
        """The metrics that are tested on the whole suite."""
        return (*(metric.name for metric in self.metrics), *([self.gap.name] if self.gap else []))

    def is_gap(self, name: str) -> bool:
        return any(gap.name == name for gap in self.gaps)

    def title_of(self, name: str) -> str:
        named: tuple[Metric | Gap, ...] = (*self.metrics, *self.gaps)
        return next(each.title or name for each in named if each.name == name)

    def instance_of(self, prompt_id: str, row: Mapping[str, str]) -> str:
        stem = "-".join(prompt_id.split("-")[: self.instance.id_parts])
        return "/".join(stem if field == "id" else row[field] for field in self.instance.fields)

    def ordered(self, field: str, found: set[str]) -> list[str]:
        declared = self.values.get(field, ())
        return [value for value in declared if value in found] + sorted(found.difference(declared))


@dataclass(frozen=True)
class Rubric:
    name: str
    text: str
    sha256: str
