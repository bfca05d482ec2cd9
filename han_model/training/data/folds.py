"""Which labelled documents are held out, to measure and calibrate a model."""

import math
from typing import NamedTuple

import numpy as np

from han_model.errors import Setting, UsageError
from han_model.evaluation.calibration import Validation
from han_model.evaluation.targets import Examples, Targets, make_targets
from han_model.text.batch import concatenate
from han_model.training.data.corpus import Corpus

_VALIDATION_SHARE, _MAX_VALIDATION = 0.1, 10_000  # capped, since every epoch scores them
# So many documents give an accuracy to within about four points. Where a tenth of the labels is
# fewer, more are held out, in turns of at most a fifth.
_ENOUGH_VALIDATION, _MOST_FOLDS = 400, 5
FEWEST_LABELLED = 20  # under this, a fold would be three documents
_FEWEST_HARD = 50  # to validate on beside soft labels; fewer could not choose an epoch


class Fold(NamedTuple):
    training: np.ndarray
    validation: Validation
    soft: bool  # whether some of the validation labels are a model's, so that a score is agreement
    copies: int = 0  # of validation documents, which are on neither side


def make_folds(corpus: Corpus, targets: Targets, seed: int, picked: np.ndarray) -> list[Fold]:
    """`picked` documents were chosen for being hard, and are held out only for lack of others."""
    given = targets, corpus.fingerprints, seed
    splits = split(*given, picked) or split(*given)
    return [
        Fold(
            training,
            Validation(corpus.documents.take(held_out), targets[held_out], *targets.kind),
            bool(targets.soft[held_out].any()),
            int(targets.labelled.sum() - len(training) - len(held_out)),
        )
        for training, held_out in splits
    ]


def given_fold(corpus: Corpus, targets: Targets, examples: Examples) -> Fold:
    """All of the corpus to train on, and other examples to validate on."""
    parts = [(corpus.segmenter(texts), labels) for texts, labels in examples()]
    labels = [label for _, some in parts for label in some]
    given = make_targets(labels, targets.classes, "score" if targets.scale else "classify")
    if others := given.classes[len(targets.classes) :]:
        raise UsageError(Setting("validation"), f" has labels that training lacks: {others[:3]}")
    if given.multi_label and not targets.multi_label:
        raise UsageError(Setting("validation"), " has several labels a document, and training one")
    if given.labelled.sum() < FEWEST_LABELLED:
        raise UsageError(Setting("validation"), f" needs {FEWEST_LABELLED} labelled documents")
    documents = concatenate([segments.batch for segments, _ in parts])
    usable = np.flatnonzero(given.labelled & (np.diff(documents.document_offsets) > 0))
    validation = Validation(documents.take(usable), given[usable], *targets.kind)
    return Fold(np.flatnonzero(targets.labelled), validation, bool(given.soft.any()))


def split(
    targets: Targets, fingerprints: np.ndarray, seed: int, barred: np.ndarray | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and validation documents: once, with few labels several times, with too few never.

    Each class gives its share, but keeps its first document. Copies of a text stay together, and
    soft labels are validated on only where hard ones are scarce.
    """
    hard = targets.labelled & ~targets.soft
    scarce = hard.sum() < min(_FEWEST_HARD, targets.labelled.sum() / 2)
    candidates = np.flatnonzero(targets.labelled if scarce else hard)
    candidates = candidates if barred is None else candidates[~barred[candidates]]
    candidates = candidates[np.unique(fingerprints[candidates], return_index=True)[1]]
    shuffled = np.random.default_rng(seed).permutation(candidates)
    main_class = targets.main_class()
    by_class = shuffled[np.argsort(main_class[shuffled], kind="stable")]
    spare = by_class[1:][np.diff(main_class[by_class]) == 0]
    if len(candidates) < FEWEST_LABELLED or len(spare) < _MOST_FOLDS:
        return []
    wanted = max(round(_VALIDATION_SHARE * len(candidates)), _ENOUGH_VALIDATION)
    size = min(wanted, _MAX_VALIDATION, len(spare))
    count = min(math.ceil(_MOST_FOLDS * size / targets.labelled.sum()), _MOST_FOLDS)
    chosen, folds = spare[np.linspace(0, len(spare) - 1, size).astype(int)], []
    for turn in range(count):
        validation = np.sort(chosen[turn::count])
        held_out = np.isin(fingerprints, fingerprints[validation])
        folds.append((np.flatnonzero(targets.labelled & ~held_out), validation))
    return folds
