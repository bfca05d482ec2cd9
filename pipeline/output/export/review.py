"""Choosing the rows whose right labels would teach a model most."""

import itertools
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from han_model.errors import Setting, UsageError
from pipeline.output.export.rows import Rows
from pipeline.output.export.texts import Texts

_MOST_ROWS = 10_000  # a sheet is held in memory, and nobody reviews more at a sitting
_CANDIDATES_A_ROW, _FEWEST_CANDIDATES = 20, 20_000  # enough, once near copies are passed over
_CANDIDATE = np.dtype([("number", "i8"), ("label", "i4"), ("margin", "f4"), ("confidence", "f4")])
_NO_GUESS = 2.0  # as a margin: a text with no known word gets its turn, but crowds out no other

# Numbers are left out, since they are what most often differs between copies of a template.
_WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}\p{M}]+|\p{So}")
_CHARACTERS_COMPARED = 20_000
_NEAR = 0.6  # the share of two texts' words and word pairs that is in both
_SKETCH, _INDEXED = 64, 8  # the least hashes stand for a text, and near copies share a very least


def choose(
    rows: Rows, texts: Texts, model: Mapping[str, str], count: int
) -> tuple[np.ndarray, list[str]]:
    """The rows' numbers, the least confident first, and the names of the model's labels."""
    if min(count, rows.total) > _MOST_ROWS:
        raise UsageError(Setting("least_confident"), f" takes at most {_MOST_ROWS:,} rows")
    room = max(_CANDIDATES_A_ROW * count, _FEWEST_CANDIDATES)
    candidates, labels = _candidates(rows, model, room)
    texts.fetch(numbers := candidates["number"].copy())
    held = sqlite3.connect("")  # a temporary file: most candidates are never looked at
    held.execute("CREATE TABLE candidates (row INTEGER PRIMARY KEY, text)")
    found = (
        one for _, batch in rows.read(texts.columns, numbers) for one in texts.of(batch).to_pylist()
    )
    beginnings = (text and text[:_CHARACTERS_COMPARED] for text in found)
    held.executemany("INSERT INTO candidates VALUES (?, ?)", enumerate(beginnings))

    def text_of(row: int) -> Any:
        return held.execute("SELECT text FROM candidates WHERE row = ?", [int(row)]).fetchone()[0]

    if len(numbers) and texts.missing == len(numbers):
        raise UsageError(
            "the rows have no text to review, and their input files have gone or changed: label "
            "again, best with ",
            Setting("keep", "text"),
        )
    chosen = candidates[pick(candidates["margin"], candidates["label"], text_of, count)]
    return chosen["number"][np.argsort(chosen["confidence"], kind="stable")], labels


def pick(
    margins: np.ndarray, labels: np.ndarray, text_of: Callable[[int], str | None], count: int
) -> list[int]:
    """For half of the sheet the labels take turns, and the narrowest margins get the rest."""
    by_margin, chosen, seen = np.argsort(margins, kind="stable"), list[int](), _Seen()
    tried = np.zeros(len(margins), bool)

    def is_new(row: int) -> bool:
        was_tried, tried[row] = tried[row], True
        return not was_tried and (text := text_of(row)) is not None and seen.add(sketch(text))

    groups = dict.fromkeys(labels[by_margin].tolist())
    queues = [filter(is_new, by_margin[labels[by_margin] == label]) for label in groups]
    while queues and 2 * len(chosen) < count:
        queue = queues.pop(0)
        if (row := next(queue, None)) is not None:
            chosen.append(row)
            queues.append(queue)
    return [*chosen, *itertools.islice(filter(is_new, by_margin), count - len(chosen))]


def sketch(text: str) -> np.ndarray:
    words = _WORD.findall(text[:_CHARACTERS_COMPARED].casefold()) or [text]
    parts = {*words, *map(" ".join, itertools.pairwise(words))}
    return np.unique(np.array([zlib.crc32(part.encode()) for part in parts], "u4"))[:_SKETCH].copy()


class _Seen:
    """Texts by their sketches, which estimate how much two of them share (Broder, 1997)."""

    def __init__(self) -> None:
        self._by_hash = defaultdict[int, list[frozenset[int]]](list)

    def add(self, sketch: Any) -> bool:
        """False for a near copy of an earlier one."""
        hashes, keys = frozenset(sketch.tolist()), sketch[:_INDEXED].tolist()
        for other in {other for key in keys for other in self._by_hash.get(key, ())}:
            if len(both := hashes & other) >= _NEAR * max(len(hashes), len(other)):
                either = sorted(hashes | other)[:_SKETCH]
                if len(both.intersection(either)) >= _NEAR * len(either):
                    return False
        for key in keys:
            self._by_hash[key].append(hashes)
        return True


def _candidates(rows: Rows, model: Mapping[str, str], room: int) -> tuple[np.ndarray, list[str]]:
    """Up to `room` rows in the folder's order, and every label that was seen."""
    held, names = [np.empty(0, _CANDIDATE)], dict[str, int]()
    for numbers, batch in rows.read([model["confidence"], model["scores"]]):
        confidence, scores = batch.columns
        labelled = pc.greater(pc.list_value_length(scores), 0).fill_null(False)
        if not labelled.true_count:  # they are from before this model was added to the folder
            continue
        found = np.empty(labelled.true_count, _CANDIDATE)
        found["number"] = numbers[labelled.to_numpy(zero_copy_only=False)]
        found["confidence"] = confidence.filter(labelled).to_numpy()
        found["label"], found["margin"] = _guesses(scores.filter(labelled), model, names)
        unread = found["confidence"] == 0
        found["label"][unread], found["margin"][unread] = -1, _NO_GUESS
        held.append(found)
        if sum(map(len, held)) > 4 * room:
            held = [_best(np.concatenate(held), room)]
    return np.sort(_best(np.concatenate(held), room), order="number"), sorted(names)


def _guesses(
    scores: pa.Array, model: Mapping[str, str], names: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's best label, by its number in `names`, and how far it is from another answer."""
    items, lengths = scores.flatten(), pc.list_value_length(scores).to_numpy()
    firsts = lengths.cumsum() - lengths
    shares, labels = items.field("score").to_numpy(), items.field("label").dictionary_encode()
    codes = np.array([names.setdefault(name, len(names)) for name in labels.dictionary.to_pylist()])
    if "labels" in model:  # each label is a yes or no of its own
        margins = np.minimum.reduceat(abs(2 * shares - 1), firsts)
    elif "score" in model:  # two neighbouring levels can be level without any doubt
        margins = shares[firsts]
    else:
        margins = shares[firsts] - shares[firsts + (lengths > 1)]
    return codes[labels.indices.to_numpy()[firsts]], margins


def _best(found: np.ndarray, room: int) -> np.ndarray:
    """Each label's narrowest margins. Copies have equal margins, so repeats are the first to go."""
    found = found[np.lexsort((found["number"], found["margin"], found["label"]))]
    repeat = _rank_within(found["label"], found["margin"])
    order = np.lexsort((repeat, found["label"]))
    found, repeat = found[order], repeat[order]
    return found[np.lexsort((found["margin"], _rank_within(found["label"]), repeat > 0))[:room]]


def _rank_within(*keys: np.ndarray) -> np.ndarray:
    """Each row's place in its run of equal keys."""
    places = np.arange(len(keys[0]))
    starts = np.any([key != np.roll(key, 1) for key in keys], axis=0)
    return places - np.maximum.accumulate(places * starts)
