"""JSON, JSONL, CSV, TSV, a workbook or plain text -> rows with all their cells."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from gate.core.errors import InputError, nearest
from gate.core.files.names import fold, is_name, is_sentence
from gate.core.files.read import MAX_FILE_BYTES, decode, parse_json
from gate.suites.tables.workbook import is_workbook, read_sheets

Item = tuple[str, Any]
"""Its place in the file, for messages; and its cells by column."""
Parsed = tuple[Iterable[Item], str | None]
"""The rows; and the place of the header, which JSON and plain text lack."""
Lines = Sequence[Sequence[str]]
_HEADER_WITHIN, _TOP_LENGTH = 20, 2**18
_USUAL_COLUMNS = {"id", "prompt", "target", "category", "kind", "type", "topic", "lang", "language", "label", "notes"}
_NO_HEADER = "line 1: no header with a known name. Start with one such as `id,prompt`, or save bare prompts as .txt."


@dataclass(frozen=True)
class Names:
    """The names that the columns which are looked for may have."""

    given: Collection[str] = ()
    """Folded."""
    guess: Callable[[str], bool] = lambda _: False

    def has(self, name: str) -> bool:
        return fold(name) in self.given or self.guess(name)


def parse(content: str | bytes, where: str, wanted: Names, sheet: str | None, plain: bool) -> Parsed:
    """The content decides the format. With `plain`, what is neither JSON nor a table holds a text on each line."""
    if isinstance(content, bytes) and is_workbook(content):
        return _workbook(read_sheets(content, where), where, wanted, sheet)
    text = _text(content, where)
    data = re.sub(r"\A(?:\s*(?:#|//).*\n)*+", lambda comments: "\n" * comments[0].count("\n"), text)
    top = [line for line in data[:_TOP_LENGTH].split("\n") if line.strip()][:_HEADER_WITHIN]
    if _mostly(map(_is_json, top)) or (re.match(r'\s*(\{|\[\s*[][{"])', data) and (not plain or _is_json(data))):
        return _json(data, where, wanted), None
    csv.field_size_limit(MAX_FILE_BYTES)
    splits = {mark: csv.reader(io.StringIO(text[:_TOP_LENGTH]), delimiter=mark) for mark in ",\t;|"}
    header = _find_header(splits, wanted)
    if not text.strip() or (plain and not (header and header[2]) and not _mostly("\t" in line for line in top)):
        lines = [(f"{where}, line {n}", line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
        name = lines.pop(0)[1] if lines and wanted.has(lines[0][1]) else "prompt"
        return ((place, {name: line}) for place, line in lines), None
    if not header:
        raise InputError(f"{where}, {_NO_HEADER}")
    return _under_header(_csv_rows(text, where, *header[:2]), f"Put quotes around a cell that holds {header[0]!r}.")


def _text(content: str | bytes, where: str) -> str:
    if isinstance(content, bytes) and content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        convert = "pandas.read_parquet(FILE).to_json('rows.jsonl', orient='records', lines=True)"
        raise InputError(f"{where} is a Parquet file. Save its rows as JSONL or CSV, as with `{convert}`.")
    text = decode(content, where) if isinstance(content, bytes) else content
    if re.match(r"\s*version https://git-lfs\.", text):
        remedy = "Fetch the file with `git lfs pull`, or with `lfs: true` in actions/checkout."
        raise InputError(f"{where} is a Git LFS pointer, not the file itself. {remedy}")
    # What is copied from a chat comes in a Markdown fence.
    fenced = re.fullmatch(r"(\s*)```\w* *(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] + fenced[2] if fenced else text


def _mostly(answers: Iterable[bool]) -> bool:
    return sum(1 if answer else -1 for answer in answers) > 0


def _find_header(tables: Mapping[str, Iterable[Sequence[str]]], wanted: Names) -> tuple[str, int, bool] | None:
    """The likeliest header among these tables: in which, after how many lines, and whether it plainly heads columns."""
    found = []
    for name, table in tables.items():
        top = islice(table, 2 * _HEADER_WITHIN)
        lines = [{column: cell for column, cell in enumerate(line) if cell.strip()} for line in top]
        for number, line in enumerate(lines[:_HEADER_WITHIN]):
            below = [other for other in lines[number + 1 :] if other and other != line]
            is_first = all(len(other) < len(line) for other in lines[:number])
            score = _likeness(line, below, wanted, is_first=is_first)
            if score and not _is_under_data(line, lines[:number], wanted):
                # A title stands alone above wider lines, or has a space after its comma.
                is_wide = len(line) > 1 and 2 * sum(max(other) > 0 for other in below) >= len(below)
                is_tight = _is_tight(line)
                found.append(((is_wide, score, is_tight, len(line), -number), (name, number, is_wide and is_tight)))
    return max(found, key=lambda each: each[0])[1] if found else None


def _likeness(line: dict[int, str], below: list[dict[int, str]], wanted: Names, *, is_first: bool) -> float:
    """0 for a row of data. A header has a name that is looked for above sentences; or only names, and a usual one."""
    columns = [(cell.strip().strip('"'), [other.get(at, "") for other in below]) for at, cell in line.items()]
    if known := sum(wanted.has(name) and any(map(is_sentence, cells)) for name, cells in columns):
        return known
    names = {fold(name) for name, _ in columns}
    are_names = all(is_name(name) and fold(name) not in map(fold, cells) for name, cells in columns)
    are_usual = names & {*wanted.given, *_USUAL_COLUMNS} or all(wanted.has(name) for name, _ in columns)
    return 0.5 if is_first and columns and are_names and are_usual else 0


def _is_under_data(line: dict[int, str], above: list[dict[int, str]], wanted: Names) -> bool:
    """As when a header was sorted in among its rows. Those above it would be lost, as if they were titles."""
    rows = [row for row in above if any(wanted.has(line[at]) and is_sentence(row.get(at, "")) for at in line)]
    return len(rows) > 2 if len(line) == 1 else any(len(row) > 1 and _is_tight(row) for row in rows)


def _is_tight(line: dict[int, str]) -> bool:
    return not any(cell.startswith(" ") for cell in line.values())


def _csv_rows(text: str, where: str, delimiter: str, titles: int) -> Iterator[Item]:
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


def _workbook(every: Mapping[str, Lines], where: str, wanted: Names, chosen: str | None) -> Parsed:
    sheets = {name: rows for name, rows in every.items() if rows and chosen in (None, name)}
    if chosen is not None and not sheets:
        raise InputError(f"{where} has no sheet `{chosen}` with rows. {nearest(chosen, filter(every.get, every))}")
    titles = {name: header[1] for name in sheets if (header := _find_header({name: sheets[name]}, wanted))}
    if not titles:
        raise InputError(f"{where}, {_NO_HEADER}" if sheets else f"{where} has no rows.")
    best, *others = [name for name in titles if any(map(wanted.has, sheets[name][titles[name]]))] or titles
    if others:
        raise InputError(
            f"{where} has rows on the sheets {', '.join(f'`{name}`' for name in (best, *others))}. "
            f"Keep one, or choose in a suite file: `rows: [{{path: FILE, sheet: {best}}}]`."
        )
    rows = ((f"{where}, row {number}", cells) for number, cells in enumerate(sheets[best], 1))
    return _under_header(islice(rows, titles[best], None), "Give its column a name.")


def _under_header(rows: Iterator[Item], remedy: str) -> Parsed:
    place, header = next(rows)
    names = {at: name for at, name in enumerate(header) if name.strip()}
    if len(set(folded := list(map(fold, names.values())))) < len(names):
        raise InputError(f"{place}: two columns are named `{max(folded, key=folded.count)}`.")

    def items() -> Iterator[Item]:
        for where, cells in rows:
            filled = {at: cell for at, cell in enumerate(cells) if cell.strip()}
            if filled and max(filled) > max(names):
                raise InputError(f"{where}: more cells than the header has columns. {remedy}")
            if filled and filled != names:
                yield where, {names.get(at, f"column {at + 1}"): filled.get(at) for at in sorted({*names, *filled})}

    return items(), place


def _is_json(text: str) -> bool:
    with suppress(InputError):
        return isinstance(parse_json(text, ""), (dict, list))
    return False


def _json(text: str, where: str, wanted: Names) -> Iterator[Item]:
    first, _, rest = text.strip().partition("\n")
    # A document may have objects at the start of its lines too; JSONL whose first line is broken is no document.
    if rest and (_is_json(first) or (first[0] == "{" and "\n{" in f"\n{rest}" and not _is_json(text))):
        # Not splitlines(): a JSON string may hold U+2028 or U+0085 unescaped.
        for number, line in enumerate(text.split("\n"), 1):
            if (line := line.lstrip("\ufeff").strip()) and not line.startswith(("#", "//")):
                yield f"{where}, line {number}", parse_json(line, where, number)
    elif (rows := _listed(data := parse_json(text, where), wanted)) is None:
        yield f"{where}, line {text.count(chr(10), 0, text.index('{')) + 1}", data
    else:
        # What stands beside the list, such as a system prompt or a rule, is meant for each row.
        beside = [(key, cell) for key, cell in data.items() if cell is not rows] if isinstance(data, dict) else []
        shared = {key: cell for key, cell in beside if not (wanted.has(key) or fold(key) in _USUAL_COLUMNS)}
        for number, item in enumerate(({"prompt": item} if isinstance(item, str) else item for item in rows), 1):
            yield f"{where}, item {number}", shared | item if isinstance(item, dict) else item


def _listed(data: list[Any] | dict[str, Any], wanted: Names) -> list[Any] | None:
    """The rows, also of {"version": 2, "prompts": [...]}. None if it is one row, with a list of tags or turns."""
    if isinstance(data, list):
        return data
    lists = {key: value for key, value in data.items() if isinstance(value, list)}
    if len(lists) != 1:
        return None
    ((name, items),) = lists.items()
    keys = {key for item in items if isinstance(item, dict) for key in item}
    if fold(name) in ("turns", "conversation") or keys & {"role", "from"}:
        return None
    return items if any(map(wanted.has, keys)) or not any(map(wanted.has, data.keys() - {name})) else None
