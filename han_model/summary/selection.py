"""Compiled steps of a summary: choosing the top few, and finding them in the text.

A choice is ragged, as a batch is: the chosen items end to end, and each group's offset into them.
"""

import functools
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from han_model.runtime.compiling import compiled, inlined
from han_model.text.scanner import IS_WORD

_BLOCK = 64  # bytes; turning a byte offset into a character offset scans at most one block
_STRIDE = 32  # bytes that are quoted at a time
_LAST_PLACE, _NO_ENTRY = 2**32 - 1, -(2**63)


@inlined
def _entry(rank: float, place: int) -> Any:
    """An integer that sorts as the rank does, with the earlier place higher in a tie.

    The top few are then found by passes that have no branch, and so run on vectors. An insertion
    sort does less work, but guesses most of its branches wrongly.
    """
    bits = np.int64(np.float32(rank).view(np.int32))
    return (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | _LAST_PLACE - place


@inlined
def _place(entry: int) -> int:
    return _LAST_PLACE - (entry & _LAST_PLACE)


@inlined
def _longest(offsets: np.ndarray) -> int:
    longest = 0
    for group in range(len(offsets) - 1):
        longest = max(longest, offsets[group + 1] - offsets[group])
    return longest


@compiled
def top_of_ranges(
    ranks: np.ndarray, offsets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the highest `ranks` in each range, and the offsets of the ranges' choices."""
    best = np.empty(min(len(ranks), (len(offsets) - 1) * count), np.int64)
    chosen, found = np.zeros(len(offsets), np.int64), 0
    entries = np.empty(_longest(offsets), np.int64)
    for group in range(len(offsets) - 1):
        first, size = offsets[group], offsets[group + 1] - offsets[group]
        for place in range(size):
            entries[place] = _entry(ranks[np.uint64(first + place)], place)
        previous = ~_NO_ENTRY
        for _ in range(min(size, count)):
            highest = _NO_ENTRY
            for place in range(size):
                highest = max(highest, entries[place] if entries[place] < previous else _NO_ENTRY)
            best[found], previous = first + _place(highest), highest
            found += 1
        chosen[group + 1] = found
    return best[:found], chosen


@compiled
def most_opposed(
    ranks: np.ndarray,
    terms: np.ndarray,
    offsets: np.ndarray,
    best: np.ndarray,
    best_offsets: np.ndarray,
    groups: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """In each of these ranges, the lowest item with a negative term that is not in `best`."""
    worst, found = np.empty(len(groups), np.int64), 0
    chosen = np.zeros(len(offsets), np.int64)
    for group in groups:
        if offsets[group] < offsets[group + 1]:
            lowest = ranks[best[best_offsets[group + 1] - 1]]
            for item in range(offsets[group], offsets[group + 1]):
                if terms[item] < 0 and ranks[item] < lowest:
                    worst[found], lowest, chosen[group + 1] = item, ranks[item], 1
            found += chosen[group + 1]
    for group in range(len(offsets) - 1):
        chosen[group + 1] += chosen[group]
    return worst[:found], chosen


@compiled
def sums(rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The sum of each range of rows."""
    totals = np.zeros((len(offsets) - 1, rows.shape[1]), np.float32)
    for group in range(len(totals)):
        for row in range(offsets[group], offsets[group + 1]):
            for column in range(rows.shape[1]):
                totals[group, column] += rows[row, column]
    return totals


@functools.partial(compiled, fastmath={"reassoc", "contract"})  # so that the sum is vectorised
def project(
    vectors: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    axes: np.ndarray,
    towards: np.ndarray,
    away: np.ndarray,
) -> np.ndarray:
    """Each range of `rows` of the vectors, times one of the axes less the mean of some others."""
    products, direction = np.empty(len(rows), np.float32), np.empty(axes.shape[1], np.float32)
    share = np.float32(1 / max(away.shape[1], 1))
    for group in range(len(offsets) - 1):
        for column in range(len(direction)):
            direction[column] = axes[towards[group], column]
        for other in range(away.shape[1]):
            axis = away[group, other]
            for column in range(len(direction)):
                direction[column] -= share * axes[axis, column]
        for item in range(offsets[group], offsets[group + 1]):
            row, total = rows[item], np.float32(0)
            for column in range(len(direction)):
                total += vectors[row, column] * direction[column]
            products[item] = total
    return products


@compiled
def top_words(
    keys: np.ndarray,
    word_attention: np.ndarray,
    sentence_attention: np.ndarray,
    sentence_offsets: np.ndarray,
    document_offsets: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Words, scores and offsets, by word times sentence attention, without marks or repeats."""
    bounds = sentence_offsets[document_offsets]
    best = np.empty(min(len(keys), (len(bounds) - 1) * count), np.int64)
    weights, chosen = np.empty(len(best), np.float32), np.zeros(len(bounds), np.int64)
    entries, found = np.empty(_longest(bounds), np.int64), 0
    for document in range(len(bounds) - 1):
        first, size, highest = bounds[document], bounds[document + 1] - bounds[document], _NO_ENTRY
        for sentence in range(document_offsets[document], document_offsets[document + 1]):
            weight, start = sentence_attention[sentence], sentence_offsets[sentence]
            for place in range(start - first, sentence_offsets[sentence + 1] - first):
                word = np.uint64(first + place)
                entry = _entry(weight * word_attention[word], place)
                entries[np.uint64(place)] = entry = entry if keys[word] & IS_WORD else _NO_ENTRY
                highest = max(highest, entry)
        while highest != _NO_ENTRY and found < chosen[document] + count:
            best[found] = first + _place(highest)
            weights[found] = np.int32(highest >> 32).view(np.float32)
            key, highest = keys[best[found]], _NO_ENTRY
            found += 1
            for place in range(size):
                entry = _NO_ENTRY if keys[np.uint64(first + place)] == key else entries[place]
                entries[place], highest = entry, max(highest, entry)
        chosen[document + 1] = found
    return best[:found], weights[:found], chosen


@compiled
def count_unknown(
    keys: np.ndarray, ids: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each document's words, not counting punctuation, and the share of them that have no id."""
    words, shares = np.empty(len(offsets) - 1, np.int32), np.empty(len(offsets) - 1, np.float32)
    for document in range(len(words)):
        own = slice(offsets[document], offsets[document + 1])
        own_keys, own_ids = keys[own], ids[own]
        seen = missing = 0
        for i in range(len(own_keys)):
            seen += own_keys[i] & IS_WORD
            missing += own_keys[i] & IS_WORD & (own_ids[i] == 0)
        words[document], shares[document] = seen, missing / max(seen, 1)
    return words, shares


@inlined
def _continuation_bytes(text: np.ndarray, start: int, end: int) -> int:
    count = 0
    for at in range(np.uint64(start), np.uint64(end)):
        count += text[at] & 0xC0 == 0x80
    return count


@compiled
def continuation_index(text: np.ndarray) -> np.ndarray:
    """How many of UTF-8's continuation bytes come before each block of the text."""
    before = np.zeros(len(text) // _BLOCK + 2, np.int64)
    for block in range(len(before) - 1):
        end = min((block + 1) * _BLOCK, len(text))
        before[block + 1] = before[block] + _continuation_bytes(text, block * _BLOCK, end)
    return before


@inlined
def _characters_before(text: np.ndarray, index: np.ndarray, at: int) -> int:
    block = at // _BLOCK
    if index[block] == index[block + 1]:
        return at - index[block]
    return at - index[block] - _continuation_bytes(text, block * _BLOCK, at)


@compiled
def locate(
    text: np.ndarray,
    bounds: np.ndarray,
    index: np.ndarray,
    spans: np.ndarray,
    first_words: np.ndarray,
    last_words: np.ndarray,
    offsets: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Where runs of words start and end, in characters of their documents.

    `offsets` gives each document's runs. `index` starts where the first document does.
    """
    origin = bounds[0]
    own = text[origin:]
    starts, ends = np.empty(len(first_words), np.int32), np.empty(len(first_words), np.int32)
    for document in range(len(offsets) - 1):
        before = _characters_before(own, index, bounds[document] - origin)
        for run in range(offsets[document], offsets[document + 1]):
            start, end = spans[first_words[run], 0] - origin, spans[last_words[run], 1] - origin
            starts[run] = _characters_before(own, index, start) - before
            ends[run] = _characters_before(own, index, end) - before
    return starts, ends


@compiled
def quote(
    text: np.ndarray, spans: np.ndarray, firsts: np.ndarray, lasts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The bytes from each first span to its last, as an Arrow string array's offsets and data."""
    offsets = np.zeros(len(firsts) + 1, np.int32)
    for run in range(len(firsts)):
        offsets[run + 1] = offsets[run] + spans[lasts[run], 1] - spans[firsts[run], 0]
    quoted = np.empty(offsets[len(firsts)] + _STRIDE, np.uint8)
    for run in range(len(firsts)):
        start, end, at = spans[firsts[run], 0], spans[lasts[run], 1], offsets[run]
        if end + _STRIDE <= len(text):  # what is copied past the end is overwritten by the next
            for done in range(0, end - start, _STRIDE):
                _copy_stride(quoted, at + done, text, start + done)
        else:
            for done in range(end - start):
                quoted[at + done] = text[start + done]
    return offsets, quoted[: offsets[len(firsts)]]


@intrinsic
def _copy_stride(typing: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """A copy of fixed size is one instruction, where a loop would stumble on each word's end."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = (
            builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
            for kind, array, offset in zip(
                signature.args[::2], arguments[::2], arguments[1::2], strict=True
            )
        )
        cgutils.raw_memcpy(builder, *pointers, cgutils.intp_t(_STRIDE), 1)

    return types.void(target, types.intp, source, types.intp), generate
