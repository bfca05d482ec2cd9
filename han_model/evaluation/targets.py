"""From the label field to the targets that a model is trained on or scored against."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from han_model.errors import Setting, UsageError

# Gives texts and their labels, a batch at a time, as often as it is called. None is no label.
Examples = Callable[[], Iterable[tuple[pa.StringArray, list[str | None]]]]

MAX_CLASSES = 1000  # more suggests the wrong field, such as an id
_SUMS_TO_ONE = 0.02  # rounded probabilities may add up to this much over one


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

    def __getitem__(self, documents: np.ndarray) -> np.ndarray:
        """[documents, classes], the probability of each class."""
        return np.asarray(self._table[self._row[documents]].toarray())

    def main_class(self) -> np.ndarray:
        return np.asarray(self._table.argmax(1))[self._row, 0]

    def examples(self) -> np.ndarray:
        """The documents of each class."""
        uses = np.bincount(self._row, minlength=self._table.shape[0])
        return np.asarray(self._table.T @ uses)


def make_targets(labels: Sequence[str | None], classes: list[str] | None = None) -> Targets:
    """Without `classes`, they are found and checked. With them, any others are added at the end."""
    distinct = {text: row for row, text in enumerate(dict.fromkeys(labels))}
    parsed = [parse_label(text) for text in distinct]
    given = [label for label in parsed if label]
    if not given:
        raise UsageError("no document has a label: name its field with ", Setting("label_field"))
    names = sorted({name for label in given for name in label.shares}, key=_natural)
    if classes is None:
        _check_classes(names, len(labels))
    classes = list(dict.fromkeys([*(classes or []), *names]))
    multi_label = any(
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
    return Targets(classes, multi_label, labelled, soft, table, row)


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
