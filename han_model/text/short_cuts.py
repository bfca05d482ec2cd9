"""The scanner's short cuts: runs of ASCII, runs of Chinese or the like, and ordinary full stops.

Each gives what the scanner would find one character at a time, and leaves it anything unusual.
"""

import string

import numpy as np

from han_model.runtime.compiling import inlined
from han_model.text.characters import CLOSER, LOWER_CASE, MARK, SPACE, UNSPACED, character
from han_model.text.keys import EMPTY_KEY, IS_WORD, SHORT_WORD, extend, short_key
from han_model.text.windows import (
    WINDOW,
    bit_length,
    bits_below,
    byte_set,
    doubled,
    eight_bytes,
    first_bit,
    has_window,
)

_letters = byte_set(string.ascii_letters.encode())
_digits = byte_set(string.digits.encode())
_apostrophes = byte_set(b"'")
_numeric_joiners = byte_set(b".,:/")
_blanks = byte_set(b" ")
_line_feeds = byte_set(b"\n")
_visible = byte_set(range(ord("!"), ord("~") + 1))
_stops = byte_set(b".?!")

_LOWER = 0x2020202020202020  # lowers a letter, and leaves a word's other bytes as they are
# For each length, which bits of a word's first and second eight bytes are its own.
_OWN_BITS = np.tril(np.full((SHORT_WORD + 1, 16), -1, np.int8), -1).view(np.int64)


@inlined
def _classify(text: np.ndarray, at: int, size: int) -> tuple[int, int, int, int]:
    """Masks of the words, marks and gaps in `size` bytes, and of where the short cut must stop."""
    own = bits_below(size)
    letter, digit, visible = _letters(text, at) & own, _digits(text, at) & own, _visible(text, at)
    word = letter | digit | _apostrophes(text, at) & letter << 1 & letter >> 1
    word |= _numeric_joiners(text, at) & digit << 1 & digit >> 1
    gap = _blanks(text, at) | _line_feeds(text, at) & visible >> 1
    stop = _stops(text, at) & ~((letter | digit) >> 1)  # the one in "a.b" can end nothing
    mark = visible & ~(word | stop | doubled(text, at))
    long = word
    for shift in (1, 2, 4, 8):  # which leaves the starts of 16 bytes of a word
        long &= long >> shift
    return word, mark, gap, ~(word | mark | gap) | long | ~own


@inlined
def ascii_tokens(
    text: np.ndarray,
    at: int,
    end: int,
    keys: np.ndarray,
    spans: np.ndarray,
    tokens: int,
    limit: int,
) -> tuple[int, int, int]:
    """Add the words and single marks in the window at `at`, until something needs more care.

    Returns the count of tokens, which is at most `limit`, where it stopped, and the end of the
    last gap (or 0 if it met none).
    """
    word, mark, gap, special = _classify(text, at, end - at)
    most = min(limit - tokens, WINDOW - 2)  # a byte's kind can depend on the next
    size = min(first_bit(special), most)
    last_gap = bit_length(gap & bits_below(size))
    if size == most or eight_bytes(text, at + size) & 0x8080:
        size = last_gap  # since the last token may go on
    starts = (word & ~(word << 1) | mark) & bits_below(size)
    ends = word & ~(word >> 1) | mark
    while starts:
        first, last = first_bit(starts), first_bit(ends)
        start, is_word, own = at + first, word >> first & 1, np.uint64(last + 1 - first)
        low = (eight_bytes(text, start) | -is_word & _LOWER) & _OWN_BITS[own, 0]
        high = (eight_bytes(text, start + 8) | _LOWER) & _OWN_BITS[own, 1]
        place = np.uint64(tokens)
        keys[place] = short_key(low, high) & ~IS_WORD | is_word
        spans[place, 0], spans[place, 1] = start, at + last + 1
        starts, ends, tokens = starts & starts - 1, ends & ends - 1, tokens + 1
    return tokens, at + size, at + last_gap if last_gap else 0


@inlined
def unspaced_tokens(
    text: np.ndarray,
    at: int,
    end: int,
    table: np.ndarray,
    keys: np.ndarray,
    spans: np.ndarray,
    tokens: int,
    limit: int,
) -> tuple[int, int]:
    """Add the characters that are words by themselves. Returns the count and where it stopped."""
    entry, following = character(text, at, end, table)
    while entry & UNSPACED and tokens < limit:
        next_entry, after = character(text, following, end, table)
        if next_entry & MARK:
            break
        place = np.uint64(tokens)
        keys[place] = extend(EMPTY_KEY, entry & LOWER_CASE) | IS_WORD
        spans[place, 0], spans[place, 1] = at, following
        entry, at, following, tokens = next_entry, following, after, tokens + 1
    return tokens, at


@inlined
def is_plain_stop(text: np.ndarray, chunk: int, stop: int, end: int, table: np.ndarray) -> bool:
    """Whether the chunk is two or more letters and this stop, and no closing mark comes next."""
    letters = first_bit(~_letters(text, chunk)) if has_window(text, chunk) else 0
    entry, at = character(text, stop + 1, end, table)
    if letters < 2 or chunk + letters != stop or not entry & SPACE:
        return False
    while entry & SPACE and at < end:
        entry, at = character(text, at, end, table)
    return not entry & CLOSER
