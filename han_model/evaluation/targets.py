"""From the label field to the targets that a model is trained on or scored against."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from han_model.errors import Setting, UsageError
from han_model.evaluation.label_sets import read_labels
from han_model.evaluation.labels import Form, Label, number_in
from han_model.summary.scale import Scale

# Gives texts and their labels, a batch at a time, as often as it is called. None is no label.
Examples = Callable[[], Iterable[tuple[pa.StringArray, list[str | None]]]]

MAX_CLASSES = 1000  # more suggests the wrong field, such as an id
_MOST_RATINGS = 11  # as from 0 to 10. With no more distinct values than this, each is a level
_MOST_STEPS = 6  # between the levels of a finer scale, since each level needs its examples


@dataclass(frozen=True)
class Targets:
    classes: list[str]
    multi_label: bool
    labelled: np.ndarray  # bool [documents]
    soft: np.ndarray  # bool [documents]
    _table: sparse.csr_matrix  # one row a distinct label
    _row: np.ndarray  # [documents]
    scale: Scale | None = None  # where the classes are the levels of a score
    by_position: bool = False  # whether the labels were vectors, which name no class

    def __getitem__(self, documents: np.ndarray) -> np.ndarray:
        """[documents, classes], the probability of each class."""
        return np.asarray(self._table[self._row[documents]].toarray())

    @property
    def kind(self) -> tuple[bool, Scale | None]:
        return self.multi_label, self.scale

    def with_soft(self, documents: np.ndarray, shares: np.ndarray) -> "Targets":
        """With these documents' targets replaced."""
        labelled, soft, row = self.labelled.copy(), self.soft.copy(), self._row.copy()
        labelled[documents] = soft[documents] = True
        row[documents] = self._table.shape[0] + np.arange(len(documents))
        table = sparse.vstack([self._table, sparse.csr_matrix(shares)], "csr", np.float32)
        return replace(self, labelled=labelled, soft=soft, _table=table, _row=row)

    def main_class(self) -> np.ndarray:
        return np.asarray(self._table.argmax(1))[self._row, 0]

    def examples(self) -> np.ndarray:
        """The documents of each class."""
        uses = np.bincount(self._row, minlength=self._table.shape[0])
        return np.asarray(self._table.T @ uses)


def make_targets(
    labels: Sequence[str | None], classes: list[str] | None = None, task: str | None = None
) -> Targets:
    """Without `classes`, they are found and checked. With them, any others are added at the end.

    `task` is "classify", "score" or "multi_label". By default the labels decide.
    """
    distinct = {text: row for row, text in enumerate(dict.fromkeys(labels))}
    parsed, by_position = read_labels(list(distinct), classes or (), task)
    given = [label for label in parsed if label]
    if not given and not classes:
        raise UsageError("no document has a label: name its field with ", Setting("label_field"))
    # A model's score is {"3.7": 1}, and soft like any other output of a model.
    soft = [
        bool(one and one.form is Form.SHARES and (task == "score" or _is_graded(one)))
        for one in parsed
    ]
    scale, names = None, sorted({name for label in given for name in label.shares}, key=_natural)
    if task == "score" or (task is None and classes is None and _are_fractions(names, given)):
        values = np.array([value_of(label) for label in parsed])
        classes = classes or _levels(values[~np.isnan(values)])
        scale, names = Scale(classes), []
        parsed = [
            label and label._replace(shares=dict(zip(classes, shares, strict=True)))
            for label, shares in zip(parsed, scale.shares(values).tolist(), strict=True)
        ]
    elif classes is None:
        _check_classes(names, len(labels))
    classes = list(dict.fromkeys([*(classes or []), *names]))
    multi_label = task == "multi_label" or any(label.is_several for label in given)
    column = {name: index for index, name in enumerate(classes)}
    cells = [
        (share / (1 if multi_label else sum(label.shares.values())), row, column[name])
        for row, label in enumerate(parsed)
        if label
        for name, share in label.shares.items()
        if share
    ]
    shares, rows, columns = np.array(cells).reshape(-1, 3).T
    size = (len(parsed), len(classes))
    table = sparse.csr_matrix((shares, (rows.astype(int), columns.astype(int))), size, np.float32)
    row = np.fromiter((distinct[text] for text in labels), np.int32, len(labels))
    labelled = np.array([label is not None for label in parsed])[row]
    return Targets(
        classes, multi_label, labelled, np.array(soft)[row], table, row, scale, by_position
    )


def _is_graded(label: Label) -> bool:
    return any(0 < share < 1 for share in label.shares.values())


def value_of(label: Label | None) -> float:
    """A label as a number, or NaN for none. Probabilities of numbers give their expected value."""
    if not label:
        return math.nan
    values = [number_in(name) for name in label.shares]
    if label.form is Form.LIST or not np.isfinite(values).all() or not any(label.shares.values()):
        raise UsageError(
            f"a score is learnt from one number a document, not from {list(label.shares)[:3]}: is ",
            Setting("label_field"),
            " right?",
        )
    return float(np.average(values, weights=list(label.shares.values())))


def _are_fractions(names: list[str], labels: list[Label]) -> bool:
    values = np.array([number_in(name) for name in names])
    plain = all(label.form is Form.NAME for label in labels)
    return bool(plain and np.isfinite(values).all() and (values % 1).any())


def _levels(values: np.ndarray) -> list[str]:
    """The values themselves if they are few, or else round numbers that span them."""
    levels = np.unique(values)
    if len(levels) < 2:
        raise UsageError(f"every label is {levels[0]:g}: a score needs two or more values")
    if len(levels) > _MOST_RATINGS:
        least = np.ptp(levels) / _MOST_STEPS
        steps = 10.0 ** math.floor(math.log10(least)) * np.array([1, 2, 5, 10])
        step = steps[steps >= least][0]
        levels = step * np.arange(math.floor(levels[0] / step), math.ceil(levels[-1] / step) + 1)
    return list(dict.fromkeys(f"{level:.12g}" for level in levels))


def _natural(name: str) -> tuple[float, str]:
    """Ratings sort as numbers."""
    return (int(name) if name.isascii() and name.isdigit() else math.inf), name


def _check_classes(names: list[str], documents: int) -> None:
    if len(names) < 2:
        found = f"only the label {names[0]!r}" if names else "no label"
        raise UsageError(f"the input has {found}: training needs two or more")
    if len(names) > min(MAX_CLASSES, max(2, documents // 2)):
        raise UsageError(
            f"{len(names):,} labels are too many for {documents:,} documents (at most "
            f"{MAX_CLASSES:,}, and two documents a label): is ",
            Setting("label_field"),
            " right?",
        )
    spellings: dict[str, str] = {}
    for name in names:
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            raise UsageError(f"the labels {first!r} and {name!r} differ only in case: use one")
