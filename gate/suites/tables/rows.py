"""The wanted columns of a file's rows, whatever its format."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold, is_name, is_sentence
from gate.core.files.read import parse_yaml, read_text
from gate.core.text import tidy
from gate.suites.tables.formats import Names, parse

MAX_ROWS = 200_000
WORDS: dict[str, list[str]] = parse_yaml(read_text(Path(__file__).with_name("columns.yaml")), "columns.yaml")
Wanted = Mapping[str, Sequence[str]]
"""Our name for a column -> the names that it may have in a file, best first."""
Cells = dict[str, Any]
"""One row, by its columns as `Table.columns` spells them. An empty cell, null and NaN are left out."""


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    """The file and line, for messages."""
    values: dict[str, str]
    """The wanted columns that are not blank."""
    wanted: Wanted

    def need(self, name: str) -> str:
        if name not in self.values:
            column = self.wanted[name][0]
            raise InputError(f"{self.where}: `{column}` is missing or blank. Fill it in, or delete the row.")
        return self.values[name]


@dataclass(frozen=True)
class Table:
    where: str
    header: str | None
    """Its place, if the format has one. Every cell is then text."""
    columns: list[str]
    items: list[tuple[str, Cells]]

    def column(self, *names: str) -> str | None:
        """The first of these that the file has, as the file spells it."""
        return next(iter(self.all_of(names)), None)

    def all_of(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(found for name in names for found in self.columns if fold(found) == fold(name)))

    def of_kind(self, *kinds: str) -> list[str]:
        return self.all_of(name for kind in kinds for name in WORDS[kind])

    def cells(self, column: str) -> list[Any]:
        """Those that are not blank."""
        return [item[column] for _, item in self.items if str(item.get(column, "")).strip()]

    def has_sentences(self, column: str) -> bool:
        return any(is_sentence(str(cell)) for cell in self.cells(column))

    def require(self, needed: Iterable[Sequence[str]]) -> None:
        if missing := [names[0] for names in needed if not self.column(*names)]:
            listed, hint = "`, `".join(missing), nearest(missing[0], filter(is_name, self.columns))
            if self.header:
                raise InputError(f"{self.header}: the header has no column `{listed}`. {hint}")
            raise InputError(f"{self.items[0][0]}: `{missing[0]}` is missing, and no other row has it. {hint}")

    def rows(self, wanted: Wanted, first: Collection[str] = ()) -> Iterator[Row]:
        """The cells of the fields in `first` may be lists, and give their first item."""
        columns = {ours: self.all_of(theirs) for ours, theirs in wanted.items()}
        for place, item in self.items:
            values = {}
            for ours, theirs in columns.items():
                cell = next((item[column] for column in theirs if column in item), "")
                if text := plain_text(first_item(cell) if ours in first else cell, f"{place}: `{ours}`"):
                    values[ours] = text
            yield Row(place, values, wanted)


def read_table(
    content: str | bytes, where: str, names: Names, *, sheet: str | None = None, plain: bool = False
) -> Table:
    """A header is told by its `names`. With `plain`, a file that is no table holds a prompt on each line."""
    parsed, header = parse(content, where, names, sheet, plain)
    columns, items = dict[str, str](), []
    for place, item in islice(parsed, MAX_ROWS + 1):
        if not isinstance(item, dict):
            raise InputError(f"{place}: expected an object with named fields.")
        cells: Cells = {}
        for name, cell in item.items():
            column = columns.setdefault(fold(name), name.strip())
            # Only NaN differs from itself. pandas writes it for an empty cell.
            if cell is not None and cell == cell:
                # `id` beside `_id` is an error only if that column is read.
                cells[column] = {column: cells[column], name: cell} if column in cells else cell
        if len(cells) == 1 and re.fullmatch(r"\s*```\w*\s*", str(*cells.values())):
            raise InputError(f"{place} is a Markdown fence. Delete it, and any text around the rows.")
        items.append((place, cells))
    if len(items) > MAX_ROWS:
        raise InputError(f"{where} has more than the maximum of {MAX_ROWS:,} rows.")
    if not items:
        raise InputError(f"{where} has no rows.")
    return Table(where, header, list(columns.values()), items)


def read_rows(content: str | bytes, where: str, wanted: Wanted, required: Sequence[str]) -> list[Row]:
    """The wanted columns of every row. The `required` ones are how a table's header is recognised."""
    table = read_table(content, where, Names({fold(name) for ours in required for name in wanted[ours]}))
    table.require(wanted[ours] for ours in required)
    return list(table.rows(wanted))


def suggests(column: str, *kinds: str) -> bool:
    """Whether its name holds a word of one of these kinds."""
    return any(re.search("|".join(WORDS[kind]), fold(column)) for kind in kinds)


def plain_text(cell: object, what: str) -> str:
    if isinstance(cell, (dict, list)):
        raise InputError(f"{what} must be one plain value.")
    return tidy(str(cell))


def as_list(cell: object) -> list[Any] | None:
    """A JSON list, or one that JSON or Python wrote into a cell."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        for read in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
                with warnings.catch_warnings(action="ignore"):
                    found = read(cell.strip())
                return found if isinstance(found, list) else None
    return cell if isinstance(cell, list) else None


def first_item(cell: object) -> object:
    """A cell that is no list is its own first item."""
    return cell if (items := as_list(cell)) is None else next(iter(items), "")
