"""Words as 64-bit hashes of their lower case, and a table from those keys to numbers.

With a million words in a table, about one look-up in 10^13 meets another word's key.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.runtime.compiling import compiled, inlined
from han_model.text.characters import LOWER_CASE, character, utf8_arrays

EMPTY_KEY = 0x243F6A8885A308D3  # an arbitrary start: the first bits of pi's fraction
_MULTIPLIER = 0x5851F42D4C957F2D  # of Knuth's 64-bit congruential generator


class KeyTable(NamedTuple):
    """Open addressing over a power of two of slots. A free slot has the value 0."""

    keys: np.ndarray
    values: np.ndarray


@inlined
def extend(key: int, number: int) -> int:
    mixed = (key ^ number) * _MULTIPLIER
    return mixed ^ (mixed >> 29 & 0x7FFFFFFFF)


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
def _slot(table: KeyTable, key: int) -> int:
    mask = len(table.keys) - 1
    slot = key >> 8 & mask
    while table.keys[slot] != key and table.values[slot]:
        slot = slot + 1 & mask
    return slot


@inlined
def find(table: KeyTable, key: int) -> int:
    """The key's value, or 0."""
    return table.values[_slot(table, key)]


@compiled
def _insert(table: KeyTable, keys: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(keys)):
        slot = _slot(table, keys[i])
        table.keys[slot] = keys[i]
        table.values[slot] |= values[i]


@compiled
def find_all(table: KeyTable, keys: np.ndarray) -> np.ndarray:
    values = np.empty(len(keys), np.int32)
    for i in range(len(keys)):
        values[i] = find(table, keys[i])
    return values


def key_table(keys: np.ndarray, values: np.ndarray | None = None) -> KeyTable:
    """By default the values count from 1. Those of a repeated key are combined as bit flags."""
    values = np.arange(1, len(keys) + 1) if values is None else values
    slots = 1 << (2 * len(keys)).bit_length()
    table = KeyTable(np.zeros(slots, np.int64), np.zeros(slots, np.int32))
    _insert(table, keys, values.astype(np.int32))
    return table
