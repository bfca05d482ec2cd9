"""One spelling for all that mean the same, and the way back to the text as it was written.

The scanner and Punkt see only this normal text, so neither knows of HTML or of Unicode's variants.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.runtime.compiling import in_place, inlined
from han_model.text.characters import character_table, encode, step_back, utf8_arrays
from han_model.text.edits import Edits, apply, record, restore, room_for_edits
from han_model.text.forms import (
    ATTACHES,
    CHANGES,
    MOST_PARTS,
    WIDE,
    Forms,
    compose,
    decompose,
    entry_of,
    form_tables,
)
from han_model.text.markup import (
    AMPERSAND,
    BLOCK,
    INLINE,
    LESS_THAN,
    Markup,
    markup_tables,
    read,
    tag,
)
from han_model.text.room import FULL
from han_model.text.spacing import find_spacing
from han_model.text.windows import WINDOW, bits_below, byte_set, first_bit, has_window

_MOST_MARKS = 32  # on one letter; any more are put in order as a further group
_BYTES_AN_EDIT = 64  # a first guess
_BLANK, _FORM_FEED, _ELLIPSIS = map(ord, " \f…")
# The first bytes of whole ranges that hold nothing unusual: Cyrillic, most Chinese, and Korean.
_USUAL_LEADS = {0xD0, 0xD1, *range(0xE4, 0xEA), 0xEB, 0xEC}
_suspects = byte_set({LESS_THAN, AMPERSAND, *range(0xC0, 0x100)} - _USUAL_LEADS)


class Normal(NamedTuple):
    text: np.ndarray
    bounds: np.ndarray
    history: list[tuple[np.ndarray, int]]  # each round's edits, and where its text began

    def restore(self, spans: np.ndarray) -> None:
        """Move spans, in place, from the normal text to the written one."""
        for rows, origin in reversed(self.history):
            restore(spans.reshape(-1), rows, origin)


def normalise(text: np.ndarray, bounds: np.ndarray) -> Normal:
    history = []
    codes = np.empty(_MOST_MARKS + MOST_PARTS, np.int64)
    # Spacing is judged once the characters are settled, so that it sees through "do n&#39;t".
    for find, tools in (
        (_find_variants, (form_tables(), markup_tables(), codes)),
        (find_spacing, (character_table(),)),
    ):
        edits = room_for_edits((bounds[-1] - bounds[0]) // _BYTES_AN_EDIT + 8)
        while (count := find(text, bounds, *tools, edits)) == FULL:
            edits = room_for_edits(4 * len(edits.rows))
        if count:
            history.append((edits.rows[:count], bounds[0]))
            text, bounds = apply(edits._replace(rows=edits.rows[:count]), text, bounds)
    return Normal(text, bounds, history)


def normal_texts(texts: list[str]) -> list[str]:
    """A block tag becomes a form feed, which ends a sentence."""
    text, bounds, _ = normalise(*utf8_arrays(pa.array(texts, pa.string())))
    return [text[start:end].tobytes().decode() for start, end in itertools.pairwise(bounds)]


@inlined
def _cluster(
    text: np.ndarray, at: int, end: int, forms: Forms, markup: Markup, codes: np.ndarray
) -> tuple[int, int]:
    """Put the usual form of a character with its marks in `codes`. Returns their count, its end."""
    code, at = read(text, at, end, markup)
    count = decompose(code, forms, codes, 0)
    while count < _MOST_MARKS:
        code, following = read(text, at, end, markup)
        if not entry_of(code, forms) & ATTACHES:
            break
        count, at = decompose(code, forms, codes, count), following
    return compose(codes, count, forms), at


@inlined
def _is_copy(text: np.ndarray, start: int, end: int, other: np.ndarray, at: int, size: int) -> bool:
    same = 0
    while same < size == end - start and text[start + same] == other[at + same]:
        same += 1
    return same == size == end - start


@in_place
def _find_variants(
    text: np.ndarray,
    bounds: np.ndarray,
    forms: Forms,
    markup: Markup,
    codes: np.ndarray,
    edits: Edits,
) -> int:
    """Fill `edits` for tags, entities and unusual characters, and count them."""
    count = used = document = 0
    at = settled = bounds[0]  # no edit may reach back before `settled`
    wide_to = -1
    for window in range(bounds[0], bounds[-1], WINDOW):
        suspects = _suspects(text, window) if has_window(text, window) else -1
        suspects &= bits_below(bounds[-1] - window)
        while suspects:
            start, suspects = window + first_bit(suspects), suspects & suspects - 1
            if start < at or text[start] & 0xC0 == 0x80:
                continue
            while bounds[document + 1] <= start:
                document += 1
                settled, wide_to = bounds[document], -1
            end = bounds[document + 1]
            code, at = read(text, start, end, markup)
            entry = entry_of(code, forms)
            while code == _ELLIPSIS == read(text, at, end, markup)[0]:  # "……" is a Chinese mark
                entry, at = 0, read(text, at, end, markup)[1]
            # Wide punctuation after wide letters is ASCII's. Elsewhere it is Chinese or Japanese,
            # in which "！" always ends a sentence and "301，2" is two numbers.
            if entry & WIDE and (entry & CHANGES or start == wide_to):
                entry, wide_to = entry | CHANGES, at
            kind, tag_end = tag(text, at, end, markup) if code == LESS_THAN else (0, 0)
            if kind:
                codes[0] = _FORM_FEED if kind == BLOCK else _BLANK
                length, at = int(kind != INLINE), tag_end
            elif entry & (CHANGES | ATTACHES) or text[start] == AMPERSAND:
                if entry & ATTACHES and start > settled:
                    start = step_back(text, start)
                length, at = _cluster(text, start, end, forms, markup, codes)
            else:
                continue
            if count == len(edits.rows) or used + 4 * length > len(edits.replacements):
                return FULL
            filled, settled = used, at
            for i in range(length):
                filled = encode(codes[i], edits.replacements, filled)
            if not _is_copy(text, start, at, edits.replacements, used, filled - used):
                count, used = record(edits, count, start, at, filled - used), filled
    return count
