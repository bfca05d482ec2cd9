"""Texts to sentences, words and word ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from han_model.text.batch import Batch
from han_model.text.characters import character_table, utf8_arrays
from han_model.text.keys import find_all, key_table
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

    def without_wordless(self) -> "Segments":
        worded = np.append(np.diff(self.batch.document_offsets) > 0, True)
        batch = self.batch._replace(document_offsets=self.batch.document_offsets[worded])
        return self._replace(batch=batch, bounds=self.bounds[worded])


class Segmenter:
    """Word i of the vocabulary has the id i + 1. Letter case makes no difference.

    With `respelling`, an unknown word gets the id of a known one that is spelt almost like it.
    """

    def __init__(
        self, punkt: Punkt, vocabulary: Sequence[str] = (), respelling: bool = False
    ) -> None:
        self.punkt, self.vocabulary = punkt, list(vocabulary)
        self._punkt_index = index_punkt(punkt)
        self._ids = key_table(np.empty(0, np.int64))
        self._spelling: Spelling | None = None
        words = self(pa.array(self.vocabulary, pa.string()))
        if not len(np.unique(words.keys)) == len(words.keys) == len(self.vocabulary):
            raise ValueError("the vocabulary's entries are not distinct single words")
        self._ids = key_table(words.keys)
        if respelling:
            self._spelling = index_spelling(self._ids, words.text, words.spans, character_table())

    def __call__(self, texts: pa.StringArray) -> Segments:
        text, bounds = utf8_arrays(texts)
        # Room for a token a byte. The pages that the scanner never writes to take no memory.
        room = int(bounds[-1] - bounds[0])
        keys, spans = np.empty(room, np.int64), np.empty((room, 2), np.int32)
        sentence_offsets = np.empty(room + 1, np.int64)
        document_offsets = np.empty(len(bounds), np.int64)
        outputs = keys, spans, sentence_offsets, document_offsets
        words, sentences = scan(text, bounds, character_table(), self._punkt_index, *outputs)
        keys, spans = keys[:words], spans[:words]
        ids = written_ids = find_all(self._ids, keys)
        if self._spelling:
            ids = respell(self._spelling, text, spans, character_table(), keys, ids)
        batch = Batch(ids, sentence_offsets[: sentences + 1], document_offsets)
        return Segments(batch, text, bounds, keys, spans, written_ids)
