"""A compiled CSV splitter for which a stray quote costs at most its own line.

Other parsers let such a quote swallow the records up to the next one, or give up on the file.
"""

from typing import Any

import numpy as np

from han_model.runtime.compiling import compiled, inlined

QUOTE, SPACE, TAB, CR, LF, BACKSLASH = b'" \t\r\n\\'
# What quotes mean: nothing; that a field may hold anything; or the same, but only where they
# pair up, since much TSV is written with no quoting and a text may well start with a quote.
LITERAL, STRICT, LENIENT = range(3)
# What a backslash escapes: nothing; quotes and itself, within quotes, as Spark writes; the same but
# for itself; or as MySQL writes, those and separators and line ends, anywhere.
NO_ESCAPES, ESCAPES_IN_QUOTES, ESCAPED_QUOTES, ESCAPES_ANYWHERE = ESCAPES = range(4)
Syntax = tuple[int, int, int, int]  # the separator, the line end, the quoting and the escapes
# In place of a record's number of fields.
BAD_QUOTE, INCOMPLETE = -1, -2
# Giving up this many fields past the header's keeps the time linear when quotes never settle.
_SPARE_FIELDS = 16
_TELLING_LINES = 10  # so many in a row with the header's number of fields are no lines of a text


@inlined
def _field_end(data: np.ndarray, at: int, separator: int, newline: int) -> int:
    while at < len(data) and data[np.uint64(at)] != separator and data[np.uint64(at)] != newline:
        at += 1
    return at


@inlined
def _is_escape(data: np.ndarray, at: int, separator: int, escapes: int) -> bool:
    if data[np.uint64(at)] != BACKSLASH or at + 1 == len(data):
        return False
    byte = data[at + 1]
    if byte == BACKSLASH:
        return escapes != ESCAPED_QUOTES
    return bool(byte == QUOTE or (escapes == ESCAPES_ANYWHERE and byte in (CR, LF, separator)))


@inlined
def _escaped_field_end(data: np.ndarray, at: int, syntax: Syntax) -> int:
    separator, newline, _, escapes = syntax
    while at < len(data) and data[at] != separator and data[at] != newline:
        at += 1 + _is_escape(data, at, separator, escapes)
    return at


@inlined
def _closing_quote(data: np.ndarray, at: int, stop: int, separator: int, escapes: int) -> int:
    """The next quote that is neither doubled nor escaped, or `stop`."""
    while True:
        while escapes and at < stop and data[at] != QUOTE:
            at = min(at + 1 + _is_escape(data, at, separator, escapes), stop)
        while at < stop and data[np.uint64(at)] != QUOTE:
            at += 1
        if at + 1 >= stop or data[at + 1] != QUOTE:
            return at
        at += 2


@inlined
def _record(
    data: np.ndarray, at: int, syntax: Syntax, confined: bool, final: bool, spans: np.ndarray
) -> tuple[int, int, bool]:
    """Note each field's start, end and whether it is quoted. Returns their number, the record's
    end, and whether a field ends with a quote that it did not begin with.

    If `confined`, quotes do not reach past a separator or a line end.
    """
    separator, newline, quoting, escapes = syntax
    size, count, odd = len(data), 0, False
    while True:
        if count == len(spans):
            return count, _field_end(data, at, newline, newline), odd
        opening, end, quoted = at, at, False
        while quoting == STRICT and opening < size and data[opening] == SPACE != separator:
            opening += 1
        if quoting != LITERAL and opening < size and data[opening] == QUOTE:
            stop = _field_end(data, at, separator, newline) if confined else size
            closing = _closing_quote(data, opening + 1, stop, separator, escapes)
            end = min(closing + 1, size)
            while end < size and data[end] not in (separator, newline) and data[end] in (SPACE, CR):
                end += 1
            if end == size and not final:
                return INCOMPLETE, size, odd
            quoted = closing < stop and (end == size or data[end] in (separator, newline))
            if quoted:
                spans[count, 0], spans[count, 1] = opening + 1, closing
            elif quoting == STRICT:
                return BAD_QUOTE, at, odd
        if not quoted:
            if escapes == ESCAPES_ANYWHERE:
                end = _escaped_field_end(data, at, syntax)
            else:
                end = _field_end(data, at, separator, newline)
            last = end == size or data[end] == newline
            stop = end - (last and end > at and data[end - 1] == CR)
            spans[count, 0], spans[count, 1] = at, stop
            if quoting != LITERAL and stop > at and data[stop - 1] == QUOTE:
                odd |= escapes != ESCAPES_ANYWHERE or stop - 2 < at or data[stop - 2] != BACKSLASH
        spans[count, 2] = quoted
        count += 1
        if end == size or data[end] == newline:
            return count, end, odd
        at = end + 1


