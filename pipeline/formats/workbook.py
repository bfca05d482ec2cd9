"""Excel workbooks, a row at a time."""

import contextlib
import datetime
import functools
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa

from han_model.errors import UsageError
from pipeline.formats import headers
from pipeline.formats.extents import Trace
from pipeline.formats.fields import Sample
from pipeline.formats.options import Piece, ReadOptions
from pipeline.formats.records import Collector
from pipeline.formats.streams import BLOCK_BYTES
from pipeline.formats.values import Number, json_text, type_of
from pipeline.storage.store import StoreFault

# A workbook's strings are held whole, and the library keeps a little for every row.
MOST_UNPACKED_BYTES = 300_000_000
SHEET_POSITIONS = 10_000_000  # so that a position still ends with the row's number
_EXCEL_ROWS = 2**20
_SAMPLE_ROWS = 200

_Row = tuple[int, list[Any]]  # its position, and its cells up to the last that has a value


class _Sheet(NamedTuple):
    names: list[str]
    rows: Iterator[_Row]


def sample(file: BinaryIO, names: list[str], options: ReadOptions) -> Sample | None:
    for sheet in _sheets(file, options):
        rows = [cells for _, cells in itertools.islice(sheet.rows, _SAMPLE_ROWS)]
        columns = {
            name: type_of(cells[place] for cells in rows if place < len(cells))
            for place, name in enumerate(headers.distinct(sheet.names))
        }
        paths = {name: path for name in names if (path := headers.locate(name, sheet.names))}
        types = {
            name: pa.string() if name in options.text_fields else columns[key]
            for name, (key,) in paths.items()
        }
        return Sample(list(columns), types, columns)
    return None


def read(file: BinaryIO, piece: Piece, trace: Trace, out: Collector) -> Iterator[float]:
    for chunk in content(file):
        trace.add(chunk, trace.stop + len(chunk))
    trace.head = trace.extent().digest
    trace.unsettle(0)  # a workbook that changes is written anew
    first_kept = 1 + len(out.options.text_fields)
    for names, rows in _sheets(file, out.options):
        places = headers.select(names, pa.null(), out)
        for position, cells in rows:
            if len(cells) > len(names):  # such as a note beside the table
                names = names + [""] * (len(cells) - len(names))
                places = headers.select(names, pa.null(), out)
            values = [cells[n] if n is not None and n < len(cells) else None for n in places]
            values[1:first_kept] = map(_text, values[1:first_kept])
            raw = "\t".join(_text(cell) or "" for cell in cells).encode(errors="surrogatepass")
            out.add_row(position, raw, values)
            if out.full():
                yield 0.0


def content(file: BinaryIO) -> Iterator[memoryview]:
    """For hashing: the bytes as they are stored."""
    file.seek(0)
    return map(memoryview, iter(functools.partial(file.read, BLOCK_BYTES), b""))


def _sheets(file: BinaryIO, options: ReadOptions) -> Iterator[_Sheet]:
    """The visible sheets that have a text column. Without a header, only the first can be told."""
    import openpyxl

    with _naming_damage(), warnings.catch_warnings(action="ignore"):  # of styles and the like
        with zipfile.ZipFile(file) as archive:
            parts = (part for part in archive.infolist() if "/media/" not in part.filename)
            if (size := sum(part.file_size for part in parts)) > MOST_UNPACKED_BYTES:
                sizes = f"{size:,} bytes, over the limit of {MOST_UNPACKED_BYTES:,}"
                raise UsageError(f"the workbook unpacks to {sizes}: save it as CSV")
            for part in archive.infolist():  # the library passes over a sheet that it cannot find
                archive.open(part).close()
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        if not book.worksheets:
            raise ValueError("no worksheet is found")
    likeliest: list[str] = []
    found = False
    for number, sheet in enumerate(one for one in book.worksheets if one.sheet_state == "visible"):
        rows, above = _rows(sheet, number * SHEET_POSITIONS), 0
        if options.columns:
            if not headers.names_text(options.columns, options):
                raise headers.no_text_column(options.columns, options)
            yield _Sheet(list(options.columns), _records(rows, list(options.columns)))
            return
        for _, cells in itertools.islice(rows, headers.HEADER_ROWS):
            names = [(_text(cell) or "").strip() for cell in cells]
            filled = sum(map(bool, names))
            if filled > above and headers.names_text(names, options):
                found = True
                yield _Sheet(names, _records(rows, names))
                break
            above = max(above, filled) if filled else 0
            if filled > len(likeliest) and len(likeliest) < 2:
                likeliest = names
    if likeliest and not found:
        raise headers.no_text_column(likeliest, options)


def _records(rows: Iterator[_Row], names: list[str]) -> Iterator[_Row]:
    for position, cells in rows:
        texts = [cell for cell in cells if type(cell) is str]
        if cells and not (len(texts) == sum(map(bool, names)) and headers.repeats(texts, names)):
            yield position, cells


def _rows(sheet: Any, start: int) -> Iterator[_Row]:
    sheet.reset_dimensions()  # some writers state them wrongly, and the library would cut to them
    with _naming_damage():
        for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
            if number > _EXCEL_ROWS:
                raise OSError("a sheet has more rows than Excel allows")
            cells = [None if cell is None else _value(cell) for cell in row]
            while cells and cells[-1] is None:
                cells.pop()
            yield start + number, cells


def _value(cell: Any) -> Any:
    """As a parsed JSON value."""
    if isinstance(cell, str):
        if "_x" in cell:  # how a carriage return, say, is stored
            from openpyxl.utils.escape import unescape

            cell = unescape(cell)
        return cell if cell.strip() else None
    if isinstance(cell, bool):
        return cell
    if isinstance(cell, int | float):
        return Number(int(cell) if abs(cell) < 2**53 and cell == int(cell) else cell)
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    return str(cell)


def _text(cell: Any) -> str | None:
    """A text such as 42 or TRUE is not stored as one."""
    return cell if cell is None or type(cell) is str else json_text(cell)


@contextlib.contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except (StoreFault, UsageError):
        raise
    except Exception as error:  # the library lets through whatever its parsers raise
        cause = f"{type(error).__name__}: {error}"
        raise OSError(f"not a sound .xlsx workbook, or one with a password ({cause})") from error
