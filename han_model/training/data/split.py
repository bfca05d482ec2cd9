"""Holding documents out for validation."""

import numpy as np

from han_model.errors import UsageError
from han_model.evaluation.targets import Targets

_VALIDATION_SHARE, _MAX_VALIDATION = 0.1, 10_000  # they are scored after every epoch


def split(targets: Targets, fingerprints: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation documents, whatever their order in the file.

    Each class gives its share, but keeps its first document. Copies of a text stay together, and
    soft labels are validated on only where hard ones are scarce.
    """
    hard = targets.labelled & ~targets.soft
    scarce = hard.sum() < min(200, targets.labelled.sum() / 2)
    candidates = np.flatnonzero(targets.labelled if scarce else hard)
    candidates = candidates[np.unique(fingerprints[candidates], return_index=True)[1]]
    shuffled = np.random.default_rng(seed).permutation(candidates)
    main_class = targets.main_class()
    by_class = shuffled[np.argsort(main_class[shuffled], kind="stable")]
    spare = by_class[1:][np.diff(main_class[by_class]) == 0]
    size = min(round(_VALIDATION_SHARE * len(candidates)), _MAX_VALIDATION, len(spare))
    if size < 2:
        raise UsageError(
            f"{len(candidates)} different labelled documents are too few: training needs 20 or "
            "more, and hundreds to be of use"
        )
    validation = np.sort(spare[np.linspace(0, len(spare) - 1, size).astype(int)])
    held_out = np.isin(fingerprints, fingerprints[validation])
    return np.flatnonzero(targets.labelled & ~held_out), validation
