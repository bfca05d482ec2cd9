"""Scoring a model on labelled documents."""

from typing import Any

import numpy as np
import pyarrow as pa

from han_model.checkpoint import Checkpoint
from han_model.classifier import Classifier
from han_model.errors import Setting, UsageError
from han_model.evaluation.label_sets import read_labels
from han_model.evaluation.labels import parse_label
from han_model.evaluation.metrics import evaluate, evaluate_scores
from han_model.evaluation.targets import MAX_CLASSES, Examples, make_targets, value_of
from han_model.runtime.threads import on_every_core
from han_model.summary.labels import probabilities
from han_model.summary.scale import Scale

_Labels = list[str | None]


def score_model(classifier: Classifier, examples: Examples) -> dict[str, Any]:
    def infer(example: tuple[pa.StringArray, _Labels]) -> tuple[np.ndarray, np.ndarray, _Labels]:
        segments = classifier.segment(example[0])
        worded = zip(example[1], np.diff(segments.batch.document_offsets), strict=True)
        labels = [label if size else None for label, size in worded]
        answered = classifier.summarise.count_words(segments)[2]
        return classifier.infer(segments.batch).logits, answered, labels

    results = list(on_every_core(infer, examples()))
    labels = [label for *_, some in results for label in some]
    if not any(map(parse_label, set(labels))):
        raise UsageError("no document has a label: name its field with ", Setting("label_field"))
    logits, answered = (np.concatenate([result[part] for result in results]) for part in (0, 1))
    model = classifier.checkpoint
    scores = (_of_scores if model.scored else _of_labels)(model, logits, answered, labels)
    return {**scores, "left_out": len(labels) - scores["documents"]}


def _of_scores(
    model: Checkpoint, logits: np.ndarray, answered: np.ndarray, labels: _Labels
) -> dict[str, Any]:
    values = np.array([value_of(label) for label in read_labels(labels, task="score")[0]])
    if not (scored := answered & ~np.isnan(values)).any():
        raise UsageError("the model knows no word of any labelled document")
    scores = Scale(model.labels).score(probabilities(logits[scored], False))
    return evaluate_scores(scores, values[scored])


def _of_labels(
    model: Checkpoint, logits: np.ndarray, answered: np.ndarray, labels: _Labels
) -> dict[str, Any]:
    targets = make_targets(labels, model.labels, "multi_label" if model.multi_label else "classify")
    unknown = targets.classes[len(model.labels) :]
    if not targets.examples()[: len(model.labels)].any() or len(unknown) > MAX_CLASSES:
        raise UsageError(
            f"the input has labels such as {unknown[:3]}, but the model gives {model.labels[:3]}: "
            "is ",
            Setting("label_field"),
            " right?",
        )
    one_each = not targets.multi_label or targets.examples().sum() == targets.labelled.sum()
    if not one_each and not model.multi_label:
        raise UsageError("the input has several labels a document, but the model gives one")
    scored = np.flatnonzero(targets.labelled)
    kind = targets.classes, model.multi_label, model.calibration
    scores = evaluate(logits[scored], targets[scored], *kind, answered[scored])
    return {**scores, "unknown_labels": unknown}
