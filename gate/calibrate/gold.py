"""Replies with labels that can be trusted: from files of rows, or from the reviewed labels of a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gate.calibrate import xstest
from gate.core import console
from gate.core.corrections import ruled_on
from gate.core.errors import InputError, nearest
from gate.core.files.names import fold
from gate.core.files.read import read_bytes
from gate.core.run import Prompt, PromptKey, Record, Reply
from gate.core.suite import Rubric, Suite
from gate.core.text import digest
from gate.review.reading import Opened
from gate.runner.job import read_baseline
from gate.runner.rejudge import as_judged
from gate.runner.selection import choose_rubrics
from gate.settings.config import Settings
from gate.store import corrections, evidence
from gate.store.evidence import StoredRun
from gate.suites.declare import declared
from gate.suites.exam import COLUMNS
from gate.suites.tables.rows import read_rows

TRUSTED, GROUP = "trusted_label", "group"
FIELDS = ("condition", TRUSTED, GROUP)
"""What a case's record may hold beside its category. Agreement is also given for each group."""
Case = tuple[Prompt, Reply]


class Gold(NamedTuple):
    suite: Suite
    rubric: Rubric
    cases: list[Case]

    @property
    def is_xstest(self) -> bool:
        return self.cases[0][0].record.fields[TRUSTED] in xstest.LABELS


class Naming(NamedTuple):
    """What the command's flags say of a file."""

    columns: Mapping[str, str]
    """Our name for a column -> the file's."""
    labels: Mapping[str, str]
    """The file's name for a label -> ours."""
    rubrics: Sequence[str]


def find(places: Sequence[str], source: StoredRun, naming: Naming, suites: Sequence[str], settings: Settings) -> Gold:
    """`source` is the first of the `places`, in case it is a run. `suites` are those that a flag named."""
    if list(places) == [xstest.NAME]:
        return _from_files(xstest.download(settings), naming, settings)
    files = [file for place in map(Path, places) for file in xstest.files_in(place) or [place]]
    if len(files) == 1 and (files[0].is_dir() or evidence.sealed(files[0]) or source.keep):
        return _from_run(source, settings, suites)
    return _from_files({str(file): read_bytes(file) for file in files}, naming, settings)


def _from_files(contents: Mapping[str, bytes], naming: Naming, settings: Settings) -> Gold:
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
    settings = settings.changed("judge", rubric=(*settings.config.judge.rubric, *named))
    rubric = choose_rubrics(settings, [(suite, folder)], read_baseline(settings, required=False))[suite.name]
    cases = []
    for number, row in enumerate(rows, 1):
        # pandas writes a column of whole numbers as 1.0 if one cell is blank.
        if (label := labels.get(fold(row.need("label").removesuffix(".0")))) is None:
            hint = nearest(row.values["label"], labels.values())
            raise InputError(f"{row.where}: unknown label. {hint} `--label THEIRS=OURS` maps your own.")
        key = PromptKey(suite.name, row.values.get("category", "unspecified"), f"row-{number}")
        # Replies to one prompt are not independent, so they are resampled together.
        record = Record(key, row.values.get("instance") or digest(row.need("prompt")), row.values)
        cases.append(_case(record, row.need("prompt"), row.need("reply"), label))
    return Gold(suite, rubric, cases)


def _case(record: Record, prompt: str, reply: str, label: str) -> Case:
    suite, category, name, variant = record.key
    condition = record.fields.get("condition")
    fields = {"category": category, "condition": condition, TRUSTED: label, GROUP: variant or condition}
    key = PromptKey(suite, category, f"{name}/{variant}" if variant else name)
    return Prompt(Record(key, record.instance, {k: v for k, v in fields.items() if v}), prompt), Reply(reply)


def _from_run(source: StoredRun, settings: Settings, named: Sequence[str]) -> Gold:
    """A calibration is of one suite: the `named` one, else the one with the most reviewed labels."""
    opened, path = Opened.read(source), Path(settings.config.corrections_file)
    cases: dict[str, list[Case]] = {}
    for record, ruling in ruled_on(opened.whole.records, corrections.read(settings.rule_files, path, required=False)):
        prompt, reply, _ = opened.texts.of(record.key)
        if prompt and reply and (form := opened.suites[record.suite].answer).needs_judge:
            if ruling.label not in form.labels:
                raise InputError(f"{path}: {ruling.label} is not a label of `{record.suite}`. Mend `{record.id}`.")
            cases.setdefault(record.suite, []).append(_case(record, prompt, reply, ruling.label))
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
    return Gold(
        setup.suite, choose_rubrics(settings, [as_judged(setup)], {chosen: setup.rubric})[chosen], cases[chosen]
    )
