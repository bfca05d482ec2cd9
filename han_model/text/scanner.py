"""One compiled pass over UTF-8 bytes that finds every word and sentence."""

import numpy as np

from han_model.runtime.compiling import in_place, inlined
from han_model.text.characters import (
    CLOSER,
    DIGIT,
    FULL_STOP,
    LETTER,
    LOWER_CASE,
    MARK,
    NUMERIC_JOINER,
    PICTURE,
    PUNKT_END,
    SPACE,
    UNSPACED,
    byte,
    character,
    decode,
    is_alphanumeric,
)
from han_model.text.keys import EMPTY_KEY, IS_WORD, SHORT_WORD, KeyTable, extend, find, short_key
from han_model.text.punkt_rules import sentence_end
from han_model.text.room import FULL
from han_model.text.short_cuts import ascii_tokens, is_plain_stop, unspaced_tokens
from han_model.text.windows import has_window

# Longer runs are lists or tables. Splitting them bounds the word level's scratch space.
MAX_SENTENCE_WORDS = 200

_APOSTROPHE, _LINE_FEED, _RETURN, _FORM_FEED, _BLANK = b"'\n\r\f "
_PARAGRAPH_SEPARATOR = 0x2029
_OPENING_QUOTES = ord("“"), ord("‘")


@inlined
def _spaced_word(text: np.ndarray, at: int, end: int, table: np.ndarray) -> tuple[int, int]:
    """The key and the end of a word such as "don't", "3.5" or "7/10"."""
    key, previous = EMPTY_KEY, 0
    low = high = count = all_bits = 0  # for a `short_key`
    while True:
        entry, following = character(text, at, end, table)
        if not entry & (LETTER | DIGIT | MARK):
            if previous & LETTER and entry & LOWER_CASE == _APOSTROPHE:
                joins = LETTER
            elif previous & DIGIT and entry & NUMERIC_JOINER:
                joins = DIGIT
            else:
                break
            if not character(text, following, end, table)[0] & joins:
                break
        code, previous, at = entry & LOWER_CASE, entry, following
        key, all_bits, placed = extend(key, code), all_bits | code, code << 8 * (count & 7)
        low, high = (low | placed, high) if count < 8 else (low, high | placed)
        count += 1
    return short_key(low, high) if all_bits < 0x80 and count <= SHORT_WORD else key, at


@inlined
def _single(text: np.ndarray, at: int, end: int, table: np.ndarray) -> tuple[int, int]:
    """The key and the end of one character with its marks, or of a run such as "!!!"."""
    code = decode(text, at)[0]
    first, at = character(text, at, end, table)
    lower = first & LOWER_CASE
    key, repeated = short_key(lower, 0) if lower < 0x80 else extend(EMPTY_KEY, lower), False
    while True:
        entry, following = character(text, at, end, table)
        if entry & MARK:
            key = extend(key, entry & LOWER_CASE)
        elif entry == first and not first & UNSPACED and decode(text, at)[0] == code:
            repeated = True
        else:
            return extend(key, 0) if repeated else key, at
        at = following


@inlined
def _unspaced_end(text: np.ndarray, at: int, end: int, table: np.ndarray) -> int:
    """The end of the marks and closing brackets that follow a full stop such as 。"""
    while True:
        entry, following = character(text, at, end, table)
        if not entry & (FULL_STOP | PUNKT_END | CLOSER) or decode(text, at)[0] in _OPENING_QUOTES:
            return at
        at = following


@in_place
def scan(
    text: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    punkt: KeyTable,
    doubtful: KeyTable,
    keys: np.ndarray,
    spans: np.ndarray,
    sentence_offsets: np.ndarray,
    document_offsets: np.ndarray,
) -> tuple[int, int]:
    """Fill the last four arrays. Returns how many tokens and sentences there are, or FULL.

    Most tokens are found by the short cuts, and the rest one character at a time. `doubtful` holds
    the words after which even a plain stop needs Punkt's rules.

    Punkt judges a whole chunk (a run without white space) at once, and may end the sentence
    ahead of the scan, at `cut`. Three more byte positions keep track of this:

    - `chunk_start`: where the chunk that holds `at` began, since Punkt looks back that far;
    - `judged_to`: the end of the last chunk judged, so that "U.S.A." is judged only once;
    - `closed_to`: the end of the marks and brackets after a full stop such as 。, which needs
      no judging. They belong to its sentence, and cannot end another.
    """
    tokens = sentences = full_at = 0
    for document in range(len(bounds) - 1):
        document_offsets[document] = sentences
        at, end = bounds[document], bounds[document + 1]
        cut = at  # the first token from this byte on starts a sentence
        chunk_start = judged_to = closed_to = at
        line_ends = previous = 0
        while at < end:
            entry, following = character(text, at, end, table)
            start, code = at, entry & LOWER_CASE
            if entry & SPACE:
                if code != _BLANK:
                    lone_return = code == _RETURN and byte(text, following, end) != _LINE_FEED
                    line_ends += code == _LINE_FEED or lone_return
                    if line_ends > 1 or code in (_FORM_FEED, _PARAGRAPH_SEPARATOR):
                        cut = at
                chunk_start = at = following
                continue

            if tokens + MAX_SENTENCE_WORDS > len(keys) or sentences + 1 == len(sentence_offsets):
                return FULL, FULL
            if start >= cut or tokens == full_at:
                sentence_offsets[sentences] = tokens
                sentences, full_at = sentences + 1, tokens + MAX_SENTENCE_WORDS
                cut = end if start >= cut else cut
            if cut == end and code < 0x80 and not entry & PUNKT_END and has_window(text, at):
                tokens, at, gap_end = ascii_tokens(text, at, end, keys, spans, tokens, full_at)
                chunk_start = max(chunk_start, gap_end)
            elif cut == end and entry & UNSPACED:
                tokens, at = unspaced_tokens(text, at, end, table, keys, spans, tokens, full_at)
                chunk_start = at if at > start else chunk_start
            if at > start:
                line_ends, previous = 0, entry
                continue

            if entry & (LETTER | DIGIT):
                key, at = _spaced_word(text, at, end, table)
            else:
                key, at = _single(text, at, end, table)
            is_word = bool(entry & (LETTER | DIGIT | UNSPACED | PICTURE))
            keys[tokens] = key & ~IS_WORD | is_word
            spans[tokens, 0], spans[tokens, 1] = start, at
            tokens += 1

            if entry & (FULL_STOP | PUNKT_END) and start >= closed_to:
                if entry & FULL_STOP or previous & UNSPACED:
                    cut = closed_to = _unspaced_end(text, at, end, table)
                elif start >= judged_to and not is_alphanumeric(byte(text, following, end)):
                    first = max(chunk_start, closed_to)
                    plain = is_plain_stop(text, first, start, end, table)
                    if plain and not find(doubtful, keys[tokens - 2]):
                        cut = at
                    else:
                        found, judged_to = sentence_end(text, first, end, table, punkt)
                        cut = found if found >= 0 else cut
            elif entry & UNSPACED:
                chunk_start = at
            line_ends, previous = 0, entry
    document_offsets[len(bounds) - 1] = sentences
    sentence_offsets[sentences] = tokens
    return tokens, sentences
