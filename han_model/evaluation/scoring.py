"""Scoring a model on labelled documents."""

from typing import Any

import numpy as np
import pyarrow as pa

from han_model.classifier import Classifier
from han_model.errors import Setting, UsageError
from han_model.evaluation.metrics import evaluate
from han_model.evaluation.targets import MAX_CLASSES, Examples, make_targets
from han_model.runtime.threads import on_every_core


def score_model(classifier: Classifier, examples: Examples) -> dict[str, Any]:
    def infer(example: tuple[pa.StringArray, list[str | None]]) -> tuple[np.ndarray, list[Any]]:
        batch = classifier.segment(example[0]).batch
        worded = zip(example[1], np.diff(batch.document_offsets), strict=True)
        return classifier.infer(batch).logits, [label if size else None for label, size in worded]

    results = list(on_every_core(infer, examples()))
    model = classifier.checkpoint
    targets = make_targets([label for _, labels in results for label in labels], model.labels)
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
    logits = np.vstack([logits for logits, _ in results])[scored]
    return {
        **evaluate(logits, targets[scored], targets.classes, model.multi_label, model.calibration),
        "left_out": len(targets.labelled) - len(scored),
        "unknown_labels": unknown,
    }