@inlined
def _broken_record_end(data: np.ndarray, at: int, syntax: Syntax, width: int, final: bool) -> int:
    """The end of this line, unless it leaves a quote open that a later line only closes.

    Those lines are the rest of a text whose quotes were not escaped, and not records of their own.
    """
    separator, newline, _, _ = syntax
    first_end, is_open, closes = _field_end(data, at, newline, newline), False, False
    fields, fitting = 1, 0
    while at < len(data) and fitting < _TELLING_LINES:
        fields += data[at] == separator
        if data[at] == QUOTE:
            if at > first_end and data[at - 1] == separator:
                return first_end
            closes = at + 1 == len(data) or data[at + 1] in (separator, newline, CR)
            is_open = not is_open
        if data[at] == newline:
            if not is_open:
                return at if closes else first_end
            fields, fitting = 1, (fitting + 1) * (fields == width)
        at += 1
    undecided = fitting < _TELLING_LINES and not final
    return len(data) if undecided or (closes and not is_open) else first_end


@inlined
def _fit_width(count: int, widths: tuple[int, int, int], spans: np.ndarray) -> int:
    """The header's width, if all that the record lacks or adds is empty fields with no name."""
    named, width, most = widths
    if count < named or count > most:
        return count
    for field in range(width, count):
        if spans[field, 1] > spans[field, 0]:
            return count
    for field in range(count, width):
        spans[field, 0] = spans[field, 1] = 0
    return width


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
    syntax: Syntax,
    widths: tuple[int, int, int],
    columns: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Find the records that start before `stop`, as far as they are whole. Blank rows are none.

    `widths` are the fewest fields that a record may have, the header's, and the most. Returns
    [records, (start, end, fields, odd quote)], [records, columns, (start, end, quoted)] and where
    the next record starts. The spans mean something only where a record has the header's width.
    """
    (separator, newline, quoting, _), width = syntax, widths[1]
    most = 1
    for index in range(min(stop, len(data))):
        most += data[index] == newline
    records = np.empty((most, 4), np.int64)
    fields = np.empty((most, len(columns), 3), np.int32)
    spans = np.zeros((widths[2] + _SPARE_FIELDS, 3), np.int32)
    # Numba would compile the helpers once more for each literal argument.
    at: Any = np.int64(0)
    no, yes = np.bool_(False), np.bool_(True)
    found = 0
    while at < min(stop, len(data)):
        count, end, odd = _record(data, at, syntax, no, final, spans)
        if end == len(data) and not final:
            break
        count = _fit_width(count, widths, spans)
        doubtful = count != width or quoting == LENIENT
        if count == BAD_QUOTE:
            end = _broken_record_end(data, at, syntax, width, final)
        elif count == len(spans) or (
            doubtful and _all_lines_fit(data, at, end, separator, newline, width)
        ):
            count, end = BAD_QUOTE, _field_end(data, at, newline, newline)
        if end == len(data) and not final:
            break
        if count != width and quoting == LENIENT:
            again, line_end, odd = _record(data, at, syntax, yes, yes, spans)
            if line_end == end:
                count = _fit_width(again, widths, spans)
        if not _blank(data, at, end, separator):
            records[found, 0], records[found, 1], records[found, 2] = at, end, count
            records[found, 3] = odd
            for slot in range(len(columns)):
                for item in range(3):
                    fields[found, slot, item] = spans[columns[slot], item]
            found += 1
        at = min(end + 1, len(data))
    return records[:found], fields[:found], at


@compiled
def gather(
    data: np.ndarray, spans: np.ndarray, padded: bool, separator: int, escapes: int
) -> tuple[np.ndarray, np.ndarray]:
    """One column's fields as Arrow offsets and bytes, without doubled quotes and escapes."""
    offsets = np.zeros(len(spans) + 1, np.int32)
    values = np.empty(np.sum(spans[:, 1] - spans[:, 0]), np.uint8)
    size: Any = 0
    for row in range(len(spans)):
        at, end, quoted = np.int64(spans[row, 0]), np.int64(spans[row, 1]), spans[row, 2]
        while padded and not quoted and at < end and data[at] == SPACE:
            at += 1
        if escapes == ESCAPES_ANYWHERE or (escapes and quoted):
            while at < end:
                at += _is_escape(data, at, separator, escapes) or (quoted and data[at] == QUOTE)
                values[size] = data[at]
                size, at = size + 1, at + 1
        while at < end:
            stop = _field_end(data[:end], at, QUOTE, QUOTE) if quoted else end
            length = min(stop + 1, end) - at
            for index in range(length):
                values[np.uint64(size + index)] = data[np.uint64(at + index)]
            size, at = size + length, stop + 2
        offsets[row + 1] = size
    return offsets, values[:size]
