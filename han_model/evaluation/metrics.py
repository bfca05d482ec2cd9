"""How good a model's probabilities are."""

from typing import Any

import numpy as np
from scipy import special, stats

from han_model.checkpoint import Calibration
from han_model.summary.labels import choose_labels, probabilities

_BINS = 15  # of confidence, for the calibration error
_CONFIDENCES = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # the rows of the coverage table
_TARGETS = (0.9, 0.95, 0.99)  # the accuracies that a threshold is found for
_THRESHOLDS = np.append(np.arange(1000) / 1000, 0.9999)  # short to type, and exactly as tried
_FEWEST_KEPT = 10  # a handful of right answers is no evidence for a threshold
_CONFUSIONS = 10  # the commonest are listed
_LEVEL = 0.95  # of an interval


def log_loss(logits: np.ndarray, targets: np.ndarray, multi_label: bool) -> float:
    if multi_label:
        return float((np.logaddexp(0, logits) - targets * logits).sum(1).mean())
    return float(-(special.log_softmax(logits, 1) * targets).sum(1).mean())


def truth_of(targets: np.ndarray, multi_label: bool) -> np.ndarray:
    return choose_labels(targets, multi_label, Calibration())


def micro_f1(chosen: np.ndarray, truth: np.ndarray) -> float:
    """With one label a document, this is accuracy."""
    return float(2 * (chosen & truth).sum() / max(chosen.sum() + truth.sum(), 1))


def spearman(scores: np.ndarray, values: np.ndarray) -> float:
    """The correlation of their ranks; 0 where either never varies."""
    varied = np.ptp(scores) > 0 and np.ptp(values) > 0
    return float(stats.spearmanr(scores, values).statistic) if varied else 0.0


def share_interval(share: float, documents: int) -> tuple[float, float]:
    """Wilson's, which stays wide where every one of a few answers was right."""
    found = stats.binomtest(round(share * documents), documents).proportion_ci(_LEVEL, "wilson")
    return float(found.low), float(found.high)


def spearman_interval(correlation: float, documents: int) -> tuple[float, float]:
    """By Fisher's transform, with Bonett and Wright's variance."""
    centre = np.arctanh(np.clip(correlation, -0.999, 0.999))
    deviation = ((1 + correlation**2 / 2) / max(documents - 3, 1e-3)) ** 0.5
    low, high = np.tanh(stats.norm.interval(_LEVEL, centre, deviation))
    return float(min(low, correlation)), float(max(high, correlation))


def evaluate_scores(scores: np.ndarray, values: np.ndarray) -> dict[str, Any]:
    """For a score model. The baseline is the error of always giving the median."""
    return {
        "documents": len(scores),
        "mean_absolute_error": float(np.abs(scores - values).mean()),
        "baseline_error": float(np.abs(np.median(values) - values).mean()),
        "spearman": spearman(scores, values),
    }


def evaluate(
    logits: np.ndarray,
    targets: np.ndarray,
    classes: list[str],
    multi_label: bool,
    calibration: Calibration,
    answered: np.ndarray | None = None,
) -> dict[str, Any]:
    """Scores for calibrated logits. Classes past the logits' columns are unknown to the model.

    A document that is not `answered` has no label and no confidence.
    """
    answered = np.ones(len(logits), bool) if answered is None else answered
    scores = probabilities(logits, multi_label)
    unknown = ((0, 0), (0, len(classes) - logits.shape[1]))
    chosen = np.pad(choose_labels(scores, multi_label, calibration), unknown) & answered[:, None]
    truth = truth_of(targets, multi_label)
    hits, given, support = (chosen & truth).sum(0), chosen.sum(0), truth.sum(0)
    f1 = 2 * hits / np.maximum(given + support, 1)
    confidence, best = scores.max(1) * answered, logits.argmax(1)
    right = truth[np.arange(len(best)), best] & answered
    return {
        "documents": len(logits),
        "accuracy": float((chosen == truth).all(1).mean()),
        "micro_f1": micro_f1(chosen, truth),
        "macro_f1": float(f1[given + support > 0].mean()) if (given + support).any() else 0.0,
        "calibration_error": calibration_error(confidence, right),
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
        "thresholds": thresholds(confidence, right),
    }


def thresholds(confidence: np.ndarray, right: np.ndarray) -> list[dict[str, Any]]:
    """For each target, the lowest threshold whose documents reach that accuracy, or None."""
    order = np.argsort(confidence)
    refused = confidence[order].searchsorted(_THRESHOLDS.astype(confidence.dtype))
    kept = len(order) - refused
    hits = right.sum() - np.append(0, right[order].cumsum())[refused]
    accuracy, rows = hits / np.maximum(kept, 1), []
    for target in _TARGETS:
        row = {"target": target, "min_confidence": None, "coverage": 0.0, "accuracy": None}
        for at in np.flatnonzero((accuracy >= target) & (kept >= _FEWEST_KEPT))[:1]:
            row["min_confidence"], row["accuracy"] = float(_THRESHOLDS[at]), float(accuracy[at])
            row["coverage"] = float(kept[at] / len(order))
        rows.append(row)
    return rows


def compare(first: np.ndarray, other: np.ndarray, scored: bool) -> dict[str, Any]:
    """Two models' errors on the same documents: by McNemar's exact test, or a paired t-test."""
    gains = (first - other)[~np.isnan(first - other)]
    won, lost = int((gains > 0).sum()), int((gains < 0).sum())
    if scored:
        p_value = stats.ttest_1samp(gains, 0).pvalue if won + lost > 1 else 1.0
    else:
        p_value = stats.binomtest(won, won + lost).pvalue if won + lost else 1.0
    return {
        "documents": len(gains),
        "gain": float(gains.sum() / max(len(gains), 1)),
        **({} if scored else {"only_this_right": won, "only_this_wrong": lost}),
        "p_value": float(p_value),
        "beyond_chance": bool(p_value < 1 - _LEVEL),
    }


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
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
