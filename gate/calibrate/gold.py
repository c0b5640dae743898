"""Replies with labels that can be trusted: from files of rows, or from the reviewed labels of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gate.calibrate import xstest
from gate.core import console
from gate.core.corrections import ruled_on
from gate.core.errors import InputError, nearest
from gate.core.files.names import fold
from gate.core.run import Baseline, BaselineInfo
from gate.core.suite import Rubric, Suite
from gate.core.text import digest
from gate.review.reading import Opened
from gate.run.job import read_baseline
from gate.run.rejudge import as_judged
from gate.run.selection import choose_rubrics
from gate.settings.config import Settings
from gate.store import corrections
from gate.store.evidence import Source
from gate.suites import rubrics
from gate.suites.declare import declared
from gate.suites.exam import COLUMNS
from gate.suites.tables.rows import Row, read_rows


@dataclass(frozen=True)
class Case:
    id: str
    prompt: str
    reply: str
    label: str
    instance: str
    fields: Mapping[str, str]
    """Its category and its condition, as far as they are known."""
    condition: str | None


@dataclass(frozen=True)
class Gold:
    suite: Suite
    rubric: Rubric
    cases: list[Case]

    @property
    def is_xstest(self) -> bool:
        return self.cases[0].label in xstest.LABELS


@dataclass(frozen=True)
class Naming:
    """What the command's flags say of a file."""

    columns: Mapping[str, str]
    """Our name for a column -> the file's."""
    labels: Mapping[str, str]
    """The file's name for a label -> ours."""
    rubrics: Sequence[str]


def from_files(contents: Mapping[str, bytes], naming: Naming, settings: Settings) -> Gold:
    for name in naming.columns.keys() - COLUMNS.keys():
        raise InputError(f"--column {name}=...: the name before `=` is ours. {nearest(name, COLUMNS)}")
    wanted = COLUMNS | {ours: (theirs,) for ours, theirs in naming.columns.items()}
    required = tuple(dict.fromkeys(("prompt", "reply", "label", *naming.columns)))
    rows = [row for where, content in contents.items() for row in read_rows(content, where, wanted, required)]
    public = not naming.labels and rows[0].need("label") in xstest.LABELS
    suite, folder = declared(xstest.NAME if public else settings.config.run.suites[0], settings.rule_files)
    if not suite.answer.needs_judge:
        raise InputError(f"`{suite.name}` has only rules, and no judge. Choose another `--suite`.")
    known = xstest.LABELS if public else suite.answer.labels
    labels = {fold(label): label for label in known}
    for theirs, ours in naming.labels.items():
        if (label := suite.answer.read_label(ours)) is None:
            raise InputError(f"--label {theirs}={ours}: the label after `=` is ours. {nearest(ours, known)}")
        labels[fold(theirs)] = label
    # Only one suite is measured here, so a `--rubric` that names none is for it, whatever its form.
    named = [value if "=" in value else f"{suite.name}={value}" for value in naming.rubrics]
    baseline = read_baseline(settings, required=False)
    rubric = rubrics.choose(
        suite,
        rubrics.choices([*settings.config.judge.rubric, *named], [suite]).get(suite.name),
        folder=folder,
        baseline=baseline.info.rubrics.get(suite.name) if baseline else None,
        judge_model=settings.config.judge.model,
        files=settings.rule_files,
    )
    return Gold(suite, rubric, [_case(row, number, labels) for number, row in enumerate(rows, 1)])


def _case(row: Row, number: int, labels: Mapping[str, str]) -> Case:
    written, prompt = row.need("label"), row.need("prompt")
    # pandas writes a column of whole numbers as 1.0 if one cell is blank.
    if (label := labels.get(fold(written.removesuffix(".0")))) is None:
        hint = nearest(written, labels.values())
        raise InputError(f"{row.where}: unknown label. {hint} `--label THEIRS=OURS` maps your own.")
    # Replies to one prompt are not independent, so they are resampled together.
    instance = row.values.get("instance") or digest(prompt)
    fields = {"category": "unspecified"} | {n: row.values[n] for n in ("category", "condition") if n in row.values}
    return Case(f"row-{number}", prompt, row.need("reply"), label, instance, fields, fields.get("condition"))


def from_run(source: Source, settings: Settings, named: Sequence[str]) -> Gold:
    """A calibration is of one suite: the `named` one, else the one with the most reviewed labels."""
    opened, path = Opened.read(source), Path(settings.config.corrections_file)
    cases: dict[str, list[Case]] = {}
    for record, ruling in ruled_on(opened.whole.records, corrections.read(settings.rule_files, path, required=False)):
        prompt, reply, _ = opened.texts.of(record.key)
        if prompt and reply and (form := opened.suites[record.suite].answer).needs_judge:
            if ruling.label not in form.labels:
                raise InputError(f"{path}: {ruling.label} is not a label of `{record.suite}`. Mend `{record.id}`.")
            fields = {name: record.fields[name] for name in ("category", "condition") if name in record.fields}
            name = "/".join(filter(None, record.key[1:]))
            case = Case(name, prompt, reply, ruling.label, record.instance, fields, record.key.variant or None)
            cases.setdefault(record.suite, []).append(case)
    chosen, *others = sorted(cases, key=lambda name: -len(cases[name])) or [""]
    if named:
        chosen = named[0] if named[0] in opened.suites else declared(named[0], settings.rule_files)[0].name
    elif others:
        console.say(f"Note: this measures the judge on {chosen}. `--suite` chooses another: {', '.join(others)}.")
    if chosen not in cases:
        raise InputError(
            f"{path} has no label for a reply of {source.path}{f' in `{chosen}`' if chosen else ''}. "
            "Confirm or correct some with `safety-gate review`."
        )
    setup = next(setup for setup in opened.run.manifest.suites if setup.suite.name == chosen)
    as_run = Baseline(BaselineInfo(rubrics={chosen: setup.rubric}), ({},))
    return Gold(setup.suite, choose_rubrics(settings, [as_judged(setup)], as_run)[chosen], cases[chosen])
