"""What the compiled code knows about characters: their kinds, their lower case, and UTF-8."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
import regex

from han_model.runtime.compiling import inlined

# A character's entry holds its lower case in the low bits and its kinds above them.
LOWER_CASE = (1 << 18) - 1  # 18 bits cover the four planes of Unicode that hold scripts
_KINDS: dict[int, str] = {}


def _kind(pattern: str) -> int:
    """The next free bit, which marks the characters that match."""
    _KINDS[bit := (LOWER_CASE + 1) << len(_KINDS)] = pattern
    return bit


WIDE_ASCII = slice(ord("！"), ord("～") + 1)
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
SPACE = _kind(r"[\s\p{Cc}]")
LETTER = _kind(rf"[[\p{{L}}\p{{Nl}}\p{{No}}]--[{_UNSPACED}]]")
DIGIT = _kind(r"\p{Nd}")
MARK = _kind(r"\p{M}")
UNSPACED = _kind(rf"[[{_UNSPACED}]&&[\p{{L}}\p{{Nl}}]]")  # each is a word by itself
PICTURE = _kind(r"\p{So}")
UPPER = _kind(r"\p{Uppercase}")
LOWER = _kind(r"\p{Lowercase}")
FULL_STOP = _kind(r"[\p{Sentence_Terminal}--[.?!]]")  # such as 。, which needs no context
CLOSER = _kind(r"[\"'\p{Pe}\p{Pf}‘“«]")
NUMERIC_JOINER = _kind(r"[.,:/．]")
# These three are Punkt's own classes.
NON_WORD = _kind(r"[)\";}\]*:@'({\[‘’“”«»?!]")
NON_STARTER = _kind(r"[(\"`{\[:;&#*@)}\]\-,]")
PUNKT_END = _kind(r"[.?!]")

# Numba makes a float of a signed and an unsigned integer, so table entries are cast.
signed: Any = np.int64


def every_character() -> str:
    return np.arange(LOWER_CASE + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")


@functools.cache
def character_table() -> np.ndarray:
    """One entry a code point."""
    table, everything = np.arange(LOWER_CASE + 1, dtype=np.uint32), every_character()
    for letter in regex.findall(r"\p{Changes_When_Casemapped}", everything):
        table[ord(letter)] = ord(
            folded if len(folded := letter.casefold()) == 1 else letter.lower()[0]
        )
    # The lower case of I is ı in Turkish and i elsewhere, and a text does not say which it is in.
    table[ord("ı")] = ord("i")
    # These stay in the text, since one that opens a quotation belongs to the next sentence.
    table[[*map(ord, "“”„‟")]], table[[*map(ord, "‘‛")]] = ord('"'), ord("'")
    table[WIDE_ASCII] = table[ord("!") : ord("~") + 1]
    for kind, pattern in _KINDS.items():
        for match in regex.finditer(pattern + "+", everything, regex.VERSION1):
            table[match.start() : match.end()] |= kind
    return table


def utf8_arrays(texts: pa.StringArray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of an Arrow string array, without a copy, and each string's offset into them."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets or bytes(4), np.int32, len(texts) + 1, 4 * texts.offset)
    text = np.frombuffer(data or b"", np.uint8)
    text.flags.writeable = False  # or Numba would compile once for each kind of buffer
    return text, bounds.astype(np.int64)


@inlined
def decode(text: np.ndarray, at: int) -> tuple[int, int]:
    """The code point at byte `at`, and where the next starts."""
    code = signed(text[np.uint64(at)])
    if code < 0x80:
        return code, at + 1
    size = 2 if code < 0xE0 else 3 if code < 0xF0 else 4
    code &= 0x7F >> size
    for following in range(at + 1, at + size):
        code = code << 6 | text[np.uint64(following)] & 0x3F
    return code, at + size


@inlined
def encode(code: int, text: np.ndarray, at: int) -> int:
    """Write a code point at byte `at`, and say where it ends."""
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    text[at] = code >> 6 * more | (0xFF80 >> more & 0xFF if more else 0)
    for place in range(1, more + 1):
        text[at + place] = code >> 6 * (more - place) & 0x3F | 0x80
    return at + more + 1


@inlined
def step_back(text: np.ndarray, at: int) -> int:
    """The start of the character that ends at byte `at`."""
    at -= 1
    while text[at] & 0xC0 == 0x80:
        at -= 1
    return at


@inlined
def character(text: np.ndarray, at: int, end: int, table: np.ndarray) -> tuple[int, int]:
    """The entry of the character at byte `at`, and where the next starts. Past `end` is space."""
    if at >= end:
        return SPACE, at
    code, following = decode(text, at)
    return signed(table[np.uint64(min(code, LOWER_CASE))]), following


@inlined
def byte(text: np.ndarray, at: int, end: int) -> int:
    return signed(text[np.uint64(at)]) if at < end else 0


@inlined
def is_alphanumeric(code: int) -> bool:
    """In ASCII."""
    return 0 <= code - ord("0") < 10 or 0 <= (code | 0x20) - ord("a") < 26
