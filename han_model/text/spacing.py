"""Spaces that are too many, as in "do n't", or too few, as in "It ended.We left"."""

import string

import numpy as np

from han_model.runtime.compiling import in_place, inlined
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
from han_model.text.room import FULL
from han_model.text.windows import NON_ASCII, WINDOW, bits_below, byte_set, first_bit, has_window

_APOSTROPHE, _BACKTICK, _DOT, _BANG, _QUERY, _BLANK, _OPEN, _CLOSE, _HYPHEN, _N, _T = b"'`.!? ()-nt"
_CLITICS = tuple(int.from_bytes(clitic.encode()) for clitic in ("s", "m", "d", "re", "ve", "ll"))
_IN_ADDRESS = tuple(b".@/\\_=")  # as in ann@mail.Example.org, or in a program

_apostrophes, _backticks, _blanks, _stops = map(byte_set, (b"'", b"`", b" ", b".!?"))
_maybe_capitals = byte_set(string.ascii_uppercase.encode() + NON_ASCII)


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


@inlined
def _suspects(text: np.ndarray, at: int) -> int:
    """A mask of the marks that are worth a closer look."""
    if not has_window(text, at - 2):
        return -1
    parted = _apostrophes(text, at) & (_blanks(text, at - 1) | _blanks(text, at - 2))
    return parted | _backticks(text, at) | _stops(text, at) & _maybe_capitals(text, at + 1)


@in_place
def find_spacing(text: np.ndarray, bounds: np.ndarray, table: np.ndarray, edits: Edits) -> int:
    """Fill `edits`, and count them. A backtick between letters becomes an apostrophe, too."""
    count = used = document = 0
    for window in range(bounds[0], bounds[-1], WINDOW):
        suspects = _suspects(text, window) & bits_below(bounds[-1] - window)
        while suspects:
            at, suspects = window + first_bit(suspects), suspects & suspects - 1
            while bounds[document + 1] <= at:
                document += 1
            first, end, mark = bounds[document], bounds[document + 1], text[at]
            if count + 2 > len(edits.rows):
                return FULL
            if mark in (_APOSTROPHE, _BACKTICK):
                space = _space_before_clitic(text, first, at, end, table)
                if space:
                    count = record(edits, count, space, space + 1, 0)
                around = _before(text, first, at, table) & character(text, at + 1, end, table)[0]
                if mark == _BACKTICK and (space or around & LETTER):
                    count = record(edits, count, at, at + 1, 1)
                    edits.replacements[used], used = _APOSTROPHE, used + 1
            elif mark in (_DOT, _BANG, _QUERY) and _lacks_space(text, first, at, end, table):
                count = record(edits, count, at + 1, at + 1, 1)
                edits.replacements[used], used = _BLANK, used + 1
    return count
