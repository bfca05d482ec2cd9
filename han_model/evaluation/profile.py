"""What a model's output is like on its validation data, for later runs to be compared with."""

from typing import Any

import numpy as np
import pyarrow as pa

from han_model.checkpoint import Checkpoint
from han_model.evaluation.moments import describe, moments
from han_model.summary.labels import choose_labels, probabilities
from han_model.text.batch import Batch
from han_model.text.punkt import Punkt
from han_model.text.scanner import IS_WORD
from han_model.text.segmenter import UNKNOWN_ID, Segmenter

# The validation documents helped to choose the vocabulary, and fresh text did not. A word in its
# rarest part that only one of them uses most likely owes its place to that document.
_RAREST = 1 / 3


def validation_profile(
    model: Checkpoint, batch: Batch, logits: np.ndarray, rare: np.ndarray | None = None
) -> dict[str, Any]:
    """The measures that a run's record has too. `logits` are not calibrated.

    `rare` marks the words that may owe their place to one document, where that is known.
    """
    if rare is None:
        rare = np.arange(model.shape.words) > (1 - _RAREST) * model.shape.words
    scores = probabilities(logits / model.calibration.temperature, model.multi_label)
    shares = choose_labels(scores, model.multi_label, model.calibration).mean(0)
    return {
        "documents": len(logits),
        "label_shares": dict(zip(model.labels, shares.round(6).tolist(), strict=True)),
        "confidence": describe(moments(scores.max(1))),
        "unknown_share": describe(moments(_fresh_unknown_shares(batch, model.vocabulary, rare))),
    }


def _fresh_unknown_shares(batch: Batch, vocabulary: list[str], rare: np.ndarray) -> np.ndarray:
    """Each document's unknown share, as if the vocabulary had been chosen without it."""
    entries = Segmenter(Punkt())(pa.array(vocabulary, pa.string()))
    keys = entries.keys[entries.batch.word_offsets()[:-1]]  # an odd entry may read back as two
    is_word = np.append(True, keys & IS_WORD == IS_WORD)  # unknown punctuation is rare
    size = len(is_word)
    owner = np.repeat(np.arange(batch.documents), np.diff(batch.word_offsets()))
    users = np.bincount(np.unique(owner * size + batch.ids) % size, minlength=size)
    unknown = is_word & (users == 1) & rare
    unknown[UNKNOWN_ID] = True
    words = np.bincount(owner, is_word[batch.ids], batch.documents)
    return np.bincount(owner, unknown[batch.ids], batch.documents) / np.maximum(words, 1)
