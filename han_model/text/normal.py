"""One spelling for all that mean the same, and the way back to the text as it was written.

The scanner and Punkt see only this normal text, so neither knows of HTML or of Unicode's variants.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.runtime.compiling import compiled, inlined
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
from han_model.text.spacing import find_spacing

_MOST_MARKS = 32  # on one letter; any more are put in order as a further group
_GROWTH = 5  # no character's usual form takes more than this many times its bytes
_BLANK, _FORM_FEED, _ELLIPSIS = map(ord, " \f…")


class Normal(NamedTuple):
    text: np.ndarray
    bounds: np.ndarray
    history: list[tuple[np.ndarray, int]]  # each round's edits, and where its text began

    def restore(self, spans: np.ndarray) -> None:
        """Move spans, in place, from the normal text to the written one."""
        for rows, origin in reversed(self.history):
            restore(spans, rows, origin)


def normalise(text: np.ndarray, bounds: np.ndarray) -> Normal:
    history = []
    # Spacing is judged once the characters are settled, so that it sees through "do n&#39;t".
    for find, tables, growth in (
        (_find_variants, (form_tables(), markup_tables()), _GROWTH),
        (find_spacing, (character_table(),), 1),
    ):
        edits = room_for_edits(bounds[-1] - bounds[0], growth)
        edits = edits._replace(rows=edits.rows[: find(text, bounds, *tables, edits)])
        history.append((edits.rows, bounds[0]))
        text, bounds = apply(edits, text, bounds)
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


@compiled
def _find_variants(
    text: np.ndarray, bounds: np.ndarray, forms: Forms, markup: Markup, edits: Edits
) -> int:
    """Fill `edits` for tags, entities and unusual characters, and count them."""
    codes, count, used = np.empty(_MOST_MARKS + MOST_PARTS, np.int64), 0, 0
    for document in range(len(bounds) - 1):
        at = settled = bounds[document]  # no edit may reach back before `settled`
        end, wide_to = bounds[document + 1], -1
        while at < end:
            start, lead = at, text[at]
            if lead < 0x80 and lead != LESS_THAN and lead != AMPERSAND:
                at += 1
                continue
            code, at = read(text, at, end, markup)
            entry = entry_of(code, forms)
            while code == _ELLIPSIS == read(text, at, end, markup)[0]:  # "……" is a Chinese mark
                entry, at = 0, read(text, at, end, markup)[1]
            kind, tag_end = tag(text, at, end, markup) if code == LESS_THAN else (0, 0)
            # Wide punctuation after wide letters is ASCII's. Elsewhere it is Chinese or Japanese,
            # in which "！" always ends a sentence and "301，2" is two numbers.
            if entry & WIDE and (entry & CHANGES or start == wide_to):
                entry, wide_to = entry | CHANGES, at
            if kind:
                codes[0] = _FORM_FEED if kind == BLOCK else _BLANK
                length, at = int(kind != INLINE), tag_end
            elif entry & (CHANGES | ATTACHES) or lead == AMPERSAND:
                if entry & ATTACHES and start > settled:
                    start = step_back(text, start)
                length, at = _cluster(text, start, end, forms, markup, codes)
            else:
                continue
            filled, settled = used, at
            for i in range(length):
                filled = encode(codes[i], edits.replacements, filled)
            if not _is_copy(text, start, at, edits.replacements, used, filled - used):
                count, used = record(edits, count, start, at, filled - used), filled
    return count
