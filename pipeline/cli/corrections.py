"""Where several labelled files have the same document, the later file's label stands."""

import functools
import itertools
from array import array
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from han_model.evaluation.label_sets import agree
from han_model.evaluation.labels import parse_label

_CHARACTERS_COMPARED = 16_000  # an Excel cell holds more, so a text that was cut still matches
_ROW = np.dtype([(name, "u8") for name in ("text", "file", "number", "id", "label")])
_NO_ID = 0


class Origin(NamedTuple):
    """A file's place among the inputs."""

    file: int
    argument: int  # the path or pattern that led to it
    is_sheet: bool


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
        latest = {id: (file, label) for _, file, _, id, label in copies if id != _NO_ID}
        _, last_file, _, last_id, last_label = copies[-1]
        last = by_file[last_file]
        for _, file, number, id, label in copies:
            later_file, later_label = latest.get(id, (file, label))
            corrects = last.is_sheet or (
                last.argument > by_file[file].argument and _NO_ID in (id, last_id)
            )
            conflict = file < last_file and corrects and differ(label, last_label)
            if conflict or file < later_file:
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
