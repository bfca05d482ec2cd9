"""What networks make of the documents that they were not trained on, pooled over the folds."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from han_model.checkpoint import Calibration
from han_model.evaluation.calibration import Validation, calibrate
from han_model.evaluation.metrics import share_interval, spearman_interval
from han_model.text.batch import concatenate
from han_model.training.data.folds import Fold
from han_model.training.loop import Loop, is_no_worse
from han_model.training.stages import Stages, Trial
from han_model.training.state import logits_of
from han_model.training.teachers.linear import Linear

# Loss beyond this comes from labels that no network can tell apart. It is the same at every width,
# so it is no reason to allow a narrow one more.
_OWN_LOSS = 0.25


class HeldOut(NamedTuple):
    folds: list[Fold]
    validation: Validation  # of every fold
    logits: np.ndarray
    baseline: np.ndarray | None  # the linear model's logits, where it had labels to learn from

    def loss(self) -> float:
        return self.validation.score(self.logits)[1]

    def calibration(self) -> Calibration:
        return calibrate(self.logits, self.validation.targets, self.validation.multi_label)

    def estimate(self) -> dict[str, Any]:
        validation, baseline = self.validation, self.baseline
        score = validation.score(self.logits)[0]
        interval = spearman_interval if validation.scale else share_interval
        of_labels = "micro_f1" if validation.multi_label else "accuracy"
        return {
            "metric": "spearman" if validation.scale else of_labels,
            "against": "soft labels" if any(fold.soft for fold in self.folds) else "labels",
            "folds": len(self.folds),
            "score": round(score, 5),
            "interval": [round(end, 5) for end in interval(score, len(self.logits))],
            "baseline": None if baseline is None else round(validation.score(baseline)[0], 5),
        }


def cross_validate(stages: Stages, loop: Loop, folds: list[Fold]) -> tuple[Trial, HeldOut]:
    """At the narrowest width that the next does not clearly beat: the last fold's trial, and the
    results of all the folds.
    """
    loop.report(0, "fitting the linear models")
    members = [stages.fit_linear(fold.training) if len(fold.training) else [] for fold in folds]
    results = (_at_width(hidden, stages, loop, folds, members) for hidden in stages.widths)
    trial, held_out = next(results)
    for wider_trial, wider in results:
        narrow_loss, wider_loss = held_out.loss(), wider.loss()
        shared = max(wider_loss - _OWN_LOSS, 0)
        if is_no_worse(narrow_loss - shared, wider_loss - shared, len(wider.logits)):
            break
        trial, held_out = wider_trial, wider
    return trial, held_out


def _at_width(
    hidden: int, stages: Stages, loop: Loop, folds: list[Fold], members: list[list[Linear]]
) -> tuple[Trial, HeldOut]:
    """Each fold has a teacher of its own."""
    logits, baselines = [], []
    for number, (fold, linear) in enumerate(zip(folds, members, strict=True), 1):
        name = f"width {hidden}, " if len(stages.widths) > 1 else ""
        name += f"fold {number} of {len(folds)}, " if len(folds) > 1 else ""
        fold_loop = replace(loop, validation=fold.validation, prefix=name, soft=fold.soft)
        trial = stages.trial(fold_loop, fold.training, linear, hidden)
        logits.append(logits_of(trial.network, fold.validation.documents))
        baselines += [member(fold.validation.documents) for member in linear[:1]]
        fold_loop.judge("held out", logits[-1])
    documents, targets, *_ = zip(*(fold.validation for fold in folds), strict=True)
    pooled = Validation(concatenate(documents), np.vstack(targets), *stages.targets.kind)
    baseline = np.vstack(baselines) if baselines else None
    return trial, HeldOut(folds, pooled, np.vstack(logits), baseline)
