"""Files to batches of documents."""

import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import apache_beam as beam
import pyarrow as pa

from han_model.errors import UsageError
from han_model.runtime.threads import usable_cores
from pipeline.formats import ReadOptions, read_pieces
from pipeline.formats.options import layout
from pipeline.formats.records import Collector
from pipeline.output.folder import new_run_id
from pipeline.planning.diff import plan
from pipeline.planning.entries import FILES_SCHEMA, Entry, pieces_of, to_table
from pipeline.planning.ledger import Ledger
from pipeline.planning.listing import Paths, as_paths, list_inputs
from pipeline.planning.settings import Settings
from pipeline.planning.trial import first_records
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
    units, changed = [replace(unit, then=()), *unit.then], set[str]()
    entries = pa.concat_tables([one.entries for one in units])
    sources = entries["source"].to_pylist()
    names = list(map(os.fsdecode, sources))
    listed = dict(zip(names, entries["version"].to_pylist(), strict=True))
    with opening_ahead(list(listed)) as opener:
        noting = functools.partial(_NotingChange, opener, listed, changed)
        read = read_pieces(pieces_of(entries), noting, options, kept)
        batches = first_records(read, unit.limit, sources) if unit.limit else read
        index, records = 0, next(batches, None) or Collector(options, kept).take()
        for following in batches:
            if records.ends_lap:
                yield DocumentBatch(units.pop(0), index, True, records, options, frozenset(changed))
            else:
                yield DocumentBatch(replace(units[0], packed=b""), index, False, records, options)
            index, records = 0 if records.ends_lap else index + 1, following
    yield DocumentBatch(units[0], index, True, records, options, frozenset(changed))


class _NotingChange:
    """An open file. If in the end it is not of the `listed` version, it is added to `changed`."""

    def __init__(
        self,
        opener: Callable[[str], BinaryIO],
        listed: dict[str, str | None],
        changed: set[str],
        source: str,
    ) -> None:
        self._source, self._version, self._changed = source, listed[source], changed
        self._file = opener(source)

    def __enter__(self) -> BinaryIO:
        return self._file

    def __exit__(self, *_: object) -> None:
        with self._file:
            if store_for(self._source).version(self._file) != self._version:
                self._changed.add(self._source)
