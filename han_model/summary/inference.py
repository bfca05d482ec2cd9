"""What is kept of the network's output for a batch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from han_model.summary.head import read_out
from han_model.text.batch import Batch, offsets_of, ranges


class Inference(NamedTuple):
    """No array has a place for each class of each document, or a vector for each sentence."""

    evidence: np.ndarray  # [documents, Head.width]
    # The fields of `Verdicts`.
    best: np.ndarray
    best_scores: np.ndarray
    score: np.ndarray
    claim_counts: np.ndarray
    claims: np.ndarray
    claim_scores: np.ndarray
    # These four are empty without reasons. The last two have, for each claim in turn, a place for
    # each sentence of its document.
    word_attention: np.ndarray  # [words]
    sentence_attention: np.ndarray  # [sentences]
    contributions: np.ndarray  # with the bias, a claim's add up to its log-odds
    isolated: np.ndarray  # what each sentence would contribute without its neighbours
    readout: np.ndarray  # the model's, from `Head`

    @property
    def logits(self) -> np.ndarray:
        """[documents, classes], calibrated. They are computed on each use."""
        return read_out(self.evidence, self.readout)

    def split(self, batches: list[Batch]) -> list["Inference"]:
        """Each batch's part of the output for them all."""
        sizes = [(one.documents, len(one.ids), len(one.sentence_offsets) - 1) for one in batches]
        documents, words, sentences = np.cumsum(sizes, axis=0)[:-1].T
        lengths = np.concatenate([np.diff(one.document_offsets) for one in batches])
        claims, claimed = (offsets_of(self.claim_counts * each)[documents] for each in (1, lengths))
        cuts = *[documents] * 5, claims, claims, words, sentences, claimed, claimed
        fields = map(np.split, self[:-1], cuts)
        return [Inference._make([*parts, self.readout]) for parts in zip(*fields, strict=True)]

    def followed_by(self, other: "Inference") -> "Inference":
        return joined([self, other], self.readout)


def claimed_sentences(
    document_offsets: np.ndarray, claim_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each claim in turn, its document's sentences; and each claim's offset into them."""
    if claim_counts.sum() == len(claim_counts):
        return np.arange(document_offsets[-1]), document_offsets
    return ranges(document_offsets, np.arange(len(claim_counts)).repeat(claim_counts))


def joined(parts: Iterable[Inference], readout: np.ndarray) -> Inference:
    return Inference._make([*end_to_end(part[:-1] for part in parts), readout])


def end_to_end(parts: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each field of one or more parts, concatenated.

    A part is let go before the next is made. Small arrays left among the network's large ones
    would keep malloc from reusing those, and memory would grow by megabytes a part.
    """
    buffers: dict[int, bytearray] = defaultdict(bytearray)
    for part in parts:
        kinds = [(field.dtype, field.shape[1:]) for field in part]
        for number in range(len(part)):
            buffers[number] += part[number].tobytes()
        del part
    return [
        np.frombuffer(buffer, dtype).reshape(-1, *shape)
        for buffer, (dtype, shape) in zip(buffers.values(), kinds, strict=True)
    ]
