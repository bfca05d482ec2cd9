"""Finding the lines of a block of JSON Lines, in one compiled pass."""

import numpy as np

from han_model.runtime.compiling import compiled
from han_model.text.windows import WINDOW, bits_below, byte_set, first_bit

_LF, _CR, _OPEN, _CLOSE = b"\n\r{}"
_marks = byte_set(b"\n{[")


@compiled
def object_lines(data: np.ndarray, most_openings: int) -> np.ndarray:
    """[lines, (start, end)] of all but the empty lines, or none unless each runs from `{` to `}`
    and has at most so many opening brackets.
    """
    size = len(data)
    spans, found, start, openings = np.empty((size // 3 + 1, 2), np.int32), 0, 0, 0
    tail, last = np.empty(WINDOW, np.uint8), size - size % WINDOW
    for at in range(last, last + WINDOW):
        tail[at - last] = data[at] if at < size else _LF  # which ends the last line
    for at in range(0, size + 1, WINDOW):
        if at + WINDOW <= size:
            marks = _marks(data, at)
        else:
            marks = _marks(tail, 0) & bits_below(size - at + 1)
        while marks:
            end, marks = at + first_bit(marks), marks & marks - 1
            if end < size and data[end] != _LF:
                openings += 1
                continue
            stop = end - (end > start and data[end - 1] == _CR)
            if stop > start:
                if data[start] != _OPEN or data[stop - 1] != _CLOSE or openings > most_openings:
                    return spans[:0].copy()
                spans[found, 0], spans[found, 1] = start, stop
                found += 1
            start, openings = end + 1, 0
    return spans[:found].copy()
