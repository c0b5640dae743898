"""The cells of an Excel workbook, as text."""

import io
import re
import zipfile
import zlib
from typing import TYPE_CHECKING

from gate.core.errors import InputError

if TYPE_CHECKING:
    from python_calamine import CalamineSheet

MAX_UNPACKED_BYTES = 128 * 2**20
MAX_CELLS = 5_000_000
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_FILLED_CELL = re.compile(rb"""[<:]c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,12})""")


def is_workbook(data: bytes) -> bool:
    return data.startswith((_ZIP, _OLD_EXCEL))


def read_sheets(data: bytes, where: str) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, from its first."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        _measure(data, where)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {
            sheet.name: _rows(book.get_sheet_by_name(sheet.name))
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError):
        raise InputError(
            f"{where} is damaged, has a password, or is not an .xlsx workbook. Save it again as .xlsx or CSV UTF-8."
        ) from None


def _measure(data: bytes, where: str) -> None:
    """The reader holds every cell of a sheet's rectangle, and a copy of a shared text for each use."""
    too_large = f"{where} is larger than the maximum of {MAX_UNPACKED_BYTES // 2**20} MB once it is unpacked."
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.getinfo("xl/workbook.xml")
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise InputError(too_large)
        # Reading fails on a part that is longer than it claims.
        parts = {member.filename.lower(): archive.open(member).read(member.file_size) for member in archive.infolist()}
    shared = [len(text) for text in re.split(rb"<(?:\w+:)?si\b", parts.get("xl/sharedstrings.xml", b""))[1:]]
    cells = 0
    for part in parts.values():
        size += sum(shared[number] for used in _SHARED_TEXT.finditer(part) if (number := int(used[1])) < len(shared))
        cells += _area(part)
    if size > MAX_UNPACKED_BYTES:
        raise InputError(too_large)
    if cells > MAX_CELLS:
        raise InputError(
            f"{where} spans more than the maximum of {MAX_CELLS:,} cells. Delete stray cells far from the table."
        )


def _area(sheet: bytes) -> int:
    columns, height = set(), 0
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1].upper())
        height = max(height, int(cell[2]))
    numbers = (sum((letter - 64) * 26**place for place, letter in enumerate(name[::-1])) for name in columns)
    return height * max(numbers, default=0)


def _rows(sheet: "CalamineSheet") -> list[list[str]]:
    rows = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
    # A cell that is merged downwards, as categories often are, belongs to each of its rows.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
