"""Words as 64-bit hashes of their lower case, and a table from those keys to numbers.

With a million words in a table, about one look-up in 10^12 meets another word's key.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.runtime.compiling import compiled, in_place, inlined
from han_model.text.characters import LOWER_CASE, character, signed, utf8_arrays
from han_model.text.room import pooled
from han_model.text.windows import prefetch

EMPTY_KEY = 0x243F6A8885A308D3  # an arbitrary start: the first bits of pi's fraction
_MULTIPLIER = 0x5851F42D4C957F2D  # of Knuth's 64-bit congruential generator
_SHORT_KEY = 0x13198A2E03707344  # pi's next bits
SHORT_WORD = 15  # the most ASCII characters that have a `short_key`
# The lowest bit of a token's key: set for a word or an emoji, clear for punctuation.
IS_WORD = 1
_BUCKET = 4  # slots that are searched at once, without a branch; they share a cache line
_AHEAD = 16  # look-ups that wait for memory together


class KeyTable(NamedTuple):
    """A key's top bits choose its bucket. Its slot holds its other bits, and then its value."""

    slots: np.ndarray  # uint64, a power of two of them; a free one is 0
    value_bits: int
    shift: int


@inlined
def extend(key: int, number: int) -> int:
    mixed = (key ^ number) * _MULTIPLIER
    return mixed ^ (mixed >> 29 & 0x7FFFFFFFF)


@inlined
def short_key(low: int, high: int) -> int:
    """The key of a short ASCII token, from its first and second eight bytes in lower case."""
    return extend(extend(_SHORT_KEY, low), high)


@inlined
def key_of(text: np.ndarray, start: int, end: int, characters: np.ndarray) -> int:
    key = EMPTY_KEY
    while start < end:
        entry, start = character(text, start, end, characters)
        key = extend(key, entry & LOWER_CASE)
    return key


@compiled
def keys_of(text: np.ndarray, bounds: np.ndarray, characters: np.ndarray) -> np.ndarray:
    keys = np.empty(len(bounds) - 1, np.int64)
    for i in range(len(keys)):
        keys[i] = key_of(text, bounds[i], bounds[i + 1], characters)
    return keys


def keys_as_written(names: list[str]) -> np.ndarray:
    """The keys of names whose letter case matters."""
    unchanged = np.arange(LOWER_CASE + 1, dtype=np.uint32)
    return keys_of(*utf8_arrays(pa.array(names, pa.string())), unchanged)


@inlined
def _home(table: KeyTable, key: int) -> int:
    return key >> table.shift & len(table.slots) - _BUCKET


@inlined
def expect(table: KeyTable, key: int) -> None:
    """Start to fetch what `find` will need."""
    prefetch(table.slots, _home(table, key))


@inlined
def find(table: KeyTable, key: int) -> int:
    """The key's value, or 0."""
    slots, first = table.slots, _home(table, key)
    mark, limit = np.uint64(key << table.value_bits), np.uint64(1 << table.value_bits)
    while True:
        value = limit + np.uint64(slots[np.uint64(first + _BUCKET - 1)] != 0)  # full: read on
        for i in range(_BUCKET):  # the mark cancels in its own slot, which leaves the value
            value = min(value, slots[np.uint64(first + i)] ^ mark)
        if value <= limit:
            return signed(value & limit - np.uint64(1))
        first = first + _BUCKET & len(slots) - 1


@in_place
def _insert(table: KeyTable, keys: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(keys)):
        expect(table, keys[min(i + _AHEAD, len(keys) - 1)])
        if values[i] and not find(table, keys[i]):
            slot = _home(table, keys[i])
            while table.slots[slot]:
                slot = slot + 1 & len(table.slots) - 1
            table.slots[slot] = keys[i] << table.value_bits | values[i]


@in_place
def _find_each(table: KeyTable, keys: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(keys)):
        expect(table, keys[np.uint64(min(i + _AHEAD, len(keys) - 1))])
        values[i] = find(table, keys[i])


def find_all(table: KeyTable, keys: np.ndarray) -> np.ndarray:
    _find_each(table, keys, values := pooled(len(keys), np.int32))
    return values


def key_table(keys: np.ndarray, values: np.ndarray | None = None) -> KeyTable:
    """By default the values count from 1. A repeated key keeps its first. Keys must be hashes."""
    values = np.arange(1, len(keys) + 1) if values is None else values.astype(np.int64)
    bits = (2 * len(keys) + _BUCKET).bit_length()
    slots = pooled(1 << bits, np.uint64)
    slots[:] = 0
    table = KeyTable(slots, int(values.max(initial=0)).bit_length(), 64 - bits)
    _insert(table, keys, values)
    return table
