"""Scoring a model on labelled documents."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from han_model.checkpoint import Checkpoint
from han_model.classifier import Classifier
from han_model.errors import Setting, UsageError
from han_model.evaluation.label_sets import read_labels
from han_model.evaluation.labels import parse_label
from han_model.evaluation.metrics import evaluate, evaluate_scores, truth_of
from han_model.evaluation.targets import MAX_CLASSES, Examples, make_targets, value_of
from han_model.runtime.threads import on_every_core
from han_model.summary.labels import choose_labels, probabilities
from han_model.summary.scale import Scale

_Labels = list[str | None]


class Disagreement(NamedTuple):
    document: int  # its place among the examples
    labels: list[str]  # as the input has them


class Judgement(NamedTuple):
    scores: dict[str, Any]
    # For each example: 1 if wrong and 0 if right, or a score's absolute error. NaN if left out.
    errors: np.ndarray
    disagreements: list[Disagreement]  # the most confident first, or for a score the widest


def score_model(classifier: Classifier, examples: Examples) -> dict[str, Any]:
    return judge(classifier, examples).scores


def judge(classifier: Classifier, examples: Examples) -> Judgement:
    def infer(example: tuple[pa.StringArray, _Labels]) -> tuple[np.ndarray, np.ndarray, _Labels]:
        segments = classifier.segment(example[0])
        worded = zip(example[1], np.diff(segments.batch.document_offsets), strict=True)
        labels = [label if size else None for label, size in worded]
        answered = classifier.summarise.count_words(segments)[2]
        return classifier.infer(segments.batch, with_reasons=False).logits, answered, labels

    results = list(on_every_core(infer, examples()))
    labels = [label for *_, some in results for label in some]
    if not any(map(parse_label, set(labels))):
        raise UsageError("no document has a label: name its field with ", Setting("label_field"))
    logits, answered = (np.concatenate([result[part] for result in results]) for part in (0, 1))
    model = classifier.checkpoint
    found = (_of_scores if model.scored else _of_labels)(model, logits, answered, labels)
    found.scores["left_out"] = len(labels) - found.scores["documents"]
    return found


def _of_scores(
    model: Checkpoint, logits: np.ndarray, answered: np.ndarray, labels: _Labels
) -> Judgement:
    values = np.array([value_of(label) for label in read_labels(labels, task="score")[0]])
    if not (scored := answered & ~np.isnan(values)).any():
        raise UsageError("the model knows no word of any labelled document")
    scores = (scale := Scale(model.labels)).score(probabilities(logits, False))
    errors = np.where(scored, abs(scores - values), np.nan)
    wrong = np.flatnonzero(errors > np.diff(scale.levels).mean() / 2)
    disagreements = [
        Disagreement(int(row), [f"{values[row]:.12g}"])
        for row in wrong[np.argsort(-errors[wrong], kind="stable")]
    ]
    return Judgement(evaluate_scores(scores[scored], values[scored]), errors, disagreements)


def _of_labels(
    model: Checkpoint, logits: np.ndarray, answered: np.ndarray, labels: _Labels
) -> Judgement:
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
    logits, wanted, answered = logits[scored], targets[scored], answered[scored]
    scores = evaluate(
        logits, wanted, targets.classes, model.multi_label, model.calibration, answered
    )

    shares = probabilities(logits, model.multi_label) * answered[:, None]
    chosen = choose_labels(shares, model.multi_label, model.calibration) & answered[:, None]
    shares, chosen = (np.pad(one, ((0, 0), (0, len(unknown)))) for one in (shares, chosen))
    truth = truth_of(wanted, model.multi_label)
    errors = np.full(len(labels), np.nan)
    errors[scored] = (chosen != truth).any(1)
    # With several labels, it may be one that is left out that the model is surest about.
    sureness = (abs(shares - truth) if model.multi_label else shares).max(1) * answered
    wrong = np.flatnonzero(errors[scored])
    disagreements = [
        Disagreement(int(scored[row]), [targets.classes[n] for n in np.flatnonzero(truth[row])])
        for row in wrong[np.argsort(-sureness[wrong], kind="stable")]
    ]
    return Judgement({**scores, "unknown_labels": unknown}, errors, disagreements)
