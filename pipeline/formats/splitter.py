"""A compiled CSV splitter for which a stray quote costs at most its own line.

Other parsers let such a quote swallow the records up to the next one, or give up on the file.
"""

from typing import Any

import numpy as np

from han_model.runtime.compiling import compiled, inlined

QUOTE, SPACE, TAB, CR = b'" \t\r'
# What quotes mean: nothing; that a field may hold anything; or the same, but only where they
# pair up, since much TSV is written with no quoting and a text may well start with a quote.
LITERAL, STRICT, LENIENT = range(3)
# In place of a record's number of fields.
BAD_QUOTE, INCOMPLETE = -1, -2
# Giving up this many fields past the header's keeps the time linear when quotes never settle.
_SPARE_FIELDS = 16


@inlined
def _field_end(data: np.ndarray, at: int, separator: int, newline: int) -> int:
    while at < len(data) and data[np.uint64(at)] != separator and data[np.uint64(at)] != newline:
        at += 1
    return at


@inlined
def _closing_quote(data: np.ndarray, at: int, stop: int) -> int:
    """The next quote that is not doubled, or `stop`."""
    while True:
        while at < stop and data[np.uint64(at)] != QUOTE:
            at += 1
        if at + 1 >= stop or data[at + 1] != QUOTE:
            return at
        at += 2


@inlined
def _record(
    data: np.ndarray,
    at: int,
    separator: int,
    newline: int,
    quoting: int,
    confined: bool,
    final: bool,
    spans: np.ndarray,
) -> tuple[int, int]:
    """Note each field's start, end and whether it is quoted; return their number and the end.

    If `confined`, quotes do not reach past a separator or a line end.
    """
    size, count = len(data), 0
    while True:
        if count == len(spans):
            return count, _field_end(data, at, newline, newline)
        opening, end, quoted = at, at, False
        while quoting == STRICT and opening < size and data[opening] == SPACE:
            opening += 1
        if quoting != LITERAL and opening < size and data[opening] == QUOTE:
            stop = _field_end(data, at, separator, newline) if confined else size
            closing = _closing_quote(data, opening + 1, stop)
            end = min(closing + 1, size)
            while end < size and data[end] != newline and (data[end] == SPACE or data[end] == CR):
                end += 1
            if end == size and not final:
                return INCOMPLETE, size
            quoted = closing < stop and (end == size or data[end] in (separator, newline))
            if quoted:
                spans[count, 0], spans[count, 1] = opening + 1, closing
            elif quoting == STRICT:
                return BAD_QUOTE, at
        if not quoted:
            end = _field_end(data, at, separator, newline)
            last = end == size or data[end] == newline
            spans[count, 0], spans[count, 1] = at, end - (last and end > at and data[end - 1] == CR)
        spans[count, 2] = quoted
        count += 1
        if end == size or data[end] == newline:
            return count, end
        at = end + 1


@inlined
def _all_lines_fit(
    data: np.ndarray, at: int, end: int, separator: int, newline: int, width: int
) -> bool:
    """Whether there are several lines, and each would be a record (or blank) without quotes."""
    lines = 0
    while at < end:
        start, count = at, 1
        at = _field_end(data, at, separator, newline)
        while at < end and data[at] == separator:
            at = _field_end(data, at + 1, separator, newline)
            count += 1
        if count != width and at - start > (data[start] == CR):
            return False
        lines += 1
        at += 1
    return lines > 1 and width > 1


@inlined
def _blank(data: np.ndarray, at: int, end: int, separator: int) -> bool:
    while at < end and (data[at] == separator or data[at] == SPACE or TAB <= data[at] <= CR):
        at += 1
    return at == end


@compiled
def split(
    data: np.ndarray,
    stop: int,
    final: bool,
    separator: int,
    newline: int,
    quoting: int,
    width: int,
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Find the records that start before `stop`, as far as they are whole. Blank rows are none.

    Returns [records, (start, end, fields)], [records, columns, (start, end, quoted)] and where the
    next record starts. The spans mean something only where a record has `width` fields.
    """
    most = 1
    for index in range(min(stop, len(data))):
        most += data[index] == newline
    records = np.empty((most, 3), np.int64)
    fields = np.empty((most, len(columns), 3), np.int32)
    spans = np.zeros((width + _SPARE_FIELDS, 3), np.int32)
    # Numba would compile the helpers once more for each literal argument.
    at: Any = np.int64(0)
    no, yes = np.bool_(False), np.bool_(True)
    found = 0
    while at < min(stop, len(data)):
        count, end = _record(data, at, separator, newline, quoting, no, final, spans)
        if end == len(data) and not final:
            break
        doubtful = count != width or quoting == LENIENT
        if count in (BAD_QUOTE, len(spans)) or (
            doubtful and _all_lines_fit(data, at, end, separator, newline, width)
        ):
            count, end = BAD_QUOTE, _field_end(data, at, newline, newline)
            if end == len(data) and not final:
                break
        if count != width and quoting == LENIENT:
            again, line_end = _record(data, at, separator, newline, quoting, yes, yes, spans)
            if line_end == end:
                count = again
        if not _blank(data, at, end, separator):
            records[found, 0], records[found, 1], records[found, 2] = at, end, count
            for slot in range(len(columns)):
                for item in range(3):
                    fields[found, slot, item] = spans[columns[slot], item]
            found += 1
        at = min(end + 1, len(data))
    return records[:found], fields[:found], at


@compiled
def gather(data: np.ndarray, spans: np.ndarray, padded: bool) -> tuple[np.ndarray, np.ndarray]:
    """One column's fields as Arrow offsets and bytes, with doubled quotes made single."""
    offsets = np.zeros(len(spans) + 1, np.int32)
    values = np.empty(len(data), np.uint8)
    size = 0
    for row in range(len(spans)):
        at, end = np.int64(spans[row, 0]), np.int64(spans[row, 1])
        while padded and not spans[row, 2] and at < end and data[at] == SPACE:
            at += 1
        while at < end:
            byte = data[np.uint64(at)]
            values[np.uint64(size)] = byte
            size += 1
            at += 1
            if byte == QUOTE and spans[row, 2]:
                at += 1
        offsets[row + 1] = size
    return offsets, values[:size]
