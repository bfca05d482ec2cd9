"""Texts to sentences, words and word ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.text.batch import Batch
from han_model.text.characters import character_table, utf8_arrays
from han_model.text.keys import find_all, key_table
from han_model.text.normal import Normal, normal_texts, normalise
from han_model.text.punkt import Punkt
from han_model.text.punkt_rules import doubtful_words, index_punkt
from han_model.text.room import FULL, pooled
from han_model.text.scanner import MAX_SENTENCE_WORDS, scan
from han_model.text.spelling import index_spelling, respell

UNKNOWN_ID = 0
_USUAL_DENSITY, _ROOMY = 0.25, 1.1  # words a byte, at the most in English prose; and a margin


class Segments(NamedTuple):
    """A batch, and where in the text it came from."""

    batch: Batch
    text: np.ndarray  # uint8 [bytes]
    bounds: np.ndarray  # [documents + 1], into the bytes
    keys: np.ndarray  # int64 [words]
    spans: np.ndarray  # int32 [words, 2], into the bytes
    written_ids: np.ndarray  # int32 [words]: the batch's, before any word was respelt

    def word(self, index: int) -> str:
        start, end = self.spans[index]
        return self.text[start:end].tobytes().decode()

    def normal_word(self, index: int) -> str:
        """The word without its entities, tags, ligatures and the like, as a vocabulary holds it."""
        word = self.word(index)
        return word if word.isascii() and word.isalnum() else normal_texts([word])[0]

    def without_wordless(self) -> "Segments":
        worded = np.append(np.diff(self.batch.document_offsets) > 0, True)
        batch = self.batch._replace(document_offsets=self.batch.document_offsets[worded])
        return self._replace(batch=batch, bounds=self.bounds[worded])


class Segmenter:
    """Word i of the vocabulary has the id i + 1. Letter case makes no difference.

    An older model's vocabulary may spell one word in two ways. The first, the commoner, counts.
    With `respelling`, an unknown word gets the id of a known one that is spelt almost like it.
    """

    def __init__(
        self, punkt: Punkt, vocabulary: Sequence[str] = (), respelling: bool = False
    ) -> None:
        self.punkt, self.vocabulary = punkt, list(vocabulary)
        self._density = _USUAL_DENSITY
        self._punkt_index = index_punkt(punkt)
        self._doubtful = key_table(np.empty(0, np.int64))  # their keys come from a scan too
        self._doubtful = key_table(self._entries(doubtful_words(punkt))[1])
        ids, keys, text, spans = self._entries(self.vocabulary)
        self._ids = key_table(keys, ids)
        self._spelling = index_spelling(text, spans, ids, character_table()) if respelling else None

    def __call__(self, texts: pa.StringArray) -> Segments:
        text, bounds = utf8_arrays(texts)
        normal = normalise(text, bounds)
        keys, spans, *offsets = self._scan(normal)
        ids = written_ids = find_all(self._ids, keys)
        if self._spelling:
            ids = respell(self._spelling, normal.text, spans, character_table(), keys, ids)
        normal.restore(spans)
        return Segments(Batch(ids, *offsets), text, bounds, keys, spans, written_ids)

    def _entries(self, words: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Those that are one token: their numbers from 1, their keys, and their text and spans."""
        normal = normalise(*utf8_arrays(pa.array(words, pa.string())))
        keys, spans, sentence_offsets, document_offsets = self._scan(normal)
        bounds = sentence_offsets[document_offsets]
        single = np.flatnonzero(np.diff(bounds) == 1)
        return single + 1, keys[bounds[single]], normal.text, spans[bounds[single]]

    def _scan(self, normal: Normal) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Keys, spans in the normal text, sentence offsets and document offsets."""
        text, bounds, tables = normal.text, normal.bounds, (self._punkt_index, self._doubtful)
        size, document_offsets = bounds[-1] - bounds[0], np.empty_like(bounds)
        # Room for text like the last, and then for anything. It is much of a worker's memory.
        for word_room, sentence_room in (int(self._density * size), size // 20), (size, size):
            keys = pooled(word_room + MAX_SENTENCE_WORDS, np.int64)
            spans = pooled(2 * len(keys), np.int32).reshape(-1, 2)
            sentence_offsets = pooled(sentence_room + len(bounds), np.int64)
            outputs = keys, spans, sentence_offsets, document_offsets
            words, sentences = scan(text, bounds, character_table(), *tables, *outputs)
            if words != FULL:
                break
        self._density = max(_ROOMY * words / max(size, 1), _USUAL_DENSITY)
        return keys[:words], spans[:words], sentence_offsets[: sentences + 1], document_offsets
