"""The usual form of each character: Unicode's NFKC (UAX #15), less the parts that lose meaning."""

import functools
import unicodedata
from typing import NamedTuple

import numpy as np
import regex

from han_model.runtime.compiling import inlined
from han_model.text.characters import (
    LOWER_CASE,
    UNSPACED,
    WIDE_ASCII,
    character_table,
    every_character,
)
from han_model.text.keys import EMPTY_KEY, KeyTable, extend, find, key_table, keys_as_written
from han_model.text.markup import ENTITY_PAIRS

# A character's entry holds its combining class in the low byte, then these flags, and then the
# number of its parts and their place.
_CLASS, _COUNT_SHIFT, _PLACE_SHIFT = 0xFF, 12, 16
CHANGES = 1 << 8  # even when it stands alone
ATTACHES = 1 << 9  # it may merge with the character before it, or change places
WIDE = 1 << 10  # a full-width form of ASCII
_HAS_PARTS = 1 << 11
MOST_PARTS = 15

_OWN_FORMS = {
    **dict.fromkeys("’ʼʻʹ′´\x92", "'"),  # the last is Windows' apostrophe, read as Latin-1
    **dict.fromkeys("‐‑", "-"),
    "ß": "ss",  # as its capitals are
    "ẞ": "SS",
    **ENTITY_PAIRS,
}
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\N{ARABIC TATWEEL}]")
_SELECTOR = 0xFE0F  # invisible, and part of the character before it
# Korean syllables are composed by arithmetic, from a lead, a vowel and perhaps a tail.
_SYLLABLE, _LEAD, _VOWEL, _TAIL = 0xAC00, 0x1100, 0x1161, 0x11A7
_LEADS, _VOWELS, _TAILS = 19, 21, 28


class Forms(NamedTuple):
    entries: np.ndarray  # int32 [code points]
    parts: np.ndarray  # int32: the decompositions, end to end
    composites: KeyTable  # from a pair of code points to the one that they make


def _keeps_meaning(character: str, kind: str, parts: str) -> bool:
    """Whether a compatibility form is only another spelling. 10² is not 102, nor is ½ one word."""
    if kind in ("<super>", "<sub>", "<fraction>") or "\u1100" <= parts[0] <= "\u11ff":
        return False  # Korean letters that stand alone, as in ㅋㅠ, are no syllable
    if kind in ("<circle>", "<square>"):
        return len(parts) == 1 and parts.isalpha()
    if len(parts) == 1 or set(parts) in ({"."}, {"!"}, {"?"}):
        return True
    spaced = not character_table()[ord(character)] & UNSPACED
    return (
        spaced
        and character.isalnum()
        and bool(regex.fullmatch(r"[\p{L}\p{M}--ʼ]+", parts, regex.V1))
    )


@functools.cache
def _parts(character: str) -> str:
    parts = _OWN_FORMS.get(character)
    if _INVISIBLE.match(character):
        return ""
    if parts is None:
        kind, _, codes = unicodedata.decomposition(character).rpartition(">")
        parts = "".join([chr(int(code, 16)) for code in codes.split()])
        if not parts or (kind and not _keeps_meaning(character, kind + ">", parts)):
            return character
    return "".join(map(_parts, parts))


@functools.cache
def form_tables() -> Forms:
    everything = every_character()
    composed = regex.findall(r"[^\p{Decomposition_Type=None}가-힣]", everything)
    composites = {"i\N{COMBINING DOT ABOVE}": "i"}  # what lowering İ gives outside Turkey
    for character in composed:
        codes = unicodedata.decomposition(character).split()
        if len(codes) == 2 and unicodedata.is_normalized("NFC", character) and codes[0][0] != "<":
            composites[chr(int(codes[0], 16)) + chr(int(codes[1], 16))] = character

    entries = np.zeros(LOWER_CASE + 1, np.int32)
    for mark in regex.findall(r"\P{Canonical_Combining_Class=0}", everything):
        entries[ord(mark)] = unicodedata.combining(mark) | ATTACHES
    entries[[ord(pair[1]) for pair in composites]] |= ATTACHES
    entries[_VOWEL : _VOWEL + _VOWELS] = entries[_TAIL + 1 : _TAIL + _TAILS] = ATTACHES

    spelt = {character: _parts(character) for character in [*composed, *_OWN_FORMS]}
    spelt |= dict.fromkeys(_INVISIBLE.findall(everything), "")
    _parts.cache_clear()
    pool: list[int] = []
    for character, parts in spelt.items():
        entry = len(pool) << _PLACE_SHIFT | len(parts) << _COUNT_SHIFT | _HAS_PARTS
        entry |= CHANGES * (unicodedata.normalize("NFC", parts) != character)
        if parts:
            entry |= ATTACHES & int(entries[ord(parts[0])])
        elif unicodedata.category(character) == "Mn":
            entry |= ATTACHES
        if parts != character:
            entries[ord(character)] = entry
            pool += map(ord, parts)
    entries[WIDE_ASCII] |= WIDE
    entries[[ord(mark) for mark in everything[WIDE_ASCII] if not mark.isalnum()]] &= ~CHANGES
    entries[ord("＇")] |= CHANGES
    pairs = key_table(keys_as_written(list(composites)), np.array([*map(ord, composites.values())]))
    return Forms(entries, np.array(pool, np.int32), pairs)


@inlined
def entry_of(code: int, forms: Forms) -> int:
    invisible = code >> 12 == 0xE0  # tags and more selectors, far past the table's end
    return forms.entries[np.uint64(_SELECTOR if invisible else min(code, LOWER_CASE))]


@inlined
def decompose(code: int, forms: Forms, codes: np.ndarray, count: int) -> int:
    """Add a character's parts to the first `count` codes, with marks in their standard order."""
    entry = entry_of(code, forms)
    for i in range(entry >> _COUNT_SHIFT & MOST_PARTS if entry & _HAS_PARTS else 1):
        part = forms.parts[(entry >> _PLACE_SHIFT) + i] if entry & _HAS_PARTS else code
        rank, place = entry_of(part, forms) & _CLASS, count
        while rank and place and entry_of(codes[place - 1], forms) & _CLASS > rank:
            codes[place] = codes[place - 1]
            place -= 1
        codes[place] = part
        count += 1
    return count


@inlined
def _composite(first: int, second: int, forms: Forms) -> int:
    """The character that two make, or 0."""
    if 0 <= first - _LEAD < _LEADS and 0 <= second - _VOWEL < _VOWELS:
        return _SYLLABLE + ((first - _LEAD) * _VOWELS + second - _VOWEL) * _TAILS
    if 0 <= first - _SYLLABLE < _LEADS * _VOWELS * _TAILS and 0 < second - _TAIL < _TAILS:
        return 0 if (first - _SYLLABLE) % _TAILS else first + second - _TAIL
    return find(forms.composites, extend(extend(EMPTY_KEY, first), second))


@inlined
def compose(codes: np.ndarray, count: int, forms: Forms) -> int:
    """Merge decomposed codes in place, and say how many are left."""
    kept, base, last_rank = 0, -1, 0
    for i in range(count):
        rank = entry_of(codes[i], forms) & _CLASS
        reaches = base >= 0 and (base == kept - 1 or last_rank < rank)
        composite = _composite(codes[base], codes[i], forms) if reaches else 0
        if composite:
            codes[base] = composite
        else:
            codes[kept], base, last_rank = codes[i], base if rank else kept, rank
            kept += 1
    return kept
