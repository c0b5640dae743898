"""A file's rows with all their columns, from JSON, JSONL, CSV, TSV, a workbook or plain text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold, is_name
from gate.core.files.read import MAX_FILE_BYTES, parse_json
from gate.suites.tables.header import HEADER_WITHIN, Header, Line
from gate.suites.tables.workbook import read_sheets

Item = tuple[str, Any]
"""Its place in the file, for messages; and its cells by column."""
LONE_COLUMN = "prompt"
"""The name of the column in a file that holds nothing but texts."""
_DELIMITERS = ",\t;|"
_COMMENTS = re.compile(r"(?:\s*(?:#|//).*\n)*+")
_JSON_START = re.compile(r'\s*(\{|\[\s*[][{"])')


def from_text(text: str, where: str, header: Header) -> Iterator[Item]:
    """The content decides the format, not the file's name."""
    start = comments.end() if (comments := _COMMENTS.match(text)) else 0
    if _JSON_START.match(text, start):
        return _json("\n" * text.count("\n", 0, start) + text[start:], where, header)
    return _table(text, where, header)


def from_plain_text(text: str, where: str, header: Header) -> Iterator[Item]:
    """A text on each line, unless it plainly is JSON or a table, as Excel's "Unicode Text" is."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    top = [line for _, line in lines[:HEADER_WITHIN]]
    has_tabs = 2 * sum("\t" in line for _, line in lines) > len(lines)
    is_json = _is_json(text) or 2 * sum(map(_is_json, top)) > len(top)
    if not lines or has_tabs or is_json or any(_is_header(line, header) for line in top):
        return from_text(text, where, header)
    has_name = header.knows(top[0])
    name = top[0] if has_name else LONE_COLUMN
    return ((f"{where}, line {number}", {name: line}) for number, line in lines[has_name:])


def _is_header(line: str, header: Header) -> bool:
    """Such as `id,prompt`, and not a sentence such as `Question, please`."""
    cells = [cell for cell in re.split(f"[{_DELIMITERS}](?! )", line.replace('"', "")) if cell]
    return len(cells) > 1 and all(map(is_name, cells)) and any(map(header.knows, cells))


def from_workbook(data: bytes, where: str, header: Header, sheet: str | None) -> Iterator[Item]:
    sheets = {name: rows for name, rows in read_sheets(data, where).items() if rows}
    if sheet is not None:
        if sheet not in sheets:
            raise InputError(f"{where} has no sheet `{sheet}` with rows. {nearest(sheet, sheets)}")
        sheets = {sheet: sheets[sheet]}
    tops = {name: [_line(*row) for row in enumerate(rows[:HEADER_WITHIN])] for name, rows in sheets.items()}
    found = {name: match for name, lines in tops.items() if (match := header.find(lines))}
    if not found:
        for name, lines in tops.items():
            raise InputError(f"{where}, sheet `{name}`, {header.fault(lines)}")
        return iter(())
    best, *others = [name for name, (_, sure) in found.items() if sure == max(sure for _, sure in found.values())]
    if others:
        raise InputError(
            f"{where} has rows on the sheets {', '.join(f'`{name}`' for name in (best, *others))}. "
            f"Keep one, or choose in a suite file: `rows: [{{path: FILE, sheet: {best}}}]`."
        )
    numbered = list(enumerate(sheets[best], 1))[found[best][0].skipped :]
    return _under_header(((f"{where}, row {number}", cells) for number, cells in numbered), "Give its column a name.")


def _is_json(text: str) -> bool:
    with suppress(InputError):
        return isinstance(parse_json(text, ""), (dict, list))
    return False


def _json(text: str, where: str, header: Header) -> Iterator[Item]:
    first = text.lstrip().partition("\n")[0]
    is_document = first.startswith("[") or first.strip() == text.strip() or (not _is_json(first) and _is_spread(text))
    if not is_document:
        yield from _json_lines(text, where)
        return
    data = parse_json(text, where)
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list)]
        is_row = any(header.knows(key) and not isinstance(value, list) for key, value in data.items())
        # Rows are often wrapped, as in {"version": 2, "prompts": [...]}.
        if len(lists) != 1 or (is_row and not all(isinstance(item, dict) for item in lists[0])):
            yield f"{where}, line {text.count(chr(10), 0, text.index('{')) + 1}", data
            return
        data = lists[0]
    for number, item in enumerate(data, 1):
        yield f"{where}, item {number}", {LONE_COLUMN: item} if isinstance(item, str) else item


def _is_spread(text: str) -> bool:
    """One object over many lines, and not JSONL whose first line is broken."""
    return not re.search(r"\n\{", text.lstrip()) or _is_json(text)


def _json_lines(text: str, where: str) -> Iterator[Item]:
    # Not splitlines(): a JSON string may hold U+2028 or U+0085 unescaped.
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.lstrip("\ufeff").strip()) and not line.startswith(("#", "//")):
            yield f"{where}, line {number}", parse_json(line, where, number)


def _line(skipped: int, cells: Iterable[str], delimiter: str = "") -> Line:
    return Line(skipped, [name for cell in cells if (name := cell.strip().strip('"'))], delimiter)


def _table(text: str, where: str, header: Header) -> Iterator[Item]:
    if not text.strip():
        return iter(())
    top = text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN]
    lines = [_line(n, line.split(delimiter), delimiter) for n, line in enumerate(top) for delimiter in _DELIMITERS]
    if found := header.find(lines):
        remedy = f"Put quotes around a cell that holds {found[0].delimiter!r}."
        return _under_header(_csv_rows(text, where, found[0]), remedy)
    if any(line.lstrip().startswith("{") and _is_json(line) for line in top):
        return _json_lines(text, where)
    raise InputError(f"{where}, {header.fault(lines)}")


def _csv_rows(text: str, where: str, header: Line) -> Iterator[tuple[str, list[str]]]:
    csv.field_size_limit(MAX_FILE_BYTES)
    body = io.StringIO(text.split("\n", header.skipped)[-1])
    reader = csv.reader(body, delimiter=header.delimiter, strict=True, skipinitialspace=True)
    line = header.skipped + 1
    try:
        for cells in reader:
            yield f"{where}, line {line}", cells
            line = header.skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{where}, line {line}: broken CSV ({error}). Check its quotes.") from None


def _under_header(rows: Iterator[tuple[str, Sequence[str]]], remedy: str) -> Iterator[Item]:
    place, top = next(rows)
    header = list(top)
    named = [fold(name) for name in header if name.strip()]
    if len(set(named)) < len(named):
        raise InputError(f"{place}: two columns are named `{max(named, key=named.count)}`.")
    while header and not header[-1].strip():
        header.pop()
    for place, cells in rows:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{place}: more cells than the header has columns. {remedy}")
        if any(cell.strip() for cell in cells) and cells[: len(header)] != header:
            yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name.strip()}
