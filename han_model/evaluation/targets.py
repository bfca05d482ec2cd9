"""From the label field to the targets that a model is trained on or scored against."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from han_model.errors import Setting, UsageError
from han_model.summary.scale import Scale

# Gives texts and their labels, a batch at a time, as often as it is called. None is no label.
Examples = Callable[[], Iterable[tuple[pa.StringArray, list[str | None]]]]

MAX_CLASSES = 1000  # more suggests the wrong field, such as an id
_SUMS_TO_ONE = 0.02  # rounded probabilities may add up to this much over one
_MOST_RATINGS = 11  # as from 0 to 10. With no more distinct values than this, each is a level
_MOST_STEPS = 6  # between the levels of a finer scale, since each level needs its examples


class Label(NamedTuple):
    shares: dict[str, float]
    is_list: bool = False
    is_soft: bool = False


def parse_label(text: str | None) -> Label | None:
    """A name; or as JSON, a list of names or probabilities by name. None is no label."""
    if not (text := (text or "").strip()) or text == "NaN":  # how pandas writes a missing value
        return None
    try:
        value = json.loads(text) if text[0] in "[{" else text
    except ValueError:
        value = text
    if isinstance(value, str):
        return Label({value: 1.0})
    try:
        if value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            value = {item["label"]: item["score"] for item in value}  # as in the `scores` column
        if isinstance(value, list):
            return Label({_name(item): 1.0 for item in value}, is_list=True)
        shares = {_name(name): float(share) for name, share in value.items() if share is not None}
        if all(0 <= share <= 1 for share in shares.values()):
            return Label(shares, is_soft=True) if shares else None
    except (KeyError, TypeError, ValueError):
        pass
    raise UsageError(
        f"the label {text[:60]} is not a name, a list of names, or probabilities such as "
        '{"good": 0.9, "bad": 0.1}'
    )


def _name(item: object) -> str:
    if item is None or isinstance(item, list | dict):
        raise TypeError
    return item.strip() if isinstance(item, str) else json.dumps(item)


@dataclass(frozen=True)
class Targets:
    classes: list[str]
    multi_label: bool
    labelled: np.ndarray  # bool [documents]
    soft: np.ndarray  # bool [documents]
    _table: sparse.csr_matrix  # one row a distinct label
    _row: np.ndarray  # [documents]
    scale: Scale | None = None  # where the classes are the levels of a score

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
    parsed = [parse_label(text) for text in distinct]
    given = [label for label in parsed if label]
    if not given and not classes:
        raise UsageError("no document has a label: name its field with ", Setting("label_field"))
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
    multi_label = task == "multi_label" or any(
        label.is_list or sum(label.shares.values()) > 1 + _SUMS_TO_ONE for label in given
    )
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
    soft = np.array([bool(label and label.is_soft) for label in parsed])[row]
    return Targets(classes, multi_label, labelled, soft, table, row, scale)


def value_of(label: Label | None) -> float:
    """A label as a number, or NaN for none. Probabilities of numbers give their expected value."""
    if not label:
        return math.nan
    values = [_number(name) for name in label.shares]
    if label.is_list or not np.isfinite(values).all() or not any(label.shares.values()):
        raise UsageError(
            f"a score is learnt from one number a document, not from {list(label.shares)[:3]}: is ",
            Setting("label_field"),
            " right?",
        )
    return float(np.average(values, weights=list(label.shares.values())))


def _number(name: str) -> float:
    try:
        return float(name)
    except ValueError:
        return math.nan


def _are_fractions(names: list[str], labels: list[Label]) -> bool:
    values = np.array([_number(name) for name in names])
    plain = not any(label.is_list or label.is_soft for label in labels)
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
