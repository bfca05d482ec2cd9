"""Fitting confidence to validation data."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize

from han_model.checkpoint import Calibration
from han_model.evaluation.metrics import log_loss, micro_f1, spearman, truth_of
from han_model.summary.labels import choose_labels, probabilities
from han_model.summary.scale import Scale
from han_model.text.batch import Batch

_THRESHOLDS = np.arange(0.2, 0.51, 0.05)  # within which a multi-label model's lies


def soften(targets: np.ndarray, multi_label: bool) -> np.ndarray:
    """Count one more error than was seen, so that a few right answers cannot imply certainty."""
    doubt = 1 / (len(targets) + 2)
    spread = 1 / targets.shape[1]
    return targets * (1 - doubt) + doubt * spread * (1 - targets if multi_label else 1)


def calibrate(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> Calibration:
    softened = soften(targets, multi_label)
    fit = optimize.minimize_scalar(
        lambda power: log_loss(logits / 2**power, softened, multi_label), bounds=(-4, 4)
    )
    temperature = round(float(2**fit.x), 4)
    if not multi_label:
        return Calibration(temperature)
    scores, truth = probabilities(logits / temperature, True), truth_of(targets, True)
    choices = [Calibration(temperature, one, bool(truth.any(1).all())) for one in _THRESHOLDS]
    best = max(micro_f1(choose_labels(scores, True, choice), truth) for choice in choices)
    # With calibrated scores, a label raises the expected F1 if its chance is over half of that F1.
    # The threshold that happened to do best on so few documents is far noisier.
    return replace(choices[0], threshold=round(float(max(best / 2, _THRESHOLDS[0])), 2))


class Validation(NamedTuple):
    """Held-out documents and their targets."""

    documents: Batch
    targets: np.ndarray
    multi_label: bool
    scale: Scale | None = None

    def score(self, logits: np.ndarray) -> tuple[float, float]:
        """The micro F1, or on a scale Spearman's correlation, and the log loss, once calibrated."""
        _, targets, multi_label, scale = self
        calibration = calibrate(logits, targets, multi_label)
        logits = logits / calibration.temperature
        scores, loss = probabilities(logits, multi_label), log_loss(logits, targets, multi_label)
        if scale:
            return spearman(scale.score(scores), scale.score(targets)), loss
        chosen = choose_labels(scores, multi_label, calibration)
        return micro_f1(chosen, truth_of(targets, multi_label)), loss
