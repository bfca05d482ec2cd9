"""An unknown word is read as the commonest known word that is one slip of the finger from it.

Two words are that close if they are equal once each has lost at most one letter. So the index holds
each known word, whole and less each letter, and a search is a few look-ups (Garbe's SymSpell).
"""

import hashlib

import numpy as np

from han_model.runtime.compiling import compiled, inlined
from han_model.text.characters import LETTER, LOWER_CASE, character, signed
from han_model.text.keys import KeyTable, expect, find, key_table
from han_model.text.room import pooled

# In letters. A shorter word is near too many others, and a longer one is seldom a word.
_SHORTEST, _LONGEST = 3, 24
# Here a key is the sum of each letter times a random number for its place, so that the keys of a
# word less each letter follow from one another.
_FACTORS = np.frombuffer(hashlib.shake_128().digest(8 * _LONGEST), np.int64)
_REMEMBERED = 1024  # unknown words, since names and jargon come again and again
_TOGETHER = 16  # words whose look-ups wait for memory at the same time


@inlined
def _variants(text: np.ndarray, at: int, end: int, table: np.ndarray, keys: np.ndarray) -> int:
    """Fill in the word's key, then its key less each letter. Returns the number of letters.

    Numbers, signs and very long words count as having none.
    """
    count = whole = 0
    while at < end:
        entry, at = character(text, at, end, table)
        if count == _LONGEST or not (entry & LETTER or entry & LOWER_CASE == ord("'")):
            return 0
        whole += (entry & LOWER_CASE) * _FACTORS[count]
        count += 1
        keys[count] = entry & LOWER_CASE
    keys[0], key, later = whole, whole, 0
    for place in range(count, 0, -1):  # the letter after this one moves into its place
        key += (later - keys[place]) * _FACTORS[place - 1]
        later, keys[place] = keys[place], key
    return count


@compiled
def _all_variants(
    text: np.ndarray, spans: np.ndarray, word_ids: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    room, found = len(text) + len(spans), 0
    keys, ids = np.empty(room, np.int64), np.empty(room, np.int32)
    for word in range(len(spans)):
        count = _variants(text, np.int64(spans[word, 0]), spans[word, 1], table, keys[found:])
        for _ in range(count + 1 if count >= _SHORTEST else min(count, 1)):
            ids[found] = word_ids[word]
            found += 1
    return keys[:found], ids[:found]


def index_spelling(
    text: np.ndarray, spans: np.ndarray, ids: np.ndarray, table: np.ndarray
) -> KeyTable:
    """`spans` are the vocabulary's words in `text`, commonest first."""
    return key_table(*_all_variants(text, spans, ids, table))


@inlined
def _commonest(index: KeyTable, keys: np.ndarray, count: int) -> int:
    best = np.uint64(-1)  # ids run from the commonest word, and 0, which is none, wraps round
    for i in range(count):
        best = min(best, np.uint64(find(index, keys[i]) - 1))
    return signed(best) + 1


@inlined
def _next_unknown(ids: np.ndarray, word: int) -> int:
    while word < len(ids) and ids[np.uint64(word)]:
        word += 1
    return word


@inlined
def _memory_slot(key: int) -> int:
    return key >> 32 & _REMEMBERED - 1


@compiled
def _respell(
    index: KeyTable,
    text: np.ndarray,
    spans: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    ids: np.ndarray,
) -> None:
    seen_keys, seen_ids = np.zeros(_REMEMBERED, np.int64), np.zeros(_REMEMBERED, np.int32)
    waiting, counts = np.empty(_TOGETHER, np.int64), np.empty(_TOGETHER, np.int64)
    variants = np.empty((_TOGETHER, _LONGEST + 1), np.int64)
    word = _next_unknown(ids, 0)
    while word < len(ids):
        queued = 0
        while word < len(ids) and queued < _TOGETHER:
            if seen_keys[_memory_slot(keys[word])] == keys[word]:
                ids[word] = seen_ids[_memory_slot(keys[word])]
            else:
                start, end = np.int64(spans[word, 0]), spans[word, 1]
                letters = _variants(text, start, end, table, variants[queued])
                waiting[queued], counts[queued] = word, letters + 1 if letters >= _SHORTEST else 0
                for i in range(counts[queued]):
                    expect(index, variants[queued, i])
                queued += 1
            word = _next_unknown(ids, word + 1)
        for i in range(queued):
            key, best = keys[waiting[i]], _commonest(index, variants[i], counts[i])
            ids[waiting[i]] = seen_ids[_memory_slot(key)] = best
            seen_keys[_memory_slot(key)] = key


def respell(
    index: KeyTable,
    text: np.ndarray,
    spans: np.ndarray,
    table: np.ndarray,
    keys: np.ndarray,
    ids: np.ndarray,
) -> np.ndarray:
    """A copy of `ids` in which an unknown word has its neighbour's id, if it has a neighbour."""
    respelt = pooled(len(ids), np.int32)
    respelt[:] = ids
    _respell(index, text, spans, table, keys, respelt)
    return respelt
