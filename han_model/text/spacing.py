"""Spaces that are too many, as in "do n't", or too few, as in "It ended.We left"."""

import numpy as np

from han_model.runtime.compiling import compiled, inlined
from han_model.text.characters import (
    DIGIT,
    LETTER,
    LOWER,
    LOWER_CASE,
    UPPER,
    byte,
    character,
    step_back,
)
from han_model.text.edits import Edits, record

_APOSTROPHE, _BACKTICK, _DOT, _BANG, _QUERY, _BLANK, _OPEN, _CLOSE, _HYPHEN, _N, _T = b"'`.!? ()-nt"
_CLITICS = tuple(int.from_bytes(clitic.encode()) for clitic in ("s", "m", "d", "re", "ve", "ll"))
_IN_ADDRESS = tuple(b".@/\\_=")  # as in ann@mail.Example.org, or in a program


@inlined
def _before(text: np.ndarray, first: int, at: int, table: np.ndarray) -> int:
    """The entry of the character that ends at `at`, or 0 at the text's start."""
    return character(text, step_back(text, at), at, table)[0] if at > first else 0


@inlined
def _space_before_clitic(text: np.ndarray, first: int, at: int, end: int, table: np.ndarray) -> int:
    """Where the space is that parts the apostrophe at `at` from its word, or 0."""
    letters, following = 0, at + 1
    while True:
        entry, after = character(text, following, end, table)
        if not entry & (LETTER | DIGIT):
            break
        if following > at + 2 or after > following + 1:
            return 0
        letters, following = letters << 8 | entry & LOWER_CASE, after
    if (
        entry & LOWER_CASE in (_APOSTROPHE, _HYPHEN) or at < first + 2
    ):  # a quotation, as in "the letter 's'"
        return 0
    space = at - 1 - (letters == _T and text[at - 1] | 0x20 == _N)
    if text[space] != _BLANK or not _before(text, first, space, table) & LETTER:
        return 0
    negates = letters == _T and (space < at - 1 or text[space - 1] | 0x20 == _N)  # or "don 't"
    return space if negates or letters in _CLITICS else 0


@inlined
def _lacks_space(text: np.ndarray, first: int, at: int, end: int, table: np.ndarray) -> bool:
    """Whether the mark at `at` stands between an ordinary word and a capitalised one."""
    capital, right = character(text, at + 1, end, table)
    if not capital & UPPER:
        return False
    if not character(text, right, end, table)[0] & LOWER and byte(text, right, end) not in (
        _BLANK,
        _APOSTROPHE,
    ):
        return False
    left = at
    while text[at] != _DOT and left > first and text[left - 1] in (_BANG, _QUERY):
        left -= 1
    previous = _before(text, first, left, table)
    if not (previous & (LOWER | DIGIT) or previous & LOWER_CASE == _CLOSE):
        return False
    while _before(text, first, left, table) & (LETTER | DIGIT):
        left = step_back(text, left)
    while character(text, right, end, table)[0] & (LETTER | DIGIT):
        right = character(text, right, end, table)[1]
    goes_on = (
        character(text, right + 1, end, table)[0] & (LETTER | DIGIT)
        if byte(text, right, end) in _IN_ADDRESS
        else 0
    )
    began_earlier = left > first and text[left - 1] in _IN_ADDRESS
    return not (goes_on or began_earlier or byte(text, right, end) == _OPEN)


@compiled
def find_spacing(text: np.ndarray, bounds: np.ndarray, table: np.ndarray, edits: Edits) -> int:
    """Fill `edits`, and count them. A backtick between letters becomes an apostrophe, too."""
    count = used = 0
    for document in range(len(bounds) - 1):
        first, end = bounds[document], bounds[document + 1]
        for at in range(first, end):
            mark = text[at]
            if mark in (_APOSTROPHE, _BACKTICK):
                space = _space_before_clitic(text, first, at, end, table)
                if space:
                    count = record(edits, count, space, space + 1, 0)
                if mark == _BACKTICK and (
                    space
                    or _before(text, first, at, table)
                    & character(text, at + 1, end, table)[0]
                    & LETTER
                ):
                    count = record(edits, count, at, at + 1, 1)
                    edits.replacements[used], used = _APOSTROPHE, used + 1
            elif mark in (_DOT, _BANG, _QUERY) and _lacks_space(text, first, at, end, table):
                count = record(edits, count, at + 1, at + 1, 1)
                edits.replacements[used], used = _BLANK, used + 1
    return count
