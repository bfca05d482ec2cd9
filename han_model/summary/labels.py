"""From logits to probabilities and labels, for labelling, evaluation and training alike."""

import numpy as np

from han_model.checkpoint import Calibration


def probabilities(logits: np.ndarray, multi_label: bool) -> np.ndarray:
    if multi_label:
        return np.exp(-np.logaddexp(0, -logits))
    odds = np.exp(logits - logits.max(1, keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def choose_labels(scores: np.ndarray, multi_label: bool, calibration: Calibration) -> np.ndarray:
    """[documents, classes], true for the labels that these probabilities give."""
    chosen = scores >= (calibration.threshold if multi_label else np.inf)
    chosen[np.arange(len(scores)), scores.argmax(1)] |= calibration.at_least_one or not multi_label
    return chosen
