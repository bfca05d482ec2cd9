"""An unknown word is read as the commonest known word that is one slip of the finger from it.

Two words are that close if they are equal once each has lost at most one letter. So the index holds
each known word less each of its letters, and a search is a few look-ups (Garbe's SymSpell).
"""

from typing import NamedTuple

import numpy as np

from han_model.runtime.compiling import compiled, inlined
from han_model.text.characters import LETTER, LOWER_CASE, character
from han_model.text.keys import EMPTY_KEY, KeyTable, extend, find, key_table
from han_model.text.scanner import IS_WORD

# In letters. A shorter word is near too many others, and a longer one is seldom a word.
_SHORTEST, _LONGEST = 3, 24


class Spelling(NamedTuple):
    words: KeyTable  # from a word's key to its id
    shortened: KeyTable  # from the key of a word less one letter to the commonest such word's id


@inlined
def _letters(text: np.ndarray, at: int, end: int, table: np.ndarray, letters: np.ndarray) -> int:
    """Fill `letters` and count them. Numbers, signs and very short or long words count as none."""
    count = 0
    while at < end:
        entry, at = character(text, at, end, table)
        if count == _LONGEST or not (entry & LETTER or entry & LOWER_CASE == ord("'")):
            return 0
        letters[count] = entry & LOWER_CASE
        count += 1
    return count if count >= _SHORTEST else 0


@inlined
def _key_without(letters: np.ndarray, count: int, missing: int) -> int:
    key = EMPTY_KEY
    for place in range(count):
        if place != missing:
            key = extend(key, letters[place])
    return key | IS_WORD


@inlined
def _commoner(one: int, other: int) -> int:
    """Ids run from the commonest word, but 0 is none."""
    return min(one, other) if one and other else max(one, other)


@compiled
def _shortened_keys(
    text: np.ndarray, spans: np.ndarray, word_ids: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    keys, ids = np.empty(len(text), np.int64), np.empty(len(text), np.int32)
    letters, found = np.empty(_LONGEST, np.int64), 0
    for word in range(len(spans)):
        count = _letters(text, np.int64(spans[word, 0]), spans[word, 1], table, letters)
        for missing in range(count):
            keys[found], ids[found] = _key_without(letters, count, missing), word_ids[word]
            found += 1
    return keys[:found], ids[:found]


def index_spelling(
    words: KeyTable, text: np.ndarray, spans: np.ndarray, ids: np.ndarray, table: np.ndarray
) -> Spelling:
    """`spans` are the vocabulary's words in `text`, in the order of their `ids`."""
    keys, ids = _shortened_keys(text, spans, ids, table)
    keys, first = np.unique(keys, return_index=True)
    return Spelling(words, key_table(keys, ids[first]))


@compiled
def respell(
    spelling: Spelling,
    text: np.ndarray,
    spans: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    ids: np.ndarray,
) -> np.ndarray:
    """A copy of `ids` in which an unknown word has its neighbour's id, if it has a neighbour."""
    respelt, letters = ids.copy(), np.empty(_LONGEST, np.int64)
    for word in np.flatnonzero(ids == 0):
        count = _letters(text, np.int64(spans[word, 0]), spans[word, 1], table, letters)
        best = find(spelling.shortened, keys[word]) if count else 0  # a letter was left out
        for missing in range(count):
            key = _key_without(letters, count, missing)
            best = _commoner(best, find(spelling.words, key))  # one was added
            best = _commoner(best, find(spelling.shortened, key))  # one was changed, or moved
        respelt[word] = best
    return respelt
