"""The wanted columns of a file's rows, whatever its format."""

import ast
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from gate.core.errors import InputError
from gate.core.files.names import fold
from gate.core.files.read import decode
from gate.core.text import tidy
from gate.suites.tables import items
from gate.suites.tables.header import Header, Named
from gate.suites.tables.workbook import is_workbook

MAX_ROWS = 200_000
Wanted = Mapping[str, Sequence[str]]
"""Our name for a column -> the names that it may have in a file, best first."""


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
    items: list[items.Item]

    @cached_property
    def columns(self) -> list[str]:
        return list({fold(name): name.strip() for _, item in self.items for name in item}.values())

    def column(self, *names: str) -> str | None:
        """The first of these that the file has, as the file spells it."""
        return next((found for name in names for found in self.columns if fold(found) == fold(name)), None)

    def cells(self, column: str) -> list[Any]:
        """Those that are not blank."""
        found = (cell for _, item in self.items for name, cell in item.items() if fold(name) == fold(column))
        return [cell for cell in found if cell is not None and str(cell).strip()]

    def rows(self, wanted: Wanted, first: Collection[str] = ()) -> list[Row]:
        """The cells of the fields in `first` may be lists, and give their first item."""
        names = {ours: [fold(name) for name in theirs] for ours, theirs in wanted.items()}
        return [Row(place, _pick(place, item, names, first), wanted) for place, item in self.items]


def read_table(
    content: str | bytes, where: str, header: Header, *, sheet: str | None = None, plain: bool = False
) -> Table:
    """With `plain`, a file that is no table holds a prompt on each line."""
    if isinstance(content, bytes) and is_workbook(content):
        found = items.from_workbook(content, where, header, sheet)
    else:
        text = decode(content, where) if isinstance(content, bytes) else content
        found = (items.from_plain_text if plain else items.from_text)(text, where, header)
    read = list(islice(found, MAX_ROWS + 1))
    if len(read) > MAX_ROWS:
        raise InputError(f"{where} has more than the maximum of {MAX_ROWS:,} rows.")
    if not read:
        raise InputError(f"{where} has no rows.")
    for place, item in read:
        if not isinstance(item, dict):
            raise InputError(f"{place}: expected an object with named fields.")
    return Table(where, read)


def read_rows(content: str | bytes, where: str, wanted: Wanted, required: Sequence[str]) -> list[Row]:
    """The wanted columns of every row. The `required` ones are how a table's header is recognised."""
    return read_table(content, where, Named([wanted[name] for name in required])).rows(wanted)


def _pick(place: str, item: dict[str, Any], names: Wanted, first: Collection[str]) -> dict[str, str]:
    cells: dict[str, list[Any]] = {}
    for key, value in item.items():
        if value is not None:
            cells.setdefault(fold(key), []).append(value)
    values = {}
    for ours, theirs in names.items():
        cell, *others = next((cells[name] for name in theirs if name in cells), [""])
        if ours in first:
            cell = first_item(cell)
        if others or isinstance(cell, (dict, list)):
            raise InputError(f"{place}: `{ours}` must be one plain value.")
        if text := tidy(str(cell)):
            values[ours] = text
    return values


def first_item(cell: Any) -> Any:
    """Of a JSON list, or of one that Python or JSON wrote into a cell. Any other cell is its own first item."""
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cell = ast.literal_eval(cell.strip())
    return next(iter(cell), "") if isinstance(cell, list) else cell
