"""One compiled pass over UTF-8 bytes that finds every word and sentence."""

import numpy as np

from han_model.runtime.compiling import compiled, inlined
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
)
from han_model.text.keys import EMPTY_KEY, KeyTable, extend
from han_model.text.punkt_rules import sentence_end

# Longer runs are lists or tables. Splitting them bounds the word level's scratch space.
MAX_SENTENCE_WORDS = 200
# The lowest bit of a token's key: set for a word or an emoji, clear for punctuation.
IS_WORD = 1

_APOSTROPHE, _LINE_FEED, _RETURN, _FORM_FEED, _BLANK = b"'\n\r\f "
_PARAGRAPH_SEPARATOR = 0x2029
_OPENING_QUOTES = ord("“"), ord("‘")


@inlined
def _spaced_word(text: np.ndarray, at: int, end: int, table: np.ndarray) -> tuple[int, int]:
    """The key and the end of a word such as "don't", "3.5" or "7/10"."""
    key, previous = EMPTY_KEY, 0
    while True:
        entry, following = character(text, at, end, table)
        if not entry & (LETTER | DIGIT | MARK):
            if previous & LETTER and entry & LOWER_CASE == _APOSTROPHE:
                joins = LETTER
            elif previous & DIGIT and entry & NUMERIC_JOINER:
                joins = DIGIT
            else:
                return key, at
            if not character(text, following, end, table)[0] & joins:
                return key, at
        key, previous, at = extend(key, entry & LOWER_CASE), entry, following


@inlined
def _single(text: np.ndarray, at: int, end: int, table: np.ndarray) -> tuple[int, int]:
    """The key and the end of one character with its marks, or of a run such as "!!!"."""
    code = decode(text, at)[0]
    first, at = character(text, at, end, table)
    key, repeated = extend(EMPTY_KEY, first & LOWER_CASE), False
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


@compiled
def scan(
    text: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    punkt: KeyTable,
    keys: np.ndarray,
    spans: np.ndarray,
    sentence_offsets: np.ndarray,
    document_offsets: np.ndarray,
) -> tuple[int, int]:
    """Fill the last four arrays, which have room for a token a byte. Returns tokens, sentences.

    Punkt judges a whole chunk (a run without white space) at once, and may end the sentence
    ahead of the scan, at `cut`. Three more byte positions keep track of this:

    - `chunk_start`: where the chunk that holds `at` began, since Punkt looks back that far;
    - `judged_to`: the end of the last chunk judged, so that "U.S.A." is judged only once;
    - `closed_to`: the end of the marks and brackets after a full stop such as 。, which needs
      no judging. They belong to its sentence, and cannot end another.
    """
    tokens = sentences = 0
    for document in range(len(bounds) - 1):
        document_offsets[document] = sentences
        at, end = bounds[document], bounds[document + 1]
        cut = at  # the first token from this byte on starts a sentence
        chunk_start = judged_to = closed_to = at
        line_ends = previous = 0
        while at < end:
            entry, following = character(text, at, end, table)
            start, code = at, entry & LOWER_CASE
            if entry & (LETTER | DIGIT):
                key, at = _spaced_word(text, at, end, table)
            elif entry & SPACE:
                if code != _BLANK:
                    lone_return = code == _RETURN and byte(text, following, end) != _LINE_FEED
                    line_ends += code == _LINE_FEED or lone_return
                    if line_ends > 1 or code in (_FORM_FEED, _PARAGRAPH_SEPARATOR):
                        cut = at
                chunk_start = at = following
                continue
            else:
                key, at = _single(text, at, end, table)

            if start >= cut or tokens - sentence_offsets[sentences - 1] == MAX_SENTENCE_WORDS:
                sentence_offsets[sentences] = tokens
                sentences += 1
                cut = end if start >= cut else cut
            is_word = bool(entry & (LETTER | DIGIT | UNSPACED | PICTURE))
            keys[tokens] = key & ~IS_WORD | is_word
            spans[tokens, 0], spans[tokens, 1] = start, at
            tokens += 1

            if entry & (FULL_STOP | PUNKT_END) and start >= closed_to:
                if entry & FULL_STOP or previous & UNSPACED:
                    cut = closed_to = _unspaced_end(text, at, end, table)
                elif start >= judged_to:
                    first = max(chunk_start, closed_to)
                    found, judged_to = sentence_end(text, first, end, table, punkt)
                    cut = found if found >= 0 else cut
            elif entry & UNSPACED:
                chunk_start = at
            line_ends, previous = 0, entry
    document_offsets[len(bounds) - 1] = sentences
    sentence_offsets[sentences] = tokens
    return tokens, sentences
