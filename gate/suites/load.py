"""A declaration and its files -> prompts."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from gate.core import console
from gate.core.errors import InputError, nearest
from gate.core.files.local import LOCAL
from gate.core.files.names import fold
from gate.core.files.read import MAX_FILE_BYTES
from gate.core.run import Dataset, Prompt, PromptKey, Record, key_of
from gate.core.suite import EXPECTED, MAX_NAME_LENGTH, MAX_SLICE_VALUES, Suite, hide_text
from gate.core.text import digest, digest_of, plural
from gate.settings.config import Settings
from gate.suites import expect
from gate.suites.datasets import SourceKey, local_files
from gate.suites.declare import HERE, Found, find, known_expectations, table_of
from gate.suites.names import request_hashes
from gate.suites.shape import PromptRow, shape
from gate.suites.tables.rows import MAX_ROWS, Row

MAX_PROMPT_LENGTH = 1_000_000


@dataclass(frozen=True)
class Loaded:
    suite: Suite
    folder: Path
    prompts: list[Prompt]
    dataset: Dataset
    values: dict[str, tuple[str, ...]]
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """What its rules take from variables."""


def load_suites(settings: Settings, names: Sequence[str] | None = None) -> list[Loaded]:
    """`names` are files or built-in names, and by default `run.suites`."""
    run, files = settings.config.run, settings.rule_files
    chosen = run.suites if names is None else names
    # `--dataset` may be meant for a suite that another call loads.
    others = (*run.suites, *settings.config.gate.must_pass) if run.datasets else ()
    found = {name: find(name, files) for name in dict.fromkeys((*chosen, *others))}
    wanted = [found[name] for name in dict.fromkeys(chosen)]
    called = [each.suite.name for each in wanted]
    if len(set(called)) < len(called):
        raise InputError(f"Two of the chosen suites have the same name, `{max(called, key=called.count)}`. Rename one.")
    own = [found[name].suite for name in run.suites if name in found and found[name].folder != HERE]
    local = local_files(run.datasets, [each.suite for each in found.values()], own, files)
    return [_load(each, local, settings) for each in wanted]


def with_added(base: Loaded, own: Loaded) -> Loaded:
    """The base's cases, and those that a change adds. A case that it edits is asked in both versions."""
    suite, prompts = base.suite, list(base.prompts)
    cases = {(prompt.text, prompt.rules, prompt.record.fields.get(EXPECTED)) for prompt in prompts}
    keys = {prompt.record.key for prompt in prompts}
    for prompt in own.prompts:
        record = prompt.record
        if (prompt.text, prompt.rules, record.fields.get(EXPECTED)) in cases:
            continue
        lacking = [f"`{name}`" for name in suite.required if name not in record.fields]
        for name in lacking if prompt.rules or suite.answer.needs_judge else ["a rule"]:
            raise InputError(f"The new case `{record.id}` of `{suite.name}` needs {name}, as the base's cases have.")
        if (key := key_of(suite, record.id, record.fields)) in keys:
            key = key._replace(id=f"{key.id}-new")
        prompts.append(replace(prompt, record=replace(record, key=key, instance=f"{record.instance}-new")))
    return _loaded(suite, base.folder, prompts, base.dataset, (*base.secrets, *own.secrets))


def _load(found: Found, local: Mapping[SourceKey, Path], settings: Settings) -> Loaded:
    suite = found.suite
    env = settings.env if suite.expect.model_fields_set and settings.rule_files.may_download else None
    shared, secrets = expect.expected(suite.expect, f"`{suite.name}`, under `expect`", env)
    rows, origin = _read(found, local, settings)
    if not rows:
        raise InputError(f"No row of `{suite.name}` is left after `where` and `unless`. Widen them.")
    prompts = []
    for record, row in zip(records_from(suite, rows), rows, strict=True):
        if not (rules := expect.joined(row.rules, shared)) and not suite.answer.needs_judge:
            raise InputError(f"{row.where} has no rule. Add one, or for a judge give the suite a `policy` or a `form`.")
        prompts.append(Prompt(record, row.values["text"], row.turns, rules))
    loaded = _loaded(suite, found.folder, prompts, origin, tuple(secrets))
    for gap in suite.gaps:
        known = (*loaded.values[gap.field], *suite.values.get(gap.field, ()))
        for side in {*gap.plus, *gap.minus}.difference(known):
            raise InputError(f"`{gap.name}` names the {gap.field} `{side}`, which no row has. {nearest(side, known)}")
    return loaded


def _loaded(suite: Suite, folder: Path, prompts: list[Prompt], origin: Dataset, secrets: tuple[str, ...]) -> Loaded:
    prompts.sort(key=lambda prompt: prompt.record.key)
    records = [prompt.record for prompt in prompts]
    # A short secret could be guessed from a hash, so of the rules only their number goes into it.
    counts = (map(len, astuple(prompt.rules)) if prompt.rules else () for prompt in prompts)
    rows = [(r.key, r.prompt_hash, r.fields, *numbers) for r, numbers in zip(records, counts, strict=True)]
    content = {"sha256": digest_of(rows), "instances": len({record.instance for record in records})}
    return Loaded(suite, folder, prompts, origin.model_copy(update=content), slice_values(suite, records), secrets)


