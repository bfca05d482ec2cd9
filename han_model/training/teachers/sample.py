"""The documents that a transformer reads, where it cannot read them all."""

import numpy as np

from han_model.training.data.corpus import Corpus

# In words, for the labelled documents and again for the others. A million take a small encoder a
# minute or two on two cores.
BUDGET = {"cpu": 1_100_000, "cuda": 20_000_000}
# Comparing every document with every other takes the square of their number.
_MOST_DOCUMENTS = {"cpu": 20_000, "cuda": 100_000}
_MIXER = 0x5851F42D4C957F2D  # a large odd number, since a checksum's order is not quite random


def within_budget(corpus: Corpus, documents: np.ndarray, longest: int, device: str) -> np.ndarray:
    """An even sample, in rising order. A document costs its words, up to `longest`.

    The choice follows the text and not its place, so after a change to the corpus most of the
    sample is still in the cache.
    """
    ranks = corpus.fingerprints[documents] * _MIXER
    shuffled = documents[np.argsort(ranks, kind="stable")][: _MOST_DOCUMENTS[device]]
    costs = np.minimum(np.diff(corpus.documents.word_offsets())[shuffled], longest)
    return np.sort(shuffled[costs.cumsum() <= BUDGET[device]])
