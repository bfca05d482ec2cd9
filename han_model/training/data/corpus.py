"""A training corpus, read twice and kept as word ids: four bytes a word, and no text."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from han_model.errors import UsageError
from han_model.evaluation.targets import Examples
from han_model.text.batch import Batch, concatenate
from han_model.text.keys import find_all, key_table
from han_model.text.punkt import Punkt
from han_model.text.segmenter import UNKNOWN_ID, Segmenter

_PUNKT_SAMPLE_BYTES = 1_000_000  # NLTK's trainer takes about four seconds a megabyte
_COUNTED_WORDS = 4_000_000  # only the commonest are kept while counting, which bounds memory
_MOST_LENT = 0.25  # the share of a full vocabulary that the corpus's rarest words give up
_LONGEST_WORD_BYTES = 60  # longer tokens stay out of the vocabulary


@dataclass(frozen=True)
class Corpus:
    segmenter: Segmenter
    documents: Batch
    labels: list[str | None]
    fingerprints: np.ndarray  # equal for documents with the same words
    worded: np.ndarray  # bool [examples]: those without words are left out
    uses: np.ndarray  # [words], in the documents
    lent: np.ndarray  # bool [words]: known whether or not the documents use them

    @property
    def words(self) -> int:
        """The ids in use, the unknown word's among them."""
        return len(self.segmenter.vocabulary) + 1

    def texts(self, examples: Examples, documents: np.ndarray) -> list[str]:
        """The text of some documents, given in rising order, by reading the examples again."""
        rows, texts, first = np.flatnonzero(self.worded)[documents], [], 0
        for some, _ in examples():
            low, high = rows.searchsorted([first, first + len(some)])
            texts += some.take(rows[low:high] - first).to_pylist()
            first += len(some)
        return texts


def read_corpus(
    examples: Examples,
    max_words: int,
    punkt_language: str | None = None,
    lent_words: Sequence[str] = (),
) -> Corpus:
    """The vocabulary is the corpus's commonest words, then as many `lent_words` as fit.

    A word that is used once cannot be learnt, so it is kept only if there is a lender to ask.
    """
    room = max_words - min(len(lent_words), int(_MOST_LENT * max_words))
    keys, sample = _survey(examples, room, fewest_uses=1 if lent_words else 2)
    punkt = Punkt.learn(sample, punkt_language)
    splitter = Segmenter(punkt)
    offered, own = splitter(pa.array(lent_words, pa.string())), len(keys)
    firsts = np.sort(np.unique(offered.keys, return_index=True)[1])
    new = firsts[~np.isin(offered.keys[firsts], keys)][: max_words - own]
    keys = np.append(keys, offered.keys[new])
    ids, vocabulary = key_table(keys), [""] * own + [offered.normal_word(int(word)) for word in new]
    spelt = np.arange(len(keys) + 1) == UNKNOWN_ID
    uses = np.zeros(len(keys) + 1, np.int64)
    batches: list[Batch] = []
    labels: list[str | None] = []
    fingerprints: list[int] = []
    shared: dict[str | None, str | None] = {}  # one string a class, not one a document
    worded: list[np.ndarray] = []
    for texts, text_labels in examples():
        segments = splitter(texts)
        batch = segments.batch._replace(ids=find_all(ids, segments.keys))
        for position in np.flatnonzero(~spelt[batch.ids]):
            if not spelt[word := batch.ids[position]]:
                vocabulary[word - 1], spelt[word] = segments.normal_word(int(position)), True
        bounds = batch.word_offsets()
        worded.append(np.diff(bounds) > 0)
        batches.append(batch.take(np.flatnonzero(worded[-1])))
        uses += np.bincount(batch.ids, minlength=len(uses))
        for document in np.flatnonzero(worded[-1]):
            labels.append(shared.setdefault(text_labels[document], text_labels[document]))
            words = segments.keys[bounds[document] : bounds[document + 1]]
            fingerprints.append(zlib.crc32(words.data) << 31 | zlib.adler32(words.data) >> 1)
    if not labels:
        raise UsageError("the input has no document with words in it")
    documents = concatenate(batches), labels, np.array(fingerprints), np.concatenate(worded)
    lent = np.append(False, np.isin(keys, offered.keys))
    return Corpus(Segmenter(punkt, vocabulary), *documents, uses, lent)


def _survey(examples: Examples, max_words: int, fewest_uses: int) -> tuple[np.ndarray, list[str]]:
    """The vocabulary's keys, commonest first, and an even sample of the text."""
    splitter = Segmenter(Punkt())
    tallies = [(np.empty(0, np.int64), np.empty(0, np.int64))]
    sample, seen, stride = [], 0, 1
    for texts, _ in examples():
        segments = splitter(texts)
        short = np.diff(segments.spans)[:, 0] <= _LONGEST_WORD_BYTES
        tallies.append(np.unique(segments.keys[short], return_counts=True))
        if sum(len(keys) for keys, _ in tallies) > 2 * _COUNTED_WORDS:
            tallies = [_commonest(tallies, _COUNTED_WORDS)]
        sample += [texts[i].as_py()[:20_000] for i in range(-seen % stride, len(texts), stride)]
        seen += len(texts)
        while sum(map(len, sample)) > 1.5 * _PUNKT_SAMPLE_BYTES:
            sample, stride = sample[::2], 2 * stride
    keys, counts = _commonest(tallies, max_words)
    return keys[counts >= fewest_uses], sample


def _commonest(
    tallies: list[tuple[np.ndarray, np.ndarray]], limit: int
) -> tuple[np.ndarray, np.ndarray]:
    all_keys, all_counts = (np.concatenate(column) for column in zip(*tallies, strict=True))
    keys, which = np.unique(all_keys, return_inverse=True)
    counts = np.bincount(which, all_counts).astype(np.int64)
    order = np.argsort(-counts, kind="stable")[:limit]
    return keys[order], counts[order]
