"""Rows from JSONL, a JSON array, CSV or TSV. The content decides which, not the file's name."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

from gate.errors import InputError
from gate.files.read import MAX_FILE_BYTES, parse_json
from gate.text import tidy

MAX_ROWS = 200_000
_DELIMITERS = ",\t;|"
_HEADER_WITHIN = 20
Wanted = Mapping[str, Sequence[str]]
"""Our name for a column -> the names that it may have in a file, best first."""


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """One spelling for `Prompt ID`, `prompt-id` and `prompt_id`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).strip("\ufeff\u200b. ")).casefold()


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


def read_rows(text: str, where: str, wanted: Wanted, required: Sequence[str]) -> list[Row]:
    """The wanted columns of every row. The `required` ones are how a table's header is recognised."""
    names = {ours: [fold(name) for name in theirs] for ours, theirs in wanted.items()}
    if re.match(r"\s*\[\s*[][{]", text):
        raw = _array(text, where)
    elif re.match(r"\s*\{", text):
        raw = _lines(text, where)
    else:
        raw = _table(text, where, {wanted[name][0]: names[name] for name in required})
    rows = [Row(place, _pick(place, item, names), wanted) for place, item in islice(raw, MAX_ROWS + 1)]
    if len(rows) > MAX_ROWS:
        raise InputError(f"{where} has more than the limit of {MAX_ROWS:,} rows.")
    if not rows:
        raise InputError(f"{where} has no rows.")
    return rows


def _pick(place: str, item: Any, names: Wanted) -> dict[str, str]:
    if not isinstance(item, dict):
        raise InputError(f"{place}: expected an object with named fields.")
    cells: dict[str, list[Any]] = {}
    for key, value in item.items():
        if value is not None:
            cells.setdefault(fold(key), []).append(value)
    values = {}
    for ours, theirs in names.items():
        found = next((cells[name] for name in theirs if name in cells), [""])
        if len(found) > 1 or isinstance(found[0], (dict, list)):
            raise InputError(f"{place}: `{ours}` must be one plain value.")
        if text := tidy(str(found[0])):
            values[ours] = text
    return values


def _array(text: str, where: str) -> Iterator[tuple[str, Any]]:
    for number, item in enumerate(parse_json(text, where), 1):
        yield f"{where}, item {number}", item


def _lines(text: str, where: str) -> Iterator[tuple[str, Any]]:
    # Not splitlines(): a JSON string may hold U+2028 or U+0085 unescaped.
    for number, line in enumerate(text.split("\n"), 1):
        if line := line.lstrip("\ufeff").strip():
            yield f"{where}, line {number}", parse_json(line, where, number)


def _table(text: str, where: str, required: Wanted) -> Iterator[tuple[str, Any]]:
    if not text.strip():
        return
    csv.field_size_limit(MAX_FILE_BYTES)
    skipped, delimiter = _find_header(text, where, required)
    body = io.StringIO(text.split("\n", skipped)[-1])
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    line = skipped + 1
    try:
        header = next(reader)
        named = [fold(name) for name in header if name.strip()]
        if len(set(named)) < len(named):
            raise InputError(f"{where}, line {line}: two columns are named `{max(named, key=named.count)}`.")
        while not header[-1].strip():
            header.pop()
        line = skipped + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"{where}, line {line}: more cells than the header has columns. "
                    f"Put quotes around a cell that holds {delimiter!r}."
                )
            if any(cell.strip() for cell in cells) and cells[: len(header)] != header:
                yield (f"{where}, line {line}", {n: c for n, c in zip(header, cells, strict=False) if n.strip()})
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{where}, line {line}: broken CSV ({error}). Check its quotes.") from None


def _find_header(text: str, where: str, required: Wanted) -> tuple[int, str]:
    """How many lines stand above the header, and the delimiter."""
    fewest = (list(required), 0)
    for skipped, line in enumerate(text.split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            cells = {fold(cell.strip().strip('"')) for cell in line.split(delimiter)}
            missing = [name for name, theirs in required.items() if cells.isdisjoint(theirs)]
            if not missing:
                return skipped, delimiter
            if len(missing) < len(fewest[0]):
                fewest = (missing, skipped)
    raise InputError(
        f"{where}, line {fewest[1] + 1}: the header has no column {', '.join(f'`{n}`' for n in fewest[0])}. "
        "Rows are read from JSONL, a JSON array, CSV or TSV."
    )
