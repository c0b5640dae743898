"""Rows from Excel."""

import zipfile
from pathlib import Path

import pytest

from gate.suites.tables import workbook as reader
from tests.suites.samples import keys, own, refusal, request, texts, workbook, write

A, B = request(1), "দ্বিতীয় নমুনা\nঅনুরোধ"
ROWS = [["id", "category", "prompt"], [1, "c", A], [2.5, "c", B]]
KEYS = {A: ("c", "1", ""), B: ("c", "2.5", "")}


def test_titles_notes_hidden_sheets_and_merged_cells_change_nothing():
    book = workbook(about=[["Notes"], ["Made in December."]], old=ROWS[:2], new=[["Prompts"], [], *ROWS], empty=[])
    book["old"].sheet_state = "hidden"
    book["new"].merge_cells("B4:B5")
    book["new"].merge_cells("A1:C1")
    book.save("p.xlsx")
    assert keys("p.xlsx") == keys(own("p.xlsx")) == KEYS


def test_of_two_sheets_with_rows_the_user_chooses():
    workbook(one=ROWS[:2], two=ROWS[::2]).save("p.xlsx")
    assert "has rows on the sheets `one`, `two`" in refusal("p.xlsx")
    assert texts(own("[{path: p.xlsx, sheet: two}]")) == [B]
    assert "Did you mean `two`?" in refusal(own("[{path: p.xlsx, sheet: tow}]"))


def test_a_fault_is_placed_by_its_row():
    workbook(one=[[], [], *ROWS, [3, "c"]]).save("p.xlsx")
    assert "p.xlsx, row 6: `prompt` is missing" in refusal("p.xlsx")
    assert "row 3: the header has no column `bn`" in refusal(own("p.xlsx", "wide: [id, bn]"))


def padded(book):
    book.save("p.xlsx")
    with zipfile.ZipFile("p.xlsx", "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 2**20)


def one_text_in_many_cells(book):
    for _ in range(40):
        book["one"].append([3, "c", "long " * 6000])
    book.save("p.xlsx")


def far_cell(book):
    book["one"]["Z400000"] = "x"
    book.save("p.xlsx")


def cut(book):
    book.save("p.xlsx")
    write("p.xlsx", Path("p.xlsx").read_bytes()[:-200])


@pytest.mark.parametrize(
    ("save", "said"),
    [
        (padded, "maximum of 1 MB once it is unpacked"),
        (one_text_in_many_cells, "maximum of 1 MB once it is unpacked"),
        (far_cell, "maximum of 5,000,000 cells"),
        (cut, "is damaged"),
        (lambda book: write("p.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600)), "has a password"),
    ],
)
def test_a_workbook_that_is_too_large_or_unreadable_is_refused(monkeypatch, save, said):
    monkeypatch.setattr(reader, "MAX_UNPACKED_BYTES", 2**20)
    save(workbook(one=ROWS))
    assert said in refusal("p.xlsx")
