"""Punkt's decision at a full stop, question mark or exclamation mark (Kiss and Strunk, 2006).

NLTK learns the parameters; these compiled rules apply them as NLTK's tokenizer does. A chunk is
a run of text without white space or the characters of an unspaced script, such as Chinese.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.runtime.compiling import compiled, helper, inlined
from han_model.text.characters import (
    CLOSER,
    DIGIT,
    LETTER,
    LOWER,
    NON_STARTER,
    NON_WORD,
    PUNKT_END,
    SPACE,
    UNSPACED,
    UPPER,
    byte,
    character,
    character_table,
    utf8_arrays,
)
from han_model.text.keys import KeyTable, extend, find, key_of, key_table, keys_of
from han_model.text.normal import normalise
from han_model.text.punkt import Punkt

# What is known of a type (a word in lower case). The low bits are NLTK's orthographic
# context: where in a sentence it was seen, and in which case.
_UPPER_INSIDE, _SEEN_UPPER, _LOWER_AT_START, _SEEN_LOWER = 0b100, 0b1110, 0b10000, 0b1110000
ABBREVIATION, STARTER, COLLOCATION = 1 << 7, 1 << 8, 1 << 9
NUMBER_KEY, _NUMBER = 1, "##number##"  # every number is one type, with this key and NLTK's name

_DOT, _COMMA, _HYPHEN, _COLON, _SEMICOLON = b".,-:;"
_NO, _YES, _UNKNOWN = range(3)


class _Token(NamedTuple):
    key: int  # of its type without a final full stop
    key_as_next: int  # an abbreviation keeps its full stop when it follows
    first: int  # its first character's entry
    has_stop: bool
    ends: bool  # whether it ends a sentence, judged without the next token
    is_initial: bool
    is_punctuation: bool


def index_punkt(punkt: Punkt) -> KeyTable:
    """What is known of each type, and of each pair of types, as the flags above."""
    sides = (_keys([pair[side] for pair in punkt.collocations]) for side in (0, 1))
    facts: list[tuple[np.ndarray, np.ndarray | int]] = [
        (_keys(punkt.abbreviations), ABBREVIATION),
        (_keys(punkt.sentence_starters), STARTER),
        (_keys(list(punkt.orthography)), np.array(list(punkt.orthography.values()), np.int32)),
        (np.array(list(map(_pair_key, *sides)), np.int64), COLLOCATION),
    ]
    types, which = np.unique(np.concatenate([keys for keys, _ in facts]), return_inverse=True)
    known = np.zeros(len(types), np.int32)
    flags = [np.broadcast_to(flags, len(keys)) for keys, flags in facts]
    np.bitwise_or.at(known, which, np.concatenate(flags))
    return key_table(types, known)


def doubtful_words(punkt: Punkt) -> list[str]:
    """After any other word of two or more letters, a full stop and a space end the sentence."""
    return punkt.abbreviations + [first for first, _ in punkt.collocations]


def _keys(types: list[str]) -> np.ndarray:
    normal = normalise(*utf8_arrays(pa.array(types, pa.string())))
    keys = keys_of(normal.text, normal.bounds, character_table())
    if _NUMBER in types:
        keys[keys == keys[types.index(_NUMBER)]] = NUMBER_KEY
    return keys


@compiled
def _pair_key(first: int, second: int) -> int:
    return extend(extend(first, COLLOCATION), second)


@helper
def _skip(text: np.ndarray, at: int, end: int, table: np.ndarray, kind: int, present: bool) -> int:
    """The end of the run of characters that are, or are not, of a kind."""
    while at < end:
        entry, following = character(text, at, end, table)
        if bool(entry & kind) != present:
            break
        at = following
    return at


@inlined
def _is_dash_or_ellipsis(text: np.ndarray, at: int, end: int) -> bool:
    first = byte(text, at, end)
    return (first == _DOT or first == _HYPHEN) and byte(text, at + 1, end) == first  # noqa: SIM109


@inlined
def _token_end(text: np.ndarray, start: int, end: int, table: np.ndarray) -> int:
    entry, at = character(text, start, end, table)
    if _is_dash_or_ellipsis(text, start, end):
        while byte(text, at, end) == text[start]:
            at += 1
        return at
    if entry & NON_STARTER:
        return at
    while at < end:
        # A comma stays inside a word only if more of the word follows it.
        ahead = at + (text[at] == _COMMA)
        entry = character(text, ahead, end, table)[0]
        if entry & (SPACE | NON_WORD) or _is_dash_or_ellipsis(text, ahead, end):
            break
        at = character(text, at, end, table)[1]
    return at


@inlined
def _is_number(text: np.ndarray, at: int, end: int, table: np.ndarray) -> bool:
    at += text[at] == _DOT
    first = at
    while at < end:
        entry, following = character(text, at, end, table)
        if not entry & DIGIT and (at == first or text[at] not in (_DOT, _COMMA, _HYPHEN)):
            return False
        at = following
    return at > first


@helper
def _token(text: np.ndarray, start: int, end: int, table: np.ndarray, known: KeyTable) -> _Token:
    first, second = character(text, start, end, table)
    has_stop, alone = text[end - 1] == _DOT, second == end
    stem = end - (has_stop and not alone)
    key = key_of(text, start, stem, table)
    ends = alone and bool(first & PUNKT_END)
    if has_stop and not alone and text[stem - 1] != _DOT:
        last_part = stem
        while last_part > start and text[last_part - 1] != _HYPHEN:
            last_part -= 1
        facts = find(known, key) | find(known, key_of(text, last_part, stem, table))
        ends = not facts & ABBREVIATION
    key_as_next = extend(key, _DOT) if stem < end and not ends else key
    if _is_number(text, start, end, table):
        key = key_as_next = NUMBER_KEY
    return _Token(
        key,
        key_as_next,
        first,
        has_stop,
        ends,
        has_stop and second == end - 1 and bool(first & LETTER),
        alone and (ends or text[start] in (_COMMA, _COLON, _SEMICOLON)),
    )


@inlined
def _starts_sentence(token: _Token, facts: int) -> int:
    if token.is_punctuation:
        return _NO
    if token.first & UPPER and facts & _SEEN_LOWER and not facts & _UPPER_INSIDE:
        return _YES
    if token.first & LOWER and (facts & _SEEN_UPPER or not facts & _LOWER_AT_START):
        return _NO
    return _UNKNOWN


@inlined
def _ends_before(token: _Token, following: _Token, known: KeyTable) -> bool:
    if not token.has_stop:
        return token.ends
    if find(known, _pair_key(token.key, following.key_as_next)):
        return False
    facts = find(known, following.key_as_next)
    starts, capital = _starts_sentence(following, facts), bool(following.first & UPPER)
    if not token.ends and not token.is_initial:
        return starts == _YES or (capital and bool(facts & STARTER))
    if (token.is_initial or token.key == NUMBER_KEY) and starts == _NO:
        return False
    if token.is_initial and starts == _UNKNOWN and capital and not facts & _SEEN_LOWER:
        return False
    return token.ends


@helper
def sentence_end(
    text: np.ndarray, chunk: int, end: int, table: np.ndarray, known: KeyTable
) -> tuple[int, int]:
    """Where a sentence ends in the chunk that starts at this byte (or -1), and the chunk's end."""
    gap = SPACE | UNSPACED
    chunk_end = _skip(text, chunk, end, table, gap, False)
    next_chunk = _skip(text, chunk_end, end, table, SPACE, True)

    # Only a chunk's last candidate counts. It is judged with the character or chunk after it.
    cut = chunk_end
    while cut > chunk and not (
        table[text[cut - 1]] & PUNKT_END
        and character(text, cut, chunk_end, table)[0] & (SPACE | NON_WORD)
    ):
        cut -= 1
    if cut == chunk:
        return -1, chunk_end
    if cut == chunk_end:
        second = character(text, next_chunk, end, table)[1]
        rest, context_end = next_chunk, _skip(text, second, end, table, gap, False)
    else:
        rest, context_end = cut, character(text, cut, end, table)[1]

    at, token = chunk, _Token(0, 0, 0, False, False, False, False)
    while at < context_end:
        token_end = _token_end(text, at, context_end, table)
        following = _token(text, at, token_end, table, known)
        if _ends_before(token, following, known):
            # Closing quotes and brackets that stand by themselves belong to the sentence.
            closed = _skip(text, rest, end, table, CLOSER, True)
            stand_alone = (
                character(text, closed, end, table)[0] & SPACE
                or byte(text, closed, end) == byte(text, closed + 1, end) == _HYPHEN
            )
            return closed if closed > rest and stand_alone else cut, chunk_end
        at, token = next_chunk if token_end == chunk_end else token_end, following
    return -1, chunk_end
