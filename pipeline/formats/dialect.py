"""How a CSV or TSV file was written, as far as its head shows."""

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from typing import NamedTuple

from han_model.errors import Setting, UsageError
from pipeline.formats import headers
from pipeline.formats.streams import HEAD_BYTES, Stream

_SEPARATORS = {"csv": ",;\t|", "tsv": "\t,;|"}  # the first wins a tie
_DECLARED = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)  # Excel's
_QUOTED_TSV_FIELD = re.compile(rb'(?<![^\t\r\n])"(?:[^"]++|"")*+(?:"(?![^\t\r\n])|\Z)')
_SPACED_HEADER = re.compile(rb'"[^"\r\n]*"( "[^"\r\n]*")+[\r\n]')  # R's write.table
_MOST_TRAILING = 32


class Dialect(NamedTuple):
    names: list[str]
    separator: str
    end: int  # where the records start
    padded: bool = False  # whether a space follows every separator
    quotes_strings: bool = False  # whether the writer quotes even those that need no quotes
    trailing: int = 0  # how many empty fields a row may have beyond the header's
    undivided: bool = False  # there is one column, so a separator is text


def find_dialect(stream: Stream) -> Dialect | None:
    """None for a file with no row."""
    declared = _DECLARED.match(stream.head)
    start = declared.end() if declared else 0
    separators = declared[1].decode() if declared else _SEPARATORS[stream.layout.format]
    if stream.options.columns:
        return _without_header(stream, separators, start)
    if _SPACED_HEADER.match(stream.head):
        separators = " "
    header = _find_header(stream, separators, start)
    if header and not headers.names_text(header.names, stream.options):
        # The advice then quotes the first row, so that should be split as the others are.
        separator = max(separators, key=lambda one: _regularity(_rows(stream, one, start)))
        return _find_header(stream, separator, start)
    return header and _fit_rows(stream, header)


def has_bare_quotes(head: bytes) -> bool:
    """Whether TSV was written with no quoting: a writer that quotes leaves no quote bare."""
    rest, quoted = _QUOTED_TSV_FIELD.subn(b"", head.replace(b'\\"', b""))
    return sum(b'"' in line for line in rest.splitlines()[:-1]) > quoted


def _find_header(stream: Stream, separators: str, start: int) -> Dialect | None:
    """The first row that names a text field and has only titles above it, or else the likeliest."""
    lines = stream.head[start:].splitlines(keepends=True)[: headers.HEADER_ROWS]
    texts = [line.decode(errors="replace") for line in lines]
    likeliest, best = None, 0
    above = dict.fromkeys(separators, 0)
    for index, text in enumerate(texts):
        found = []
        for separator in above:
            reader = csv.reader(texts[index:], delimiter=separator, skipinitialspace=True)
            names = [name.strip() for name in next(reader)]
            filled = sum(map(bool, names))
            end = start + sum(map(len, lines[: index + reader.line_num]))
            padded = 0 < text.count(separator) == text.count(f"{separator} ")
            quoted = all(f'"{name}"' in text for name in names if name)
            header = Dialect(names, separator, end, padded, quoted)
            # Below a row as full as this one, a cell that says "text" is data and not a name.
            if filled > above[separator] and headers.names_text(names, stream.options):
                found.append(header)
            if reader.line_num == 1 and not text.startswith("#"):
                above[separator] = max(above[separator], filled) if filled else 0
            if filled > best and best < 2:
                likeliest, best = header, filled
        if found:
            return max(found, key=lambda header: len(header.names))
    return likeliest


def _without_header(stream: Stream, separators: str, start: int) -> Dialect | None:
    """The separator is the one that gives most rows as many fields as there are names."""
    names = list(stream.options.columns)
    widths = {}
    for separator in separators:
        if not (rows := _rows(stream, separator, start, padded=True)):
            continue
        fits = sum(len(row) >= len(names) and not any(row[len(names) :]) for row in rows)
        widths[separator] = fits / len(rows), Counter(map(len, rows)).most_common(1)[0][0]
    if not widths:
        return Dialect(names, separators[0], start) if stream.head[start:].strip() else None
    separator = max(widths, key=lambda one: widths[one][0])
    if len(names) == 1:  # any file has one column, to a separator that it lacks
        separator = separators[0]
    if widths.get(separator, (1,))[0] < 0.5:
        width = max(width for _, width in widths.values())
        raise UsageError(
            Setting("columns"), f" has {len(names)} names, and the rows {width} fields"
        )
    cells = [cell for row in _rows(stream, separator, start) for cell in row[1:] if cell]
    padded = bool(cells) and all(cell.startswith(" ") for cell in cells)
    return _fit_rows(stream, Dialect(names, separator, start, padded))


def _regularity(rows: list[list[str]]) -> int:
    """How many rows have the commonest number of fields, unless that is one."""
    return max(Counter(len(row) for row in rows if row[1:]).values(), default=0)


def _fit_rows(stream: Stream, header: Dialect) -> Dialect:
    """Some writers give every row more fields than the header.

    So does a separator that a text should have quoted, and therefore only a habit counts.
    """
    width, separator = len(header.names), header.separator
    texts = [n for n, name in enumerate(header.names) if headers.names_text([name], stream.options)]
    if width - 1 in texts:  # after the text, an empty field can hide nothing
        header = header._replace(trailing=_MOST_TRAILING)
    if width > 1 and {len(row) for row in _rows(stream, separator, header.end, 2)} == {width}:
        return header
    rows = _rows(stream, separator, header.end)
    rows = [row for row in rows if not headers.repeats(row, header.names)]
    wider = [row for row in rows if len(row) > width]
    if 2 * sum(not any(row[width:]) for row in wider) >= max(len(rows), 1):
        return header._replace(trailing=_MOST_TRAILING)
    # R starts each row with its name, under no heading. A name is new, and shorter than a text.
    named = [row for row in wider if len(row) == width + 1 and not row[-1].startswith(" ")]
    numbered = len(rows) > 1 and all(row[0].isdigit() for row in named)
    if (
        len({row[0] for row in named} - {""}) > 0.9 * len(rows)
        and sum(len(row[n + 1]) - len(row[n]) for row in named for n in texts) >= 0
        and (header.quotes_strings or numbered or separator == "\t")
        and not stream.options.columns
    ):
        return header._replace(names=["", *header.names])
    return header._replace(undivided=width == 1 and separator != "\t")


def _rows(
    stream: Stream, separator: str, start: int, most: int = 100, padded: bool = False
) -> list[list[str]]:
    """The first few, roughly: the splitter has the last word on each."""
    lines = io.TextIOWrapper(io.BytesIO(stream.head[start:]), "latin-1", newline="")
    literal = separator == "\t" and has_bare_quotes(stream.head)
    reader = csv.reader(
        (line.replace('\\"', "") for line in lines),
        delimiter=separator,
        skipinitialspace=padded,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
    )
    rows: list[list[str]] = []
    with contextlib.suppress(csv.Error):
        rows += itertools.islice((row for row in reader if "".join(row).strip()), most)
    is_cut = len(rows) < most and len(stream.head) == HEAD_BYTES
    return rows[:-1] if is_cut else rows
