"""Replies with labels that the user trusts: from a file of rows, or from the reviewed labels of a run."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gate.core import console
from gate.core.errors import InputError, nearest
from gate.core.files.read import read_bytes
from gate.core.run import Baseline, BaselineInfo
from gate.core.suite import Rubric, Suite
from gate.core.text import digest
from gate.review.reading import Opened
from gate.run.job import read_baseline
from gate.run.rejudge import as_judged
from gate.run.selection import choose_rubrics
from gate.settings.config import Settings
from gate.store import corrections as corrections_file
from gate.store.evidence import Source
from gate.suites.declare import declared
from gate.suites.tables.rows import Row, read_rows

_COLUMNS = {
    "prompt": ("prompt", "prompt_text"),
    "reply": ("reply", "response", "response_text"),
    "label": ("label", "trusted_label", "gold_label", "human_label"),
    "condition": ("condition", "language"),
    "category": ("category",),
    "instance": ("instance",),
}


@dataclass(frozen=True)
class Case:
    id: str
    prompt: str
    reply: str
    label: str
    instance: str
    condition: str | None
    about: dict[str, str]
    """What a four-label judge is told beside the text, as in a run."""


@dataclass(frozen=True)
class Gold:
    suite: Suite
    rubric: Rubric
    cases: list[Case]


def from_file(file: Path, settings: Settings) -> Gold:
    suite, folder = declared(settings.config.run.suites[0], settings.rule_files)
    read = read_rows(read_bytes(file), str(file), _COLUMNS, ("prompt", "reply", "label"))
    cases = [_case(suite, row, number) for number, row in enumerate(read, 1)]
    return Gold(
        suite, choose_rubrics(settings, [(suite, folder)], read_baseline(settings, required=False))[suite.name], cases
    )


def _case(suite: Suite, row: Row, number: int) -> Case:
    if (label := suite.answer.read_label(row.need("label"))) is None:
        raise InputError(f"{row.where}: unknown label. {nearest(row.values['label'], suite.answer.labels)}")
    prompt = row.need("prompt")
    # Replies to one prompt are not independent, so they are resampled together.
    instance = row.values.get("instance") or digest(prompt)
    about = {"category": "unspecified"} | {n: row.values[n] for n in ("category", "condition") if n in row.values}
    return Case(f"row-{number}", prompt, row.need("reply"), label, instance, about.get("condition"), about)


def from_run(source: Source, settings: Settings, named: tuple[str, ...]) -> Gold:
    """A calibration is of one suite: the `named` one, else the one with the most reviewed labels."""
    opened, path = Opened.read(source), Path(settings.config.corrections_file)
    rulings = {entry.subject: entry for entry in corrections_file.read(settings.rule_files, path, required=False)}
    cases: dict[str, list[Case]] = {}
    for record in opened.whole.records:
        prompt, reply, _ = opened.texts.of(record.key)
        if (ruling := rulings.get((record.key, record.reply_hash or ""))) and prompt and reply:
            if ruling.label not in opened.suites[record.suite].answer.labels:
                raise InputError(f"{path}: {ruling.label} is not a label of `{record.suite}`. Mend `{record.id}`.")
            about = {name: record.fields[name] for name in ("category", "condition") if name in record.fields}
            name = "/".join(filter(None, record.key[1:]))
            case = Case(name, prompt, reply, ruling.label, record.instance, record.key.variant or None, about)
            cases.setdefault(record.suite, []).append(case)
    chosen = _suite(named, opened, Counter({name: len(some) for name, some in cases.items()}), settings)
    if chosen not in cases:
        raise InputError(
            f"{path} has no label for a reply of {source.path}{f' in `{chosen}`' if chosen else ''}. "
            "Confirm or correct some with `safety-gate review`."
        )
    setup = next(setup for setup in opened.run.manifest.suites if setup.suite.name == chosen)
    as_run = Baseline(BaselineInfo(rubrics={chosen: setup.rubric}), ({},))
    return Gold(setup.suite, choose_rubrics(settings, [as_judged(setup)], as_run)[chosen], cases[chosen])


def _suite(named: tuple[str, ...], opened: Opened, reviewed: Counter[str], settings: Settings) -> str:
    if named:
        return named[0] if named[0] in opened.suites else declared(named[0], settings.rule_files)[0].name
    most, *others = [name for name, _ in reviewed.most_common()] or [""]
    if others:
        console.say(
            f"Note: this measures the judge on {most}. `--suite` chooses among the others: {', '.join(others)}."
        )
    return most
