"""Compiled steps of a summary: choosing the top few, and finding them in the text.

A choice is ragged, as a batch is: the chosen items end to end, and each group's offset into them.
"""

import functools

import numpy as np

from han_model.runtime.compiling import compiled, inlined
from han_model.text.scanner import IS_WORD

_BLOCK = 64  # bytes; turning a byte offset into a character offset scans at most one block


@inlined
def _insert(best: np.ndarray, scores: np.ndarray, place: int, item: int, score: float) -> None:
    """Put the item at `place` or ahead of it, keeping the scores in falling order."""
    while place and score > scores[place - 1]:
        best[place], scores[place] = best[place - 1], scores[place - 1]
        place -= 1
    best[place], scores[place] = item, score


@compiled
def top_of_ranges(
    ranks: np.ndarray, offsets: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The places of the highest `ranks` in each range, and the offsets of the ranges' choices."""
    groups = len(offsets) - 1
    best, scores = np.empty(groups * count, np.int64), np.empty(count, np.float32)
    chosen = np.zeros(groups + 1, np.int64)
    for group in range(groups):
        first, size = offsets[group], offsets[group + 1] - offsets[group]
        for seen in range(size):
            item, place = first + seen, min(seen, count - 1)
            if seen < count or ranks[item] > scores[place]:
                _insert(best[chosen[group] :], scores, place, item, ranks[item])
        chosen[group + 1] = chosen[group] + min(size, count)
    return best[: chosen[groups]], chosen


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
def top_classes(
    logits: np.ndarray, scores: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """[documents, count]: the classes with the highest logits, and their scores."""
    best = np.empty((len(logits), count), np.int64)
    best_scores = np.empty((len(logits), count), np.float32)
    for document in range(len(logits)):
        own, highest = best[document], best_scores[document]
        for seen in range(logits.shape[1]):
            place, logit = min(seen, count - 1), logits[document, seen]
            if seen < count or logit > highest[place]:
                _insert(own, highest, place, seen, logit)
        for place in range(count):
            highest[place] = scores[document, own[place]]
    return best, best_scores


@compiled
def sums(rows: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The sum of each range of rows."""
    totals = np.zeros((len(offsets) - 1, rows.shape[1]), np.float32)
    for group in range(len(totals)):
        for row in range(offsets[group], offsets[group + 1]):
            for column in range(rows.shape[1]):
                totals[group, column] += rows[row, column]
    return totals


@compiled
def accompanied(offsets: np.ndarray) -> np.ndarray:
    """The items of the ranges that have several."""
    items, found = np.empty(offsets[-1], np.int64), 0
    for group in range(len(offsets) - 1):
        if offsets[group + 1] - offsets[group] > 1:
            for item in range(offsets[group], offsets[group + 1]):
                items[found] = item
                found += 1
    return items[:found]


@functools.partial(compiled, fastmath={"reassoc", "contract"})  # so that the sum is vectorised
def project(
    vectors: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    axes: np.ndarray,
    towards: np.ndarray,
    away: np.ndarray,
) -> np.ndarray:
    """Each range of `rows` of the vectors, times one of the axes less another."""
    products, direction = np.empty(len(rows), np.float32), np.empty(axes.shape[1], np.float32)
    for group in range(len(offsets) - 1):
        for column in range(len(direction)):
            direction[column] = axes[towards[group], column] - axes[away[group], column]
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
    documents = len(document_offsets) - 1
    all_best = np.empty(documents * count, np.int64)
    all_scores = np.empty(documents * count, np.float32)
    chosen = np.zeros(documents + 1, np.int64)
    for document in range(documents):
        best, scores = all_best[chosen[document] :], all_scores[chosen[document] :]
        found, lowest = 0, np.float32(-1)
        for sentence in range(document_offsets[document], document_offsets[document + 1]):
            weight = sentence_attention[sentence]
            if weight <= lowest:
                continue
            for word in range(sentence_offsets[sentence], sentence_offsets[sentence + 1]):
                score = weight * word_attention[np.uint64(word)]
                if score > lowest and keys[word] & IS_WORD:
                    place = 0
                    while place < min(found, count - 1) and keys[best[place]] != keys[word]:
                        place += 1
                    if place == found or score > scores[place]:
                        _insert(best, scores, place, word, score)
                        found = max(found, place + 1)
                        lowest = scores[count - 1] if found == count else lowest
        chosen[document + 1] = chosen[document] + found
    return all_best[: chosen[documents]], all_scores[: chosen[documents]], chosen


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
    quoted = np.empty(offsets[len(firsts)], np.uint8)
    for run in range(len(firsts)):
        source, target = text[spans[firsts[run], 0] :], quoted[offsets[run] : offsets[run + 1]]
        for i in range(len(target)):
            target[i] = source[i]
    return offsets, quoted
