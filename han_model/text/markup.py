"""HTML in a text: entities, which stand for characters, and tags, which are not words."""

import functools
import html
from html.entities import html5
from typing import NamedTuple

import numpy as np

from han_model.runtime.compiling import helper, inlined
from han_model.text.characters import byte, decode, is_alphanumeric
from han_model.text.keys import EMPTY_KEY, KeyTable, extend, find, key_table, keys_as_written

NO_TAG, INLINE, SPACING, BLOCK, _HIDING = range(5)
_TAGS = {
    INLINE: """a abbr acronym b bdi bdo big cite code del dfn em font i ins kbd mark nobr q s samp
        small span strike strong sub sup time tt u var wbr o:p""",
    SPACING: """area audio base button canvas col colgroup embed iframe img input label link meta
        object param path picture select source svg textarea track video""",
    BLOCK: """address article aside blockquote body br caption center dd details div dl dt fieldset
        figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html legend li main nav
        noscript ol option p pre section summary table tbody td tfoot th thead title tr ul
        !doctype ?xml""",
    _HIDING: "script style",  # what they enclose is not text either
}
# A few entities stand for two characters. Each is read as a surrogate, which no UTF-8 text holds.
ENTITY_PAIRS = {
    chr(0xD800 + number): pair
    for number, pair in enumerate(sorted({text for text in html5.values() if len(text) > 1}))
}
_WINDOWS_1252 = np.array([ord(html.unescape(f"&#{code};")) for code in range(0x80, 0xA0)])
_LONGEST_NAME, _REPLACEMENT_CHARACTER = max(map(len, html5)), 0xFFFD

AMPERSAND, LESS_THAN, _GREATER_THAN, _SLASH, _EQUALS, _QUOTE, _APOSTROPHE = b"&<>/=\"'"
_HASH, _SEMICOLON, _COLON, _BANG, _QUERY, _HYPHEN, _BLANK, _X, _ZERO, _A = b"#;:!?- x0a"


class Markup(NamedTuple):
    entities: KeyTable  # from a name, with its semicolon if it needs one, to a code point
    tags: KeyTable  # from a name in lower case to its kind


@functools.cache
def markup_tables() -> Markup:
    stand_ins = {pair: surrogate for surrogate, pair in ENTITY_PAIRS.items()}
    codes = [ord(stand_ins.get(text, text)) for text in html5.values()]
    kinds = {name: kind for kind, names in _TAGS.items() for name in names.split()}
    return Markup(
        key_table(keys_as_written(list(html5)), np.array(codes)),
        key_table(keys_as_written(list(kinds)), np.array(list(kinds.values()))),
    )


@inlined
def _digit_value(code: int) -> int:
    """In base 36, or 36 for what is no digit."""
    if not is_alphanumeric(code):
        return 36
    return code - _ZERO if code - _ZERO < 10 else (code | 0x20) - _A + 10


