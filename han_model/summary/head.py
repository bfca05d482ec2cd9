"""The network's last layer, calibrated: from evidence to labels, and to what speaks for them.

Evidence is a document's vector, or a sentence's or a word's, in the shorter of two forms: with few
classes it is a term for each logit, and with many it is the vector itself. So nothing that is kept
for each sentence or word grows with the classes.
"""

from typing import NamedTuple

import numpy as np
import torch

from han_model.checkpoint import Checkpoint
from han_model.runtime.threads import use_one_core
from han_model.summary import selection
from han_model.summary.labels import choose_labels, probabilities
from han_model.summary.scale import Scale

_TOP_SCORES = 5  # the classes in `scores`, so that a row stays small however many there are


class Verdicts(NamedTuple):
    """A claim is a label that gets reasons: a document's best, then its other chosen ones."""

    best: np.ndarray  # [documents, up to _TOP_SCORES]: classes, best first
    best_scores: np.ndarray  # their probabilities
    score: np.ndarray  # [documents]: a score model's, or else 0
    claim_counts: np.ndarray  # [documents]
    claims: np.ndarray  # [claims]: classes
    claim_scores: np.ndarray  # [claims]: probabilities, or -1 for a best label that is not chosen


class Head:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._multi_label, self._calibration = checkpoint.multi_label, checkpoint.calibration
        self._scale = Scale(checkpoint.labels) if checkpoint.scored else None
        weight, bias = (
            np.asarray(checkpoint.weights[f"head.{name}"]) / self._calibration.temperature
            for name in ("weight", "bias")
        )
        self.classes, features = weight.shape
        few = self.classes <= features
        self.to_evidence = weight.T if few else np.eye(features, dtype=np.float32)
        axes = np.eye(self.classes, dtype=np.float32) if few else weight  # [classes, evidence]
        self.width = axes.shape[1]
        self.readout = np.vstack([axes.T, bias])
        self._axes = self._scale.slope(axes.T)[None] if self._scale else axes

    def decide(self, evidence: np.ndarray) -> Verdicts:
        logits = read_out(evidence, self.readout)
        scores = probabilities(logits, self._multi_label)
        # By logits, since probabilities can round to 1.
        rows, count = np.arange(len(logits) + 1) * self.classes, min(_TOP_SCORES, self.classes)
        places = selection.top_of_ranges(logits.ravel(), rows, count)[0].reshape(-1, count)
        best, best_scores = places - rows[:-1, None], scores.ravel()[places]
        score = np.zeros(len(best), np.float32)
        if self._scale:
            score[:] = self._scale.score(scores)
        if not self._multi_label:
            once = np.ones(len(best), np.int64)
            return Verdicts(best, best_scores, score, once, best[:, 0].copy(), best_scores[:, 0])
        chosen = choose_labels(scores, True, self._calibration)
        claimed = chosen.copy()
        claimed[np.arange(len(best)), best[:, 0]] = True
        documents, classes = claimed.nonzero()
        classes = classes[np.lexsort((-logits[documents, classes], documents))]
        claim_scores = np.where(chosen[documents, classes], scores[documents, classes], -1)
        return Verdicts(best, best_scores, score, claimed.sum(1), classes, claim_scores)

    def leads(
        self,
        evidence: np.ndarray,
        rows: np.ndarray,
        offsets: np.ndarray,
        claims: np.ndarray,
        rivals: np.ndarray,
    ) -> np.ndarray:
        """What these rows of evidence say for claims, in log-odds. `offsets` gives each claim's.

        That is over the mean of the `rivals`, [claims, any]; or for the label alone if there can be
        several; or for a higher score.
        """
        if self._scale:
            claims = np.zeros_like(claims)
        if self._scale or self._multi_label:
            rivals = np.empty((len(claims), 0), np.int64)
        return selection.project(evidence, rows, offsets, self._axes, claims, rivals.copy())


def read_out(evidence: np.ndarray, readout: np.ndarray) -> np.ndarray:
    """Logits. The last row of `readout` is the bias."""
    if readout.shape[1] == evidence.shape[1]:
        return evidence + readout[-1]
    with use_one_core():  # NumPy's product would start a thread for every core
        weights = torch.from_numpy(readout)
        return torch.addmm(weights[-1], torch.from_numpy(evidence), weights[:-1]).numpy()
