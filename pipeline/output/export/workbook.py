"""An Excel workbook, written a row at a time. A text is always a text cell, and never a formula."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import xlsxwriter
from pyarrow import types

from han_model.errors import Setting, UsageError
from pipeline.output.export.as_text import as_text
from pipeline.output.export.sheet import CORRECT

MOST_ROWS, _MOST_COLUMNS = 1_048_575, 16_384  # below the header
_CELL_UNITS = 32_767  # of UTF-16
_DIGITS = 15  # Excel would round a longer number, such as an id
_CUT = " [cut: too long for Excel]"
_WIDE, _NARROW = 70, 18


def check_size(rows: int, columns: int = 0) -> None:
    if rows > MOST_ROWS or columns > _MOST_COLUMNS:
        raise UsageError(
            f"an Excel sheet holds {MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns, and these are "
            f"{rows:,} rows in {columns:,}: write .csv or .parquet, or choose fewer with ",
            Setting("where"),
        )


def write(
    file: BinaryIO, schema: pa.Schema, batches: Iterable[pa.RecordBatch], choices: Sequence[str]
) -> list[str]:
    """Returns notes for the user."""
    with tempfile.TemporaryDirectory(prefix="han-") as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(file, options)
        table, count, cut = book.add_worksheet("labels"), 0, 0
        _lay_out(book, table, schema)
        for batch in batches:
            check_size(count + len(batch), len(schema))
            for row in zip(*map(_cells, batch.columns), strict=True):
                count += 1
                for column, cell in enumerate(row):
                    if isinstance(cell, str):
                        cut += _write_text(table, count, column, cell)
                    elif cell is not None:
                        table.write(count, column, cell)
        table.autofilter(0, 0, count, len(schema) - 1)
        if choices and count:
            _offer(book, table, count, schema.names.index(CORRECT), choices)
        book.close()
    note = f"Cells cut at Excel's limit of {_CELL_UNITS:,} characters: {cut:,}. A .csv has no limit"
    return [note] if cut else []


def _lay_out(book: Any, table: Any, schema: pa.Schema) -> None:
    top = {"valign": "top"}
    # What is typed into a text cell stays as typed: 007 does not become 7, nor 1-2 a date.
    text, plain = book.add_format({**top, "num_format": "@"}), book.add_format(top)
    wrapped = book.add_format({**top, "text_wrap": True})
    share = book.add_format({**top, "num_format": "0.000"})
    bold = book.add_format({"bold": True})
    for column, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True)):
        if name == "text" or name.endswith("reasons"):
            table.set_column(column, column, _WIDE, wrapped)
        else:
            style = text if name in ("id", CORRECT) else share if kind == pa.float32() else plain
            table.set_column(column, column, max(_NARROW, len(name) + 4), style)
        _write_text(table, 0, column, name, bold)
    table.freeze_panes(1, 0)


def _offer(book: Any, table: Any, rows: int, column: int, choices: Sequence[str]) -> None:
    """A drop-down list, which still lets a new label be typed."""
    listed = book.add_worksheet("choices")
    for row, name in enumerate(choices):
        _write_text(listed, row, 0, name)
    listed.hide()
    rule = {"validate": "list", "source": f"=choices!$A$1:$A${len(choices)}", "show_error": False}
    table.data_validation(1, column, rows, column, rule)


def _cells(values: pa.Array) -> list[Any]:
    kind = values.type
    if types.is_boolean(kind):
        return list(values.to_pylist())
    texts: list[Any] = as_text(values).to_pylist()
    if types.is_floating(kind):  # by way of its text, a float32's 0.9 is not 0.8999999762
        return [float(text) if text and math.isfinite(float(text)) else text for text in texts]
    if types.is_integer(kind) or types.is_decimal(kind):
        return [float(text) if text and len(text) <= _DIGITS else text for text in texts]
    return texts


def _write_text(table: Any, row: int, column: int, text: str, *style: Any) -> bool:
    """Returns whether it was cut."""
    cut = 2 * len(text) > _CELL_UNITS and len(text.encode("utf-16-le")) > 2 * _CELL_UNITS
    if cut:
        kept = text.encode("utf-16-le")[: 2 * (_CELL_UNITS - len(_CUT))]
        text = kept.decode("utf-16-le", "ignore") + _CUT
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would take this for its own markup, and copy it into the file unescaped.
        table.write_rich_string(row, column, text[:1], text[1:2], text[2:], *style)
    elif text:
        table.write_string(row, column, text, *style)
    return cut
