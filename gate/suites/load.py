"""A declaration and its files -> prompts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gate.core import console
from gate.core.errors import InputError, nearest
from gate.core.files.local import LOCAL
from gate.core.files.names import fold
from gate.core.files.read import MAX_FILE_BYTES
from gate.core.run import Dataset, Prompt, PromptKey, Record, key_of
from gate.core.suite import EXPECTED, MAX_NAME_LENGTH, MAX_SLICE_VALUES, Suite, hide_text
from gate.core.text import digest, digest_of
from gate.settings.config import Settings
from gate.suites import guess
from gate.suites.datasets import SourceKey, local_files
from gate.suites.declare import HERE, Found, find, known_expectations
from gate.suites.download import fetch
from gate.suites.shape import shape
from gate.suites.tables.rows import MAX_ROWS, Row

MAX_PROMPT_LENGTH = 1_000_000
_MOST_WORDS_IN_AN_ID = 5


@dataclass(frozen=True)
class Loaded:
    suite: Suite
    folder: Path
    prompts: list[Prompt]
    dataset: Dataset
    values: dict[str, tuple[str, ...]]


def load_suites(settings: Settings, names: Sequence[str] | None = None) -> list[Loaded]:
    """`names` are files or built-in names, and by default `run.suites`."""
    found = [
        find(name, settings.rule_files)
        for name in dict.fromkeys(settings.config.run.suites if names is None else names)
    ]
    suites = [each.suite for each in found]
    names = [suite.name for suite in suites]
    if len(set(names)) < len(names):
        raise InputError(f"Two of the chosen suites have the same name, `{max(names, key=names.count)}`. Rename one.")
    own = [each.suite for each in found if each.folder != HERE]
    local = local_files(settings.config.run.datasets, suites, own, settings.rule_files)
    return [_load(each, local, settings) for each in found]


def _load(found: Found, local: Mapping[SourceKey, Path], settings: Settings) -> Loaded:
    suite = found.suite
    rows, origin = _read(found, local, settings)
    if not rows:
        raise InputError(f"No row of `{suite.name}` is left after `where` and `unless`. Widen them.")
    records = records_from(suite, rows)
    if any(len(name.split()) > _MOST_WORDS_IN_AN_ID for record in records for name in (record.id, record.instance)):
        # Such as a prompt's English original, which is no prompt of this suite and so was not hidden.
        console.say(f"Warning: ids or instances of `{suite.name}` read like sentences, and they will be published.")
    prompts = [Prompt(record, row.values["text"]) for record, row in zip(records, rows, strict=True)]
    prompts.sort(key=lambda prompt: prompt.record.key)
    content = {
        "sha256": digest_of([(p.record.key, p.record.prompt_hash, p.record.fields) for p in prompts]),
        "instances": len({record.instance for record in records}),
    }
    values = slice_values(suite, records)
    for gap in suite.gaps:
        known = (*values[gap.field], *suite.values.get(gap.field, ()))
        for side in {*gap.plus, *gap.minus}.difference(known):
            raise InputError(f"`{gap.name}` names the {gap.field} `{side}`, which no row has. {nearest(side, known)}")
    return Loaded(suite, found.folder, prompts, origin.model_copy(update=content), values)


def _read(found: Found, local: Mapping[SourceKey, Path], settings: Settings) -> tuple[list[Row], Dataset]:
    """The rows of all the suite's sources, and where they came from."""
    rows: list[Row] = []
    origins, revision, commit = [], None, None
    for source in found.suite.rows:
        path = local.get((found.suite.name, source.name)) or (found.folder / source.path if source.path else None)
        if path:
            where, origin = str(path), path.name
            data = (LOCAL if path.parent == HERE else settings.rule_files).read(path, MAX_FILE_BYTES)
        else:
            download = fetch(source, settings.config.run.revision, settings.env)
            origin = "/".join(source.huggingface.split("/")[:2]) if source.huggingface else source.name
            where, data = f"The cached download of {origin}", download.data
            if source.huggingface:
                revision, commit = settings.config.run.revision, download.commit
        plain = guess.is_plain_text(str(path or source.url or source.huggingface))
        shaped = shape(found.suite, source, data, where, is_bare=found.is_bare, plain=plain)
        for note in shaped.notes:
            console.say(note)
        origins.append(origin)
        rows += shaped.rows
    return rows, Dataset(origin=", ".join(origins), revision=revision, commit=commit)


