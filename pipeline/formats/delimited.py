"""CSV and TSV: the header and the dialect from the head, then records from the splitter."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.errors import UsageError
from pipeline.formats.fields import Sample, match, no_such_field
from pipeline.formats.records import Collector, Reason
from pipeline.formats.streams import BLOCK_BYTES, HEAD_BYTES, Stream

_SEPARATORS = {"csv": ",;\t|", "tsv": "\t,;|"}  # the first wins a tie
_HEADER_LINES = 30  # room for the titles and notes that spreadsheets put above a table
_QUOTED_TSV_FIELD = re.compile(rb'(?<![^\t\r\n])"(?:[^"]++|"")*+(?:"(?![^\t\r\n])|\Z)')


class _Header(NamedTuple):
    names: list[str]
    separator: str
    end: int  # where the records start
    padded: bool  # whether a space follows every separator


def sample(stream: Stream, names: list[str]) -> Sample | None:
    if (header := _find_header(stream)) is None:
        return None
    found = [name for name in names if _column(name, header) is not None]
    return Sample(header.names, dict.fromkeys(found, pa.string()))


def read(stream: Stream, out: Collector) -> Iterator[float]:
    from pipeline.formats import splitter  # Numba takes a while to import

    header = _find_header(stream)
    if header is None or (stream.failure and header.end == len(stream.head)):
        stream.finish()
        return
    columns = [_column(name, header) for name in out.names]
    if all(column is None for column in columns[1 : 1 + len(out.options.text_fields)]):
        raise no_such_field(out.names[1], "text_fields", header.names)
    newline = b"\r" if stream.head[: header.end].endswith(b"\r") else b"\n"
    quoting = splitter.STRICT
    if header.separator == "\t":
        quoting = splitter.LITERAL if _has_bare_quotes(stream.head) else splitter.LENIENT
    dialect = ord(header.separator), ord(newline), quoting, len(header.names)
    wanted = np.array([column or 0 for column in columns])
    limit, reach = out.options.max_record_bytes, HEAD_BYTES
    stream.skip(header.end)
    stream.skip_to_offset()
    while stream.peek(1):
        position = stream.position
        stop = BLOCK_BYTES - position % BLOCK_BYTES
        data = stream.peek(size := min(stop + reach, limit))
        view = np.frombuffer(data, np.uint8)
        ended = len(data) < size
        records, fields, used = splitter.split(view, stop, False, *dialect, wanted)
        if not used and ended and not stream.failure:
            stream.trace.unsettle(position)
            records, fields, used = splitter.split(view, stop, True, *dialect, wanted)
        if not used and ended:
            break
        if not used and size < limit:
            reach *= 4
            continue
        if not used and newline in data:  # a quote that is still open at the limit is a stray one
            line = view[: data.index(newline) + 1]
            records, fields, used = splitter.split(line, 1, True, *dialect, wanted)
        if stream.owns(position):
            if used:
                _add(data, position, records, fields, header, columns, out)
            else:
                out.reject_overlong(position, data)
        if used:
            stream.skip(used)
        else:
            stream.skip_line(newline)
        reach = HEAD_BYTES
        yield stream.done()
    stream.finish()


def _add(
    data: bytes,
    position: int,
    records: np.ndarray,
    fields: np.ndarray,
    header: _Header,
    columns: list[int | None],
    out: Collector,
) -> None:
    from pipeline.formats import splitter

    view, width = np.frombuffer(data, np.uint8), len(header.names)
    good = records[:, 2] == width
    for start, end, count in records[~good].tolist():
        detail = f"{count} fields, where the header has {width}"
        if count == splitter.BAD_QUOTE:
            detail = "a stray or unclosed quote, or far too many fields"
        out.reject(position + start, Reason.BAD_ROW, detail, data[start:end])
    records, fields = records[good], fields[good]
    arrays = []
    for slot, column in enumerate(columns):
        if column is None:
            arrays.append(pa.nulls(len(records)))
        else:
            buffers = splitter.gather(view, fields[:, slot].copy(), header.padded)
            buffers = [None, *map(pa.py_buffer, buffers)]
            arrays.append(pa.Array.from_buffers(pa.binary(), len(records), buffers))
    out.add_columns(
        position + records[:, 0], lambda row: data[records[row, 0] : records[row, 1]], arrays
    )


def _find_header(stream: Stream) -> _Header | None:
    """The first row that names a text field and has only titles above it, or else the likeliest."""
    lines = stream.head.splitlines(keepends=True)[:_HEADER_LINES]
    texts = [line.decode(errors="replace") for line in lines]
    likeliest, best = None, 0
    above = dict.fromkeys(_SEPARATORS[stream.layout.format], 0)
    for index in range(len(lines)):
        found = []
        for separator in above:
            reader = csv.reader(texts[index:], delimiter=separator, skipinitialspace=True)
            names = [name.strip() for name in next(reader)]
            filled = sum(map(bool, names))
            end = sum(map(len, lines[: index + reader.line_num]))
            padded = 0 < texts[index].count(separator) == texts[index].count(f"{separator} ")
            header = _Header(names, separator, end, padded)
            folded = {name.casefold() for name in names}
            # Below a row as full as this one, a cell that says "text" is data and not a name.
            if filled > above[separator] and any(
                name.strip().casefold() in folded for name in stream.options.text_fields
            ):
                found.append(header)
            if reader.line_num == 1 and not texts[index].startswith("#"):
                above[separator] = max(above[separator], filled) if filled else 0
            if filled > best and best < 2:
                likeliest, best = header, filled
        if found:
            return max(found, key=lambda header: len(header.names))
    return likeliest


def _column(name: str, header: _Header) -> int | None:
    key = match(name, header.names)
    close = [other for other in header.names if other.casefold() == name.strip().casefold()]
    if header.names.count(key or "") > 1 if key else close:
        raise UsageError(f"several columns are named {name!r}; rename all but one")
    return None if key is None else header.names.index(key)


def _has_bare_quotes(head: bytes) -> bool:
    """Whether TSV was written with no quoting: a writer that quotes leaves no quote bare."""
    rest, quoted = _QUOTED_TSV_FIELD.subn(b"", head)
    return sum(b'"' in line for line in rest.splitlines()[:-1]) > quoted
