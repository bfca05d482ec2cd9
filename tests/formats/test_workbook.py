import datetime
import io

import openpyxl
import pytest

from han_model.errors import UsageError
from pipeline.formats import workbook

TABLE = [["id", "text", "stars"], ["007", "café_x000D_\nau lait", 4.0], [2, 42, 4.5]]


def saved(*sheets, hidden=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet()
        sheet.sheet_state = "hidden" if number in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    ("sheets", "hidden"),
    [
        ([TABLE], ()),
        ([[["Reviews"], [], *([None, *row] for row in TABLE)]], ()),
        ([[[" ID", "Text ", "STARS"], [], TABLE[1], [" "], TABLE[0], TABLE[2]]], ()),
        ([[["Notes", "here"]], [], TABLE, TABLE], (3,)),
        ([TABLE[:2], [row[::-1] for row in TABLE[::2]]], ()),
    ],
)
def test_workbooks_as_they_are_saved(read, sheets, hidden):
    result = read({"a.XLSX": saved(*sheets, hidden=hidden)}, parts=2, keep=("stars",))
    assert (result.ids, result.texts) == (["007", "2"], ["café\r\nau lait", "42"])
    assert (result.kept, result.rejects) == ({"stars": [4, 4.5]}, [])


def test_positions_are_row_numbers_and_all_cells_can_be_kept(read):
    rows = [
        ["text", "day"],
        ["a", datetime.datetime(2026, 1, 2)],
        [None, True],
        ["b", None, "note"],
    ]
    result = read({"a.xlsx": saved(rows)}, keep_all=True)
    assert result.ids == ["a.xlsx:2", "a.xlsx:4"]
    assert result.kept == {
        "text": ["a", "b"],
        "day": ["2026-01-02", None],
        "column_3": [None, "note"],
    }
    assert [(row["position"], row["reason"]) for row in result.rejects] == [(3, "empty_text")]


def test_a_sheet_without_a_header(read):
    files = {"a.xlsx": saved(TABLE[1:])}
    with pytest.raises(UsageError, match="columns='c1,text,c3'"):
        read(files)
    assert read(files, columns=("id", "text", "stars")).ids == ["007", "2"]


def test_what_cannot_be_read_is_named(read, monkeypatch):
    data = saved(TABLE)
    result = read({"a.xlsx": data, "cut.xlsx": data[:-30], "b.csv": data})
    assert "not a sound .xlsx" in result.damaged["cut.xlsx"]
    assert "workbook, not text" in result.damaged["b.csv"]
    monkeypatch.setattr(workbook, "MOST_UNPACKED_BYTES", 1000)
    with pytest.raises(UsageError, match="over the limit of 1,000: save it as CSV"):
        read({"a.xlsx": data})
