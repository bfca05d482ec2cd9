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
from han_model.text.punkt_rules import index_punkt
from han_model.text.scanner import scan
from han_model.text.spelling import Spelling, index_spelling, respell

UNKNOWN_ID = 0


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
        self._punkt_index = index_punkt(punkt)
        self._spelling: Spelling | None = None
        normal = normalise(*utf8_arrays(pa.array(self.vocabulary, pa.string())))
        keys, spans, sentence_offsets, document_offsets = self._scan(normal)
        bounds = sentence_offsets[document_offsets]
        single = np.flatnonzero(np.diff(bounds) == 1)
        entries = np.sort(single[np.unique(keys[bounds[single]], return_index=True)[1]])
        words, ids = bounds[entries], entries + 1
        self._ids = key_table(keys[words], ids)
        if respelling:
            table = character_table()
            self._spelling = index_spelling(self._ids, normal.text, spans[words], ids, table)

    def __call__(self, texts: pa.StringArray) -> Segments:
        text, bounds = utf8_arrays(texts)
        normal = normalise(text, bounds)
        keys, spans, *offsets = self._scan(normal)
        ids = written_ids = find_all(self._ids, keys)
        if self._spelling:
            ids = respell(self._spelling, normal.text, spans, character_table(), keys, ids)
        normal.restore(spans)
        return Segments(Batch(ids, *offsets), text, bounds, keys, spans, written_ids)

    def _scan(self, normal: Normal) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Keys, spans in the normal text, sentence offsets and document offsets."""
        # Room for a token a byte. The pages that the scanner never writes to take no memory.
        text, bounds, room = normal.text, normal.bounds, len(normal.text)
        keys, spans = np.empty(room, np.int64), np.empty((room, 2), np.int32)
        sentence_offsets = np.empty(room + 1, np.int64)
        document_offsets = np.empty(len(bounds), np.int64)
        outputs = keys, spans, sentence_offsets, document_offsets
        words, sentences = scan(text, bounds, character_table(), self._punkt_index, *outputs)
        return keys[:words], spans[:words], sentence_offsets[: sentences + 1], document_offsets
