"""Labelled documents for training and evaluation, through the parsers that labelling uses."""

import functools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from han_model.errors import UsageError
from han_model.evaluation.labels import join_columns
from pipeline.cli.corrections import Origin, Spellings, replaced_rows
from pipeline.formats import ReadOptions, Records
from pipeline.formats.values import printable
from pipeline.output.export import sheet
from pipeline.planning.entries import from_table
from pipeline.planning.listing import Listing, Paths, as_paths, list_inputs

_Labels = list[str | None]
_REPLACED = "replaced_by_a_later_file"


class LabelledFiles:
    """Call it for (texts, labels) a batch at a time. `rows` and `rejected` are of the last pass."""

    def __init__(
        self,
        inputs: Paths | None,
        options: ReadOptions,
        label_fields: str | Sequence[str] | None = None,
        unlabelled: Paths = (),
    ) -> None:
        fields = [label_fields] if isinstance(label_fields, str) else label_fields or ["label"]
        if len(set(fields)) < len(fields):
            raise UsageError("--label_field names a field twice")
        self._labelled: list[tuple[Listing, ReadOptions]] = []
        self._origins: dict[str, Origin] = {}
        self._filled: dict[str, Counter[bool]] = {}  # the rows of each review sheet
        self._spellings = Spellings()
        if inputs:
            keep = tuple(f"{field}:string" for field in fields)
            self._list(as_paths(inputs), replace(options, keep=keep, as_labels=True), fields)
        self._unlabelled = [(list_inputs(unlabelled, options), options)] if unlabelled else []
        for files, how in self._labelled + self._unlabelled:
            files.check(how, kept_by="label_field")
        listings = [files for files, _ in self._labelled[:1] + self._unlabelled]
        self.passed_over = [name for files in listings for name in files.passed_over]
        self.rejected: Counter[str] = Counter()
        self.rows = 0

    def __call__(self) -> Iterator[tuple[pa.StringArray, _Labels]]:
        return ((documents["text"], labels) for documents, labels in self.documents())

    def documents(self) -> Iterator[tuple[pa.RecordBatch, _Labels]]:
        """With their ids and sources."""
        replaced, first = self._replaced[0], 0
        for documents, labels in self._read(self._labelled + self._unlabelled):
            gone = replaced[slice(*replaced.searchsorted([first, first + len(labels)]))] - first
            first += len(labels)
            if len(gone):
                self.rejected[_REPLACED] += len(gone)
                staying = np.delete(np.arange(len(labels)), gone)
                documents, labels = documents.take(staying), [labels[row] for row in staying]
            if labels:
                yield documents, labels

    @property
    def conflicts(self) -> int:
        return self._replaced[1]

    def from_sheets(self) -> np.ndarray | None:
        """Whether each example is from a review sheet. None where there is no sheet."""
        sheets = {source for source, origin in self._origins.items() if origin.is_sheet}
        sources = (name for rows, _ in self.documents() for name in rows["source"].to_pylist())
        return np.fromiter(map(sheets.__contains__, sources), bool) if sheets else None

    def has(self, path: str) -> bool:
        return printable(path) in self._origins

    def notes(self) -> Iterator[str]:
        """What was left out, for a person to read."""
        for source, rows in self._filled.items():
            name = source.rpartition("/")[2]
            yield f"Review sheet {name}: {rows[True]:,} of {rows.total():,} rows filled in"
        if strangers := self._spellings.strangers():
            yield f"Labels that only a review sheet has, perhaps mistyped: {strangers[:10]}"
        if reasons := [f"{reason} {count:,}" for reason, count in self.rejected.most_common()]:
            yield f"Records left out: {', '.join(reasons)}"
        if self.conflicts:
            yield f"Conflicts between files, where the later label won: {self.conflicts:,}"
        if self.passed_over:
            names = ", ".join(self.passed_over[:5])
            yield f"Files passed over ({len(self.passed_over):,}): {names}"

    def _list(self, paths: list[str], options: ReadOptions, fields: Sequence[str]) -> None:
        """Review sheets are read apart from the other files, since their columns are their own."""
        listing, arguments = list_inputs(paths, options), dict[bytes, int]()
        for number, path in enumerate(paths if len(paths) > 1 else ()):
            for source in list_inputs(path, options).files["source"].to_pylist():
                arguments.setdefault(source, number)
        sheets = []
        for number, entry in enumerate(from_table(listing.files)):
            sheets.append(sheet.is_sheet(entry.piece(), options, fields))
            origin = Origin(number, arguments.get(entry.source, 0), sheets[-1])
            self._origins[printable(os.fsdecode(entry.source))] = origin
        others = replace(listing, files=listing.files.filter(~np.array(sheets, bool)))
        self._labelled = [(others, options)] + [
            (replace(listing, files=listing.files.slice(number, 1)), sheet.sheet_options(options))
            for number in np.flatnonzero(sheets)
        ]

    @functools.cached_property
    def _replaced(self) -> tuple[np.ndarray, int]:
        several = len(self._origins) > 1
        return replaced_rows(self._read(self._labelled) if several else (), self._origins)

    def _read(
        self, sources: list[tuple[Listing, ReadOptions]]
    ) -> Iterator[tuple[pa.RecordBatch, _Labels]]:
        self.rejected.clear()
        self._filled.clear()
        self.rows = 0
        for files, options in sources:
            for records in read_whole(files, options):
                self.rejected.update(records.rejects["reason"].to_pylist())
                self.rows += len(records.documents) + len(records.rejects)
                if len(records.documents):
                    from_sheet = options.keep and not options.as_labels
                    yield self._of_sheet(records) if from_sheet else self._of_file(records)

    def _of_file(self, records: Records) -> tuple[pa.RecordBatch, _Labels]:
        labels = _labels_in(records)
        if len(self._labelled) > 1:  # then sheets follow
            self._spellings.learn(labels)
        return records.documents, labels

    def _of_sheet(self, records: Records) -> tuple[pa.RecordBatch, _Labels]:
        ids, sources, texts = records.documents.columns
        cells = sheet.unescape(records.kept[sheet.CORRECT]).to_pylist()
        labels = list(map(self._spellings.mend, cells))
        self._filled.setdefault(sources[0].as_py(), Counter()).update(map(bool, labels))
        columns = [sheet.unescape(ids), sources, sheet.unescape(texts)]
        return pa.record_batch(columns, schema=records.documents.schema), labels


def _labels_in(records: Records) -> _Labels:
    columns = [column.to_pylist() for column in records.kept.values()]
    if len(columns) < 2:
        return columns[0] if columns else [None] * len(records.documents)
    join = functools.cache(lambda *row: join_columns(dict(zip(records.kept, row, strict=True))))
    return list(map(join, *columns))


def read_whole(files: Listing, options: ReadOptions) -> Iterator[Records]:
    """Stops at a damaged file: half a corpus would give a wrong model, or score, in silence."""
    for records in files.read(options):
        for source, detail in records.damaged.items():
            raise UsageError(f"{source} cannot be read to its end ({detail}): mend or remove it")
        yield records
