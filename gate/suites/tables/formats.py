"""JSON, JSONL, CSV, TSV, a workbook or plain text -> rows with all their cells."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold
from gate.core.files.read import MAX_FILE_BYTES, decode, parse_json
from gate.suites.tables.header import HEADER_WITHIN, Header, Knows, find_header
from gate.suites.tables.workbook import is_workbook, read_sheets

Item = tuple[str, Any]
"""Its place in the file, for messages; and its cells by column."""
LONE_COLUMN = "prompt"
"""The name of the column in a file that holds nothing but texts."""
_TOP_LINES, _TOP_LENGTH = 2 * HEADER_WITHIN, 2**18
_COMMENTS = re.compile(r"(?:\s*(?:#|//).*\n)*+")
_JSON_START = re.compile(r'\s*(\{|\[\s*[][{"])')
_NO_HEADER = "line 1: no header. Add a line that names the columns, such as `id,prompt`, or save bare prompts as .txt."


class Parsed(NamedTuple):
    items: Iterator[Item]
    header: str | None = None
    """Its place. JSON and plain text have none."""
    names: Sequence[str] = ()


def parse(content: str | bytes, where: str, knows: Knows, sheet: str | None, plain: bool) -> Parsed:
    """The content decides the format. With `plain`, what is neither JSON nor a table holds a text on each line."""
    if isinstance(content, bytes):
        if is_workbook(content):
            return _workbook(content, where, knows, sheet)
        if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            convert = "pandas.read_parquet(FILE).to_json('rows.jsonl', orient='records', lines=True)"
            raise InputError(f"{where} is a Parquet file. Save its rows as JSONL or CSV, as with `{convert}`.")
        content = decode(content, where)
    if re.match(r"\s*version https://git-lfs\.", content):
        remedy = "Fetch the file with `git lfs pull`, or with `lfs: true` in actions/checkout."
        raise InputError(f"{where} is a Git LFS pointer, not the file itself. {remedy}")
    start = comments.end() if (comments := _COMMENTS.match(content)) else 0
    top = [line for line in content[start : start + _TOP_LENGTH].split("\n") if line.strip()][:HEADER_WITHIN]
    uncommented = "\n" * content.count("\n", 0, start) + content[start:]
    if _JSON_START.match(content, start) and (not plain or _mostly(map(_is_json, top)) or _is_json(uncommented)):
        return Parsed(_json(uncommented, where, knows))
    header, delimiter = _delimited_header(content, knows)
    is_table = header and header.heads_columns and header.is_tight
    if not content.strip() or (plain and not is_table and not _mostly("\t" in line for line in top)):
        return Parsed(_lines(content, where, knows))
    if header:
        rows = _csv_rows(content, where, delimiter, -header.height)
        return _under_header(rows, f"Put quotes around a cell that holds {delimiter!r}.")
    if any(map(_is_json, top)):
        return Parsed(_json_lines(content, where))
    raise InputError(f"{where}, {_NO_HEADER}")


def _mostly(answers: Iterator[bool]) -> bool:
    return sum(1 if answer else -1 for answer in answers) > 0


def _lines(text: str, where: str, knows: Knows) -> Iterator[Item]:
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    name = lines.pop(0)[1] if lines and knows(lines[0][1]) else LONE_COLUMN
    return ((f"{where}, line {number}", {name: line}) for number, line in lines)


def _is_json(text: str) -> bool:
    with suppress(InputError):
        return isinstance(parse_json(text, ""), (dict, list))
    return False


def _json(text: str, where: str, knows: Knows) -> Iterator[Item]:
    first, _, rest = text.strip().partition("\n")
    # A document may have objects at the start of its lines too; JSONL whose first line is broken is no document.
    if rest and (_is_json(first) or (first[0] == "{" and "\n{" in f"\n{rest}" and not _is_json(text))):
        yield from _json_lines(text, where)
        return
    data = parse_json(text, where)
    if isinstance(data, dict):
        if (rows := _wrapped(data, knows)) is None:
            yield f"{where}, line {text.count(chr(10), 0, text.index('{')) + 1}", data
            return
        data = rows
    for number, item in enumerate(data, 1):
        yield f"{where}, item {number}", {LONE_COLUMN: item} if isinstance(item, str) else item


def _wrapped(data: dict[str, Any], knows: Knows) -> list[Any] | None:
    """The rows of {"version": 2, "prompts": [...]}. None if the object is one row, with a list of tags or turns."""
    lists = {key: value for key, value in data.items() if isinstance(value, list)}
    if len(lists) != 1:
        return None
    ((name, items),) = lists.items()
    keys = {key for item in items if isinstance(item, dict) for key in item}
    if fold(name) in ("turns", "conversation") or keys & {"role", "from"}:
        return None
    return items if any(map(knows, keys)) or not any(map(knows, data.keys() - {name})) else None


def _json_lines(text: str, where: str) -> Iterator[Item]:
    # Not splitlines(): a JSON string may hold U+2028 or U+0085 unescaped.
    for number, line in enumerate(text.split("\n"), 1):
        if (line := line.lstrip("\ufeff").strip()) and not line.startswith(("#", "//")):
            yield f"{where}, line {number}", parse_json(line, where, number)


def _delimited_header(text: str, knows: Knows) -> tuple[Header | None, str]:
    csv.field_size_limit(MAX_FILE_BYTES)
    found = []
    for delimiter in ",\t;|":
        top = list(islice(csv.reader(io.StringIO(text[:_TOP_LENGTH]), delimiter=delimiter), _TOP_LINES))
        if header := find_header(top, knows):
            found.append((header, delimiter))
    return max(found, key=lambda pair: pair[0], default=(None, ""))


def _csv_rows(text: str, where: str, delimiter: str, titles: int) -> Iterator[tuple[str, list[str]]]:
    lines = io.StringIO(text)
    # A title's quotes need not be sound.
    above = csv.reader(lines, delimiter=delimiter)
    list(islice(above, titles))
    reader, line = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True), above.line_num + 1
    try:
        for cells in reader:
            yield f"{where}, line {line}", cells
            line = above.line_num + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{where}, line {line}: broken CSV ({error}). Check its quotes.") from None


def _workbook(data: bytes, where: str, knows: Knows, chosen: str | None) -> Parsed:
    sheets = {name: rows for name, rows in read_sheets(data, where).items() if rows}
    if chosen is not None and chosen not in sheets:
        raise InputError(f"{where} has no sheet `{chosen}` with rows. {nearest(chosen, sheets)}")
    tops = {name: rows[:_TOP_LINES] for name, rows in sheets.items() if chosen in (None, name)}
    found = {name: header for name, top in tops.items() if (header := find_header(top, knows))}
    if not found:
        raise InputError(f"{where}, {_NO_HEADER}" if sheets else f"{where} has no rows.")
    best, *others = [name for name, header in found.items() if any(map(knows, tops[name][-header.height]))] or found
    if others:
        raise InputError(
            f"{where} has rows on the sheets {', '.join(f'`{name}`' for name in (best, *others))}. "
            f"Keep one, or choose in a suite file: `rows: [{{path: FILE, sheet: {best}}}]`."
        )
    rows = ((f"{where}, row {number}", cells) for number, cells in enumerate(sheets[best], 1))
    return _under_header(islice(rows, -found[best].height, None), "Give its column a name.")


def _under_header(rows: Iterator[tuple[str, Sequence[str]]], remedy: str) -> Parsed:
    place, top = next(rows)
    header = list(top)
    while header and not header[-1].strip():
        header.pop()
    names = [name for name in header if name.strip()]
    if len(set(folded := list(map(fold, names)))) < len(names):
        raise InputError(f"{place}: two columns are named `{max(folded, key=folded.count)}`.")

    def items() -> Iterator[Item]:
        for where, cells in rows:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(f"{where}: more cells than the header has columns. {remedy}")
            if any(cell.strip() for cell in cells) and cells[: len(header)] != header:
                yield (
                    where,
                    {name: cell for name, cell in zip(header, cells, strict=False) if name.strip() and cell.strip()},
                )

    return Parsed(items(), place, names)
