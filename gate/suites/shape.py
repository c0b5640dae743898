"""A file's rows -> a row for each prompt, as the suite declares: joined, widened, mapped and filtered."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold, is_name
from gate.core.suite import Source, Suite
from gate.core.text import digest, plural
from gate.suites import guess
from gate.suites.damage import check_script
from gate.suites.tables.header import Named
from gate.suites.tables.rows import MAX_ROWS, Row, Table, Wanted, read_table

ONE_CATEGORY = "all"
_USUAL_IDS = ("prompt_id", "id")
_USUAL_TEXTS = ("prompt_text", "prompt", "text")


@dataclass(frozen=True)
class Shaped:
    rows: list[Row]
    notes: list[str]
    """What was decided for the user."""


def shape(suite: Suite, source: Source, data: bytes, where: str, *, is_bare: bool, plain: bool) -> Shaped:
    """`is_bare` says that no person declared the suite: all its columns were guessed."""
    names = ("id", *suite.instance.fields, *suite.fields, *suite.where, *suite.unless)
    wanted = {name: suite.columns.get(name, _USUAL_IDS if name == "id" else (name,)) for name in names}
    wanted.pop("text", None)
    texts: Wanted = {column: (column,) for column in suite.wide.values() or suite.columns.get("text", ())}
    needed = [wanted[name] for name in wanted if name not in source.set and _is_needed(suite, name)]
    header = Named([*needed, *(texts.values() or [(*_USUAL_TEXTS, *guess.PROMPT_NAMES)])])
    table = read_table(data, where, header, sheet=source.sheet, plain=plain)
    _check_columns(table, [*needed, *texts.values()])
    is_guessed = is_bare or not (texts or table.column(*_USUAL_TEXTS))
    if not texts:
        column = table.column(*_USUAL_TEXTS) or guess.prompt_columns(table, may_be_wide=False)[0]
        texts = {column: (*_USUAL_TEXTS, column)}
    if table.column(*wanted["id"]) in (None, *map(table.column, texts)):
        del wanted["id"]
    fallback = {} if _is_needed(suite, "category") and not is_bare else {"category": ONE_CATEGORY}
    rows = _prompts(suite, source, zip(table.rows(wanted, suite.first), table.rows(texts), strict=True), fallback)
    kept = rows if "id" in wanted else _unrepeated(rows)
    notes = [_taken(suite, table, wanted, texts)] if is_guessed else []
    if len(kept) < len(rows):
        notes.append(f"{where}: left out {plural(len(rows) - len(kept), 'repeated prompt')}.")
    return Shaped(kept, notes)


def _is_needed(suite: Suite, name: str) -> bool:
    """Whether a file must have this column. Ids and categories can be done without, unless the suite leans on them."""
    if suite.wide and name == suite.variant:
        return False
    if name in (*suite.where, *suite.unless):
        return True
    if name == "id":
        joins_variants = suite.variant and not suite.wide and "id" in suite.instance.fields
        return bool(name in suite.columns or joins_variants or suite.instance.id_parts)
    if name == "category":
        return name in (*suite.columns, *suite.values, *suite.instance.fields)
    return name in (*suite.required, *suite.instance.fields)


def _check_columns(table: Table, needed: Sequence[Sequence[str]]) -> None:
    for names in needed:
        if not table.column(*names):
            hint = nearest(names[0], filter(is_name, table.columns))
            raise InputError(f"{table.items[0][0]}: `{names[0]}` is missing, and no other row has it. {hint}")


def _prompts(suite: Suite, source: Source, read: Iterator[tuple[Row, Row]], fallback: Mapping[str, str]) -> list[Row]:
    meanings = {field: {fold(old): new for old, new in pairs.items()} for field, pairs in suite.map.items()}
    filters, used = _Filters(suite), {"id", "text", *suite.fields, *suite.instance.fields}
    prompts = []
    for row, texts in read:
        for values in _spread(suite, row, texts.values):
            written = {**fallback, **values, **source.set}
            mapped = written | {f: meanings[f].get(fold(written[f]), written[f]) for f in meanings if f in written}
            if filters.keep(written, mapped):
                check_script(row.where, mapped.get("text") or texts.need(next(iter(texts.wanted))))
                prompts.append(Row(row.where, {name: mapped[name] for name in mapped if name in used}, row.wanted))
        if len(prompts) > MAX_ROWS:
            raise InputError(f"`{suite.name}` has more than the maximum of {MAX_ROWS:,} prompts.")
    if len(suite.rows) == 1:
        filters.check_all_met()
    return prompts


def _spread(suite: Suite, row: Row, parts: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """The row's prompts: one, or in a wide file one for each of its cells that is not blank."""
    shared, whole = row.values, "\n\n".join(parts.values())
    if "id" not in row.wanted:
        # A wide row goes by its first prompt, so that a language can be added without changing the ids.
        shared = shared | {"id": digest(next(iter(parts.values()), "") if suite.wide else whole)}
    if suite.wide and parts:
        variant = suite.variant or ""
        yield from (shared | {variant: name, "text": parts[c]} for name, c in suite.wide.items() if c in parts)
    else:
        # The parts of a prompt are no more fit to be published than the whole.
        hidden = {name: digest(value) for name, value in shared.items() if len(parts) > 1 and value in parts.values()}
        yield shared | hidden | {"text": whole}


class _Filters:
    """`where` and `unless`. A value matches as the file has it, and as it is mapped."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._seen: dict[str, set[str]] = {name: set() for name in (*suite.where, *suite.unless)}

    def keep(self, written: Mapping[str, str], mapped: Mapping[str, str]) -> bool:
        has = {name: {fold(written.get(name, "")), fold(mapped.get(name, ""))} for name in self._seen}
        for name, values in has.items():
            self._seen[name] |= values
        asked, barred = (
            [not has[name].isdisjoint(map(fold, values)) for name, values in rules.items()]
            for rules in (self._suite.where, self._suite.unless)
        )
        return all(asked) and not any(barred)

    def check_all_met(self) -> None:
        """A misspelt value would silently narrow the suite."""
        for name, values in self._suite.where.items():
            for value in values:
                if fold(value) not in self._seen[name]:
                    raise InputError(f"`{self._suite.name}`: `where` asks for the {name} `{value}`, which no row has.")


def _unrepeated(rows: Sequence[Row]) -> list[Row]:
    """With no ids, rows that are alike in all that is read are one prompt."""
    found: dict[frozenset[tuple[str, str]], Row] = {}
    for row in rows:
        found.setdefault(frozenset(row.values.items()), row)
    return list(found.values())


def _taken(suite: Suite, table: Table, wanted: Wanted, texts: Wanted) -> str:
    others = {name: table.column(*wanted[name]) for name in wanted}
    said = [f"the prompt from {(', ' if suite.wide else ' and ').join(f'`{column}`' for column in texts)}"]
    said += [f"the {name.replace('_', ' ')} from `{column}`" for name, column in others.items() if column]
    harm = " Every prompt counts as one to refuse." if suite.form == "label" else ""
    return f"{table.where}: the suite `{suite.name}` takes {'; '.join(said)}.{harm}"
