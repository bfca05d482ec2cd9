"""A training corpus, read twice and kept as word ids: four bytes a word, and no text."""

import zlib
from dataclasses import dataclass

import numpy as np

from han_model.errors import UsageError
from han_model.evaluation.targets import Examples, Targets
from han_model.text.batch import Batch, concatenate
from han_model.text.keys import find_all, key_table
from han_model.text.punkt import Punkt
from han_model.text.segmenter import UNKNOWN_ID, Segmenter

_PUNKT_SAMPLE_BYTES = 1_000_000  # NLTK's trainer takes about four seconds a megabyte
_COUNTED_WORDS = 4_000_000  # only the commonest are kept while counting, which bounds memory
_LONGEST_WORD_BYTES = 60  # longer tokens stay out of the vocabulary
_VALIDATION_SHARE, _MAX_VALIDATION = 0.1, 10_000  # capped, since every epoch scores them


@dataclass(frozen=True)
class Corpus:
    segmenter: Segmenter
    documents: Batch
    labels: list[str | None]
    fingerprints: np.ndarray  # equal for documents with the same words
    wordless: int  # documents left out for having no words

    @property
    def words(self) -> int:
        """The ids in use, the unknown word's among them."""
        return len(self.segmenter.vocabulary) + 1


def read_corpus(examples: Examples, max_words: int, punkt_language: str | None = None) -> Corpus:
    keys, sample = _survey(examples, max_words)
    punkt = Punkt.learn(sample, punkt_language)
    splitter, ids = Segmenter(punkt), key_table(keys)
    vocabulary = [""] * len(keys)
    spelt = np.arange(len(keys) + 1) == UNKNOWN_ID
    batches: list[Batch] = []
    labels: list[str | None] = []
    fingerprints: list[int] = []
    shared: dict[str | None, str | None] = {}  # one string a class, not one a document
    wordless = 0
    for texts, text_labels in examples():
        segments = splitter(texts)
        batch = segments.batch._replace(ids=find_all(ids, segments.keys))
        for position in np.flatnonzero(~spelt[batch.ids]):
            if not spelt[word := batch.ids[position]]:
                vocabulary[word - 1], spelt[word] = segments.word(int(position)), True
        bounds = batch.word_offsets()
        worded = np.flatnonzero(np.diff(bounds))
        wordless += len(texts) - len(worded)
        batches.append(batch.take(worded))
        for document in worded:
            labels.append(shared.setdefault(text_labels[document], text_labels[document]))
            words = segments.keys[bounds[document] : bounds[document + 1]]
            fingerprints.append(zlib.crc32(words.data) << 31 | zlib.adler32(words.data) >> 1)
    if not labels:
        raise UsageError("the input has no document with words in it")
    segmenter = Segmenter(punkt, vocabulary)
    return Corpus(segmenter, concatenate(batches), labels, np.array(fingerprints), wordless)


def _survey(examples: Examples, max_words: int) -> tuple[np.ndarray, list[str]]:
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
    return keys[counts > 1], sample


def _commonest(
    tallies: list[tuple[np.ndarray, np.ndarray]], limit: int
) -> tuple[np.ndarray, np.ndarray]:
    all_keys, all_counts = (np.concatenate(column) for column in zip(*tallies, strict=True))
    keys, which = np.unique(all_keys, return_inverse=True)
    counts = np.bincount(which, all_counts).astype(np.int64)
    order = np.argsort(-counts, kind="stable")[:limit]
    return keys[order], counts[order]


def split(targets: Targets, fingerprints: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation documents, whatever their order in the file.

    Each class gives its share, but keeps its first document. Copies of a text stay together, and
    soft labels are validated on only where hard ones are scarce.
    """
    hard = targets.labelled & ~targets.soft
    scarce = hard.sum() < min(200, targets.labelled.sum() / 2)
    candidates = np.flatnonzero(targets.labelled if scarce else hard)
    candidates = candidates[np.unique(fingerprints[candidates], return_index=True)[1]]
    shuffled = np.random.default_rng(seed).permutation(candidates)
    main_class = targets.main_class()
    by_class = shuffled[np.argsort(main_class[shuffled], kind="stable")]
    spare = by_class[1:][np.diff(main_class[by_class]) == 0]
    size = min(round(_VALIDATION_SHARE * len(candidates)), _MAX_VALIDATION, len(spare))
    if size < 2:
        raise UsageError(
            f"{len(candidates)} different labelled documents are too few: training needs 20 or "
            "more, and hundreds to be of use"
        )
    validation = np.sort(spare[np.linspace(0, len(spare) - 1, size).astype(int)])
    held_out = np.isin(fingerprints, fingerprints[validation])
    return np.flatnonzero(targets.labelled & ~held_out), validation
