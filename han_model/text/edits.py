"""Changes to a batch of texts: making them, and finding a word's place before they were made."""

from typing import NamedTuple

import numpy as np

from han_model.runtime.compiling import in_place, inlined
from han_model.text.room import pooled

_STRIDE = 16  # places that move together, in a vector


class Edits(NamedTuple):
    """Edit i replaces the bytes from `rows[i, 0]` to `rows[i, 1]` by `rows[i, 2]` new ones."""

    rows: np.ndarray  # int32 [edits, 3], in the text's order
    replacements: np.ndarray  # uint8: the new bytes, end to end


def room_for_edits(count: int) -> Edits:
    return Edits(pooled(3 * count, np.int32).reshape(-1, 3), pooled(4 * count, np.uint8))


@inlined
def record(edits: Edits, count: int, start: int, end: int, size: int) -> int:
    edits.rows[count, 0], edits.rows[count, 1], edits.rows[count, 2] = start, end, size
    return count + 1


@inlined
def _copy(source: np.ndarray, start: int, size: int, target: np.ndarray, at: int) -> int:
    for i in range(size):
        target[np.uint64(at + i)] = source[np.uint64(start + i)]
    return at + size


@in_place
def _apply(
    edits: Edits, text: np.ndarray, bounds: np.ndarray, edited: np.ndarray, new_bounds: np.ndarray
) -> None:
    edit = used = size = 0
    at = bounds[0]
    for document, bound in enumerate(bounds):
        while edit < len(edits.rows) and edits.rows[edit, 0] < bound:
            size = _copy(text, at, edits.rows[edit, 0] - at, edited, size)
            size = _copy(edits.replacements, used, np.int64(edits.rows[edit, 2]), edited, size)
            at, used, edit = edits.rows[edit, 1], used + edits.rows[edit, 2], edit + 1
        new_bounds[document] = size + bound - at
    _copy(text, at, bounds[-1] - at, edited, size)


def apply(edits: Edits, text: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edited texts, from byte 0 on, and their bounds."""
    starts, ends, sizes = edits.rows.T
    size = bounds[-1] - bounds[0] + (sizes - ends + starts).sum()
    if size >= 2**31:
        raise ValueError("a text is over 2 GB: split it")
    edited, new_bounds = pooled(size, np.uint8), np.empty_like(bounds)
    _apply(edits, text, bounds, edited, new_bounds)
    edited.flags.writeable = False  # as Arrow's bytes are, or Numba would compile for both
    return edited, new_bounds


@inlined
def _move(places: np.ndarray, first: int, count: int, shift: int) -> None:
    for i in range(count):
        places[np.uint64(first + i)] += np.int32(shift)


@in_place
def restore(places: np.ndarray, rows: np.ndarray, origin: int) -> None:
    """Move starts and ends, which alternate, back to the text that began at byte `origin`.

    A span takes in every replacement that it touches, but nothing that was deleted beside it.
    """
    i, shift = 0, origin
    for edit in range(len(rows)):
        start, end, size = rows[edit, 0], rows[edit, 1], rows[edit, 2]
        new_start = start - shift
        while i + _STRIDE < len(places) and places[np.uint64(i + _STRIDE)] < new_start:
            _move(places, i, _STRIDE, shift)
            i += _STRIDE
        while i < len(places) and places[i] < new_start + (size > 0 or i & 1):
            places[i] += shift
            i += 1
        while i < len(places) and places[i] < new_start + size:
            places[i] = end if i & 1 else start
            i += 1
        shift += end - start - size
    _move(places, i, len(places) - i, shift)