@inlined
def _numbered(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The character (or 0) and the end of what follows "&#"."""
    base = 16 if byte(text, at, end) | 0x20 == _X else 10
    code, at = 0, at + (base == 16)
    while _digit_value(byte(text, at, end)) < base:
        code, at = min(code * base + _digit_value(byte(text, at, end)), 0x110000), at + 1
    if 0x80 <= code < 0xA0:
        code = _WINDOWS_1252[code - 0x80]
    elif 0xD800 <= code < 0xE000 or code == 0x110000:
        code = _REPLACEMENT_CHARACTER
    return code, at + (byte(text, at, end) == _SEMICOLON)


@inlined
def _named(text: np.ndarray, at: int, end: int, entities: KeyTable) -> tuple[int, int]:
    """The character (or 0) and the end of what follows "&"."""
    key, limit = EMPTY_KEY, min(at + _LONGEST_NAME, end)
    while is_alphanumeric(byte(text, at, limit)):
        key, at = extend(key, byte(text, at, end)), at + 1
    if byte(text, at, end) == _SEMICOLON:
        return find(entities, extend(key, _SEMICOLON)), at + 1
    return 0 if byte(text, at, end) == _EQUALS else find(entities, key), at  # as in "?a&copy=1"


@helper
def _entity(text: np.ndarray, at: int, end: int, entities: KeyTable) -> tuple[int, int]:
    code = AMPERSAND
    while code == AMPERSAND:  # text is often escaped twice, as in "&amp;quot;"
        if byte(text, at, end) == _HASH:
            found, following = _numbered(text, at + 1, end)
        else:
            found, following = _named(text, at, end, entities)
        if not found:
            break
        code, at = found, following
    return code, at


@inlined
def read(text: np.ndarray, at: int, end: int, markup: Markup) -> tuple[int, int]:
    """The code point that is written or escaped at byte `at` (0 past `end`), and its end."""
    if at >= end:
        return 0, at
    code, at = decode(text, at)
    return _entity(text, at, end, markup.entities) if code == AMPERSAND else (code, at)


@inlined
def _name(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The key and the end of a tag's name."""
    key = EMPTY_KEY
    while is_alphanumeric(byte(text, at, end)) or byte(text, at, end) in (_COLON, _BANG, _QUERY):
        key, at = extend(key, byte(text, at, end) | 0x20), at + 1
    return key, at


@helper
def _tag_end(text: np.ndarray, at: int, end: int, markup: Markup, declares: bool) -> int:
    """The end of the tag whose name ends at `at`, or 0.

    Only an attribute with a value tells a tag from "a <b and c> d". No search passes a "<", so
    that many which fail still take linear time.
    """
    first, quote, previous, worded, valued = at, 0, 0, False, declares
    while at < end:
        start = at
        code, at = read(text, at, end, markup)
        if code == LESS_THAN or (code == previous == _EQUALS and not quote and not valued):
            break
        if quote:
            quote = 0 if code == quote else quote
        elif code == _GREATER_THAN:
            return at if valued or not worded else 0
        elif code > _BLANK and code != _SLASH:
            in_name = is_alphanumeric(code) or code in (_HYPHEN, _COLON, _EQUALS)
            valued |= previous == _EQUALS
            if start == first or not (valued or in_name):
                break
            worded = True
            quote = code if previous == _EQUALS and code in (_QUOTE, _APOSTROPHE) else 0
        previous = code if code > _BLANK else previous
    return 0


@inlined
def _two_hyphens(text: np.ndarray, at: int, end: int) -> bool:
    return byte(text, at, end) == byte(text, at + 1, end) == _HYPHEN


@inlined
def _comment_end(text: np.ndarray, at: int, end: int, markup: Markup) -> int:
    """Past the next "-->", or 0 if another comment or the text's end comes first."""
    while at < end:
        closing = _two_hyphens(text, at - 2, end)
        code, at = read(text, at, end, markup)
        if code == _GREATER_THAN and closing:
            return at
        if code == _BANG and _two_hyphens(text, at, end):
            break
    return 0


@inlined
def _closing_tag(text: np.ndarray, at: int, end: int, markup: Markup, name: int) -> int:
    """Where the next tag of this name starts if it is a closing one, or else 0."""
    while at < end:
        start = at
        code, at = read(text, at, end, markup)
        closes = byte(text, at, end) == _SLASH
        if code == LESS_THAN and _name(text, at + closes, end)[0] == name:
            return start if closes else 0
    return 0


@helper
def tag(text: np.ndarray, at: int, end: int, markup: Markup) -> tuple[int, int]:
    """The kind and the end of the tag, if it is one, whose "<" ends at byte `at`."""
    first = byte(text, at, end)
    if first == _BANG and _two_hyphens(text, at + 1, end):
        at = _comment_end(text, at + 3, end, markup)
        return INLINE if at else NO_TAG, at
    name, at = _name(text, at + (first == _SLASH), end)
    kind = find(markup.tags, name)
    at = _tag_end(text, at, end, markup, first in (_BANG, _QUERY)) if kind else 0
    if at and kind == _HIDING:
        closing = 0 if first == _SLASH else _closing_tag(text, at, end, markup, name)
        return SPACING, max(at, closing)
    return kind if at else NO_TAG, at