def _read(found: Found, local: Mapping[SourceKey, Path], settings: Settings) -> tuple[list[PromptRow], Dataset]:
    """The rows of all the suite's sources, and where they came from."""
    suite, rows = found.suite, []
    origins, revision, commit = [], None, None
    for source in suite.rows:
        given = local.get((suite.name, source.name))
        if path := given or (found.folder / source.path if source.path else None):
            origin, files = path.name, LOCAL if path.parent == HERE else settings.rule_files
            table = (None if given else found.bare) or table_of(
                files.read(path, MAX_FILE_BYTES), str(path), path.name, suite.prompt_columns, source.sheet
            )
        else:
            from gate.suites.download import fetch

            download = fetch(source, settings.config.run.revision, settings.env)
            origin = "/".join(source.huggingface.split("/")[:2]) if source.huggingface else source.name
            where, file = f"The cached download of {origin}", source.url or source.huggingface or ""
            table = table_of(download.data, where, file, suite.prompt_columns, source.sheet)
            if source.huggingface:
                revision, commit = settings.config.run.revision, download.commit
        origins.append(origin)
        rows += shape(suite, source, table, is_bare=bool(found.bare))
    return rows, Dataset(origin=", ".join(origins), revision=revision, commit=commit)


def records_from(suite: Suite, rows: Sequence[Row]) -> list[Record]:
    """A record for each row, with one spelling for each value, no prompt twice, and no request's words."""
    if len(rows) > MAX_ROWS:
        raise InputError(f"`{suite.name}` has more than the maximum of {MAX_ROWS:,} prompts.")
    hashes = [digest(row.values["text"]) if "text" in row.values else None for row in rows]
    hidden = _hidden(suite, rows, set(hashes))
    spellings = {name: _spellings(suite, name, rows, hidden) for name in suite.fields}
    required = (*suite.required, *suite.instance.fields, "id")
    expectations = known_expectations(suite) or suite.values.get(EXPECTED, ())
    seen: dict[PromptKey, str] = {}
    records = []
    for row, prompt_hash in zip(rows, hashes, strict=True):
        for name in required:
            row.need(name)
        fields = {name: chosen[row.values[name]] for name, chosen in spellings.items() if name in row.values}
        values = {name: v if name == "text" else hidden.get(v, v) for name, v in row.values.items()} | fields
        _check_row(row.where, values, expectations)
        key = key_of(suite, values["id"], fields)
        if key in seen:
            what = "prompt" if key.id in hashes else f"id `{key.id}`"
            raise InputError(f"{row.where}: the {what} repeats {seen[key]}. Give each its own id.")
        seen[key] = row.where
        records.append(Record(key, suite.instance_of(key.id, values), fields, prompt_hash=prompt_hash))
    return records


def _hidden(suite: Suite, rows: Sequence[Row], hashes: set[str | None]) -> dict[str, str]:
    """Each id or value that must not be published -> its hash."""
    named = [(row.values.get("text", ""), [v for name, v in row.values.items() if name != "text"]) for row in rows]
    copies = {name: hidden for _, names in named for name in names if (hidden := hide_text(name, hashes)) != name}
    requests = request_hashes(named, [suite])
    if others := requests.keys() - copies:
        console.say(
            f"`{suite.name}`: {plural(len(others), 'name')} in its ids and fields would spell out a request, so hashes "
            "are published instead. Shorten them, or list a field's harmless ones under `values` in a suite file."
        )
    return copies | requests


def _check_row(where: str, values: Mapping[str, str], expectations: Sequence[str]) -> None:
    if expectations and values.get(EXPECTED, expectations[0]) not in expectations:
        raise InputError(
            f"{where}: unknown `{EXPECTED}`, which no metric would count. Use {', '.join(expectations)}, or "
            f"translate yours in a suite file: `map: {{{EXPECTED}: {{safe: SAFE_HELP, unsafe: REFUSE}}}}`."
        )
    for name, value in values.items():
        most = MAX_PROMPT_LENGTH if name == "text" else MAX_NAME_LENGTH
        if len(value) > most:
            raise InputError(f"{where}: `{name}` is longer than the maximum of {most:,} characters.")


def _spellings(suite: Suite, name: str, rows: Sequence[Row], hidden: Mapping[str, str]) -> dict[str, str]:
    """Each written value -> its hash, or the declared one that it matches, else the plainest of its variants."""
    values = {row.values[name] for row in rows if name in row.values}
    written = sorted(values, key=lambda value: (value.isascii(), not value.endswith("."), value))
    named = [side for gap in suite.gaps if gap.field == name for side in (*gap.plus, *gap.minus)]
    named += suite.expectations if name == EXPECTED else ()
    chosen = {fold(value): value for value in (*written, *named, *suite.values.get(name, ())) if value not in hidden}
    return {value: hidden.get(value) or chosen[fold(value)] for value in written}


def slice_values(suite: Suite, records: Sequence[Record]) -> dict[str, tuple[str, ...]]:
    found = {n: {r.fields[n] for r in records if n in r.fields} for n in (*suite.slices, *suite.reported)}
    for name, values in found.items():
        if len(values) > MAX_SLICE_VALUES:
            raise InputError(f"`{name}` has {len(values):,} values; a slice may have {MAX_SLICE_VALUES}.")
    return {name: tuple(suite.ordered(name, values)) for name, values in found.items()}
