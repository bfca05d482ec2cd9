"""Files to batches of documents."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import apache_beam as beam
import pyarrow as pa

from han_model.errors import UsageError
from han_model.runtime.threads import usable_cores
from pipeline.formats import ReadOptions, read_pieces
from pipeline.formats.options import layout
from pipeline.output.folder import new_run_id
from pipeline.planning.diff import plan
from pipeline.planning.entries import FILES_SCHEMA, Entry, to_table
from pipeline.planning.ledger import Ledger
from pipeline.planning.listing import Paths, as_paths, list_inputs
from pipeline.planning.settings import Settings
from pipeline.planning.units import Unit, units_of
from pipeline.stages.batch import DocumentBatch
from pipeline.storage import store_for
from pipeline.storage.ahead import opening_ahead


class ReadDocuments(beam.PTransform):
    """Read files, folders or patterns as `DocumentBatch`es. `options` are `ReadOptions`'."""

    def __init__(self, inputs: Paths, **options: Any) -> None:
        super().__init__()
        self._inputs, self._options = as_paths(inputs), ReadOptions(**options)
        self._kept = list_inputs(self._inputs, self._options).check(self._options)

    def expand(self, begin: Any) -> beam.PCollection:
        units = begin | beam.Impulse() | "Plan" >> beam.FlatMap(_plan, self._inputs, self._options)
        return units | ReadUnits(self._options, self._kept)


class ReadUnits(beam.PTransform):
    """Spread units over the workers, and read each."""

    def __init__(self, options: ReadOptions, kept: pa.Schema) -> None:
        super().__init__()
        self._options, self._kept = options, kept

    def expand(self, units: beam.PCollection) -> beam.PCollection:
        return (
            units | beam.Reshuffle() | "Read" >> beam.FlatMap(read_unit, self._options, self._kept)
        )


def _plan(_: bytes, inputs: list[str], options: ReadOptions) -> Iterator[Unit]:
    listing = list_inputs(inputs, options)
    for path, reason in listing.unreadable.items():
        if not layout(path, options):
            raise UsageError(f"cannot read {path}: {reason}")
    # No commit hears of this listing, so a file that cannot be examined is read, and fails there.
    failing = to_table(Entry(os.fsencode(path)) for path in listing.unreadable)
    listing = replace(
        listing, files=pa.concat_tables([listing.files, failing.select(FILES_SCHEMA.names)])
    )
    settings = Settings(new_run_id(), options, workers=usable_cores())
    return units_of(plan(listing, Ledger(), settings, {}).ledger.planned)


def read_unit(unit: Unit, options: ReadOptions, kept: pa.Schema) -> Iterator[DocumentBatch]:
    pieces, versions = [entry.piece() for entry in unit.entries], dict[str, str]()

    @contextlib.contextmanager
    def noting_version(source: str) -> Iterator[BinaryIO]:
        with opener(source) as file:
            try:
                yield file
            finally:
                versions[source] = store_for(source).version(file)

    with opening_ahead(piece.source for piece in pieces) as opener:
        batches = read_pieces(pieces, noting_version, options, kept)
        index, records = 0, next(batches)
        for following in batches:
            yield DocumentBatch(replace(unit, entries=[]), index, False, records, options)
            index, records = index + 1, following
    entries = [
        entry
        if versions.get(piece.source, entry.version) == entry.version
        else entry._replace(changed=True)
        for entry, piece in zip(unit.entries, pieces, strict=True)
    ]
    yield DocumentBatch(replace(unit, entries=entries), index, True, records, options)
