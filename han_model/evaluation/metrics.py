"""How good a model's probabilities are."""

from typing import Any

import numpy as np
from scipy import special

from han_model.checkpoint import Calibration
from han_model.summary.labels import choose_labels, probabilities

_BINS = 15  # of confidence, for the calibration error
_CONFIDENCES = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # the rows of the coverage table
_CONFUSIONS = 10  # the commonest are listed


def log_loss(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> float:
    if multi_label:
        return float((np.logaddexp(0, logits) - targets * logits).sum(1).mean())
    return float(-(special.log_softmax(logits, 1) * targets).sum(1).mean())


def truth_of(targets: np.ndarray, multi_label: bool) -> np.ndarray:
    return choose_labels(targets, multi_label, Calibration())


def micro_f1(chosen: np.ndarray, truth: np.ndarray) -> float:
    """With one label a document, this is accuracy."""
    return float(2 * (chosen & truth).sum() / max(chosen.sum() + truth.sum(), 1))


def evaluate(
    logits: np.ndarray,
    targets: np.ndarray,
    classes: list[str],
    multi_label: bool,
    calibration: Calibration,
) -> dict[str, Any]:
    """Scores for calibrated logits. Classes past the logits' columns are unknown to the model."""
    scores = probabilities(logits, multi_label)
    unknown = ((0, 0), (0, len(classes) - logits.shape[1]))
    chosen = np.pad(choose_labels(scores, multi_label, calibration), unknown)
    truth = truth_of(targets, multi_label)
    hits, given, support = (chosen & truth).sum(0), chosen.sum(0), truth.sum(0)
    f1 = 2 * hits / np.maximum(given + support, 1)
    confidence, best = scores.max(1), logits.argmax(1)
    right = truth[np.arange(len(best)), best]
    return {
        "documents": len(logits),
        "accuracy": float((chosen == truth).all(1).mean()),
        "micro_f1": micro_f1(chosen, truth),
        "macro_f1": float(f1[given + support > 0].mean()) if (given + support).any() else 0.0,
        "calibration_error": _calibration_error(confidence, right),
        "classes": [
            {
                "label": name,
                "documents": int(support[index]),
                "precision": float(hits[index] / max(given[index], 1)),
                "recall": float(hits[index] / max(support[index], 1)),
                "f1": float(f1[index]),
            }
            for index, name in enumerate(classes)
        ],
        "confusions": _confusions(truth & ~chosen, chosen & ~truth, classes),
        "coverage": [
            {
                "min_confidence": least,
                "coverage": float(kept.mean()),
                "accuracy": float(right[kept].mean()),
            }
            for least in _CONFIDENCES
            if (kept := confidence >= least).any()
        ],
    }


def _calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between the best label's confidence and its accuracy, over equal bins."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def _confusions(missed: np.ndarray, wrong: np.ndarray, classes: list[str]) -> list[dict[str, Any]]:
    counts = missed.T.astype(np.float32) @ wrong
    commonest = np.argsort(-counts, axis=None, kind="stable")[:_CONFUSIONS]
    return [
        {"true": classes[true], "given": classes[given], "documents": int(counts[true, given])}
        for true, given in zip(*np.unravel_index(commonest, counts.shape), strict=True)
        if counts[true, given]
    ]