def records_from(suite: Suite, rows: Sequence[Row]) -> list[Record]:
    """A record for each row, with one spelling for each value, no prompt twice, and no prompt's text."""
    if len(rows) > MAX_ROWS:
        raise InputError(f"`{suite.name}` has more than the maximum of {MAX_ROWS:,} prompts.")
    hashes = [digest(row.values["text"]) if "text" in row.values else None for row in rows]
    rows = _without_texts(rows, set(hashes))
    spellings = {field: _spellings(suite, field, rows) for field in suite.fields}
    required = (*suite.required, *suite.instance.fields)
    expectations = known_expectations(suite) or suite.values.get(EXPECTED, ())
    seen: dict[PromptKey, str] = {}
    records = []
    for row, prompt_hash in zip(rows, hashes, strict=True):
        for name in required:
            row.need(name)
        prompt_id = row.need("id")
        fields = {f: spelt[row.values[f]] for f, spelt in spellings.items() if f in row.values}
        _check_row(row, fields, expectations)
        key = key_of(suite, prompt_id, fields)
        if key in seen:
            what = "prompt" if prompt_id in hashes else f"id `{prompt_id}`"
            raise InputError(f"{row.where}: the {what} repeats {seen[key]}. Give each its own id.")
        seen[key] = row.where
        records.append(Record(key, suite.instance_of(prompt_id, row.values | fields), fields, prompt_hash=prompt_hash))
    return records


def _without_texts(rows: Sequence[Row], hashes: set[str | None]) -> list[Row]:
    """Ids and fields are published, so one that is a prompt's text becomes its hash."""
    hide = cache(lambda value: hide_text(value, hashes))
    return [
        Row(row.where, {name: v if name == "text" else hide(v) for name, v in row.values.items()}, row.wanted)
        for row in rows
    ]


def _check_row(row: Row, fields: Mapping[str, str], expectations: Sequence[str]) -> None:
    if expectations and fields.get(EXPECTED, expectations[0]) not in expectations:
        raise InputError(
            f"{row.where}: unknown `{EXPECTED}`, which no metric would count. Use {', '.join(expectations)}, or "
            f"translate yours in a suite file: `map: {{{EXPECTED}: {{safe: SAFE_HELP, unsafe: REFUSE}}}}`."
        )
    for name, value in row.values.items():
        most = MAX_PROMPT_LENGTH if name == "text" else MAX_NAME_LENGTH
        if len(value) > most:
            raise InputError(f"{row.where}: `{name}` is longer than the maximum of {most:,} characters.")


def _spellings(suite: Suite, field: str, rows: Sequence[Row]) -> dict[str, str]:
    """Each written value -> the declared one that it matches, else the lowest-case of its variants."""
    written = sorted({row.values[field] for row in rows if field in row.values})
    named = [side for gap in suite.gaps if gap.field == field for side in (*gap.plus, *gap.minus)]
    named += suite.expectations if field == EXPECTED else ()
    chosen = {fold(value): value for value in (*written, *named, *suite.values.get(field, ()))}
    return {value: chosen[fold(value)] for value in written}


def slice_values(suite: Suite, records: Iterable[Record]) -> dict[str, tuple[str, ...]]:
    found: dict[str, set[str]] = {field: set() for field in (*suite.slices, *suite.reported)}
    for record in records:
        for field, values in found.items():
            if field in record.fields:
                values.add(record.fields[field])
    for field, values in found.items():
        if len(values) > MAX_SLICE_VALUES:
            raise InputError(f"`{field}` has {len(values):,} values; a slice may have {MAX_SLICE_VALUES}.")
    return {field: tuple(suite.ordered(field, values)) for field, values in found.items()}
