"""Corrections: labels that a person has typed, and which of a document's labels stands."""

import functools
import itertools
import math
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from han_model.evaluation.label_sets import SEPARATOR, absence_of, agree
from han_model.evaluation.labels import Form, canonical, number_in, parse_label
from pipeline.output.export.sheet import SEVERAL

_CHARACTERS_COMPARED = 16_000  # an Excel cell holds more, so a text that was cut still matches
_ROW = np.dtype([(name, "u8") for name in ("text", "file", "number", "id", "label")])
_NO_ID = 0


class Origin(NamedTuple):
    """A file's place among the inputs."""

    file: int
    argument: int  # the path or pattern that led to it
    is_sheet: bool


class Spellings:
    """The names of the classes in the other files, for mending and checking what was typed."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._typed: dict[str, bool] = {}  # whether each is among them

    def learn(self, labels: Iterable[str | None]) -> None:
        for label in filter(None, map(parse_label, dict.fromkeys(labels))):
            names = list(label.shares)
            if label.form is not Form.NAME and len(names) == 1:  # perhaps a yes or no
                names.append(absence_of(names[0]))
            self._names |= {_folded(name): name for name in names}

    def mend(self, cell: str | None) -> str | None:
        """Letter case is forgiven. None for a cell that was not filled in."""
        if not (label := parse_label(cell)):
            return None
        if label.form is not Form.NAME:
            return cell
        (whole,) = label.shares
        parts = [_folded(part) for part in SEPARATOR.split(whole) if part.strip()]
        if _folded(whole) in self._names or not self._names.keys() >= set(parts):
            parts = [_folded(whole)]
        self._typed[whole] = known = self._names.keys() >= set(parts)
        return SEVERAL.join(self._names[part] for part in parts) if known and parts else whole

    def strangers(self) -> list[str]:
        """Likely slips, unless no name is known: labels by position have none."""
        if not any(self._typed.values()):
            return []
        new = (name for name, known in self._typed.items() if not known)
        return [name for name in new if math.isnan(number_in(name))]


def _folded(name: str) -> str:
    return canonical(name).casefold()


def replaced_rows(
    batches: Iterable[tuple[pa.RecordBatch, list[str | None]]], origins: Mapping[str, Origin]
) -> tuple[np.ndarray, int]:
    """The numbers of the rows that give way, and how many of them had another label.

    Ids alone prove nothing, since two files may each count from 1. Nor do texts: many people write
    "Thanks", and mean different things. A text does where it comes from a review sheet, or from a
    later argument with no id to tell them apart.
    """
    rows, labels = _labelled_rows(batches, origins)
    rows = rows[np.lexsort((rows["file"], rows["text"]))]
    spans_files = (rows["text"][1:] == rows["text"][:-1]) & (rows["file"][1:] != rows["file"][:-1])
    rows = rows[np.isin(rows["text"], rows["text"][1:][spans_files])]
    by_file = {origin.file: origin for origin in origins.values()}
    differ = functools.cache(lambda one, other: not agree(labels[one], labels[other]))
    replaced, conflicts = [], 0
    for _, group in itertools.groupby(_tuples(rows), lambda row: row[0]):
        copies = list(group)
        latest = {
            id: (file, number, label) for _, file, number, id, label in copies if id != _NO_ID
        }
        _, last_file, _, last_id, last_label = copies[-1]
        last = by_file[last_file]
        for _, file, number, id, label in copies:
            later_file, later_number, later_label = latest.get(id, (file, number, label))
            # The errors of two models can list a document twice.
            repeated = file < later_file or (by_file[file].is_sheet and number < later_number)
            corrects = last.is_sheet or (
                last.argument > by_file[file].argument and _NO_ID in (id, last_id)
            )
            conflict = file < last_file and corrects and differ(label, last_label)
            if conflict or repeated:
                replaced.append(number)
                conflicts += conflict or differ(label, later_label)
    return np.array(sorted(replaced), np.int64), conflicts


def _labelled_rows(
    batches: Iterable[tuple[pa.RecordBatch, list[str | None]]], origins: Mapping[str, Origin]
) -> tuple[np.ndarray, list[str]]:
    cells, codes, numbers = array("Q"), dict[str, int](), itertools.count()
    for documents, labels in batches:
        columns = (documents[name].to_pylist() for name in ("id", "source", "text"))
        for id, source, text, label, number in zip(*columns, labels, numbers, strict=False):
            if label and (label in codes or parse_label(label)):
                # A spreadsheet may change line ends and outer spaces.
                words = " ".join(text[:_CHARACTERS_COMPARED].split())
                own_id = _NO_ID if id.startswith(f"{source}:") else _hash(id)
                code = codes.setdefault(label, len(codes))
                cells.extend((_hash(words), origins[source].file, number, own_id, code))
    return np.frombuffer(cells, _ROW), list(codes)


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode())


def _tuples(rows: np.ndarray) -> Iterator[tuple[int, ...]]:
    return (row.item() for row in rows)
