"""Files to batches of documents."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa

from han_model.runtime.threads import usable_cores
from pipeline.formats import ReadOptions, Records, read_pieces
from pipeline.formats.records import Collector
from pipeline.output.folder import new_run_id
from pipeline.planning.diff import Settings, plan
from pipeline.planning.ledger import EMPTY_LEDGER
from pipeline.planning.listing import Paths, as_paths, list_inputs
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
        settings = Settings(new_run_id(), self._options, self._kept, {}, usable_cores())
        units = begin | beam.Impulse() | "Plan" >> beam.FlatMap(_plan, self._inputs, settings)
        return units | ReadUnits(self._options, self._kept)


class ReadUnits(beam.PTransform):
    """Spread units over the workers, and read each."""

    def __init__(self, options: ReadOptions, kept: pa.Schema) -> None:
        super().__init__()
        self._options, self._kept = options, kept

    def expand(self, units: beam.PCollection) -> beam.PCollection:
        return units | beam.Reshuffle() | "Read" >> beam.FlatMap(_read, self._options, self._kept)


def _plan(_: bytes, inputs: list[str], settings: Settings) -> Iterator[Unit]:
    return units_of(plan(list_inputs(inputs, settings.options), EMPTY_LEDGER, settings).pieces)


def _read(unit: Unit, options: ReadOptions, kept: pa.Schema) -> Iterator[DocumentBatch]:
    with opening_ahead(piece.source for piece in unit.pieces) as opener:
        batches = read_pieces(unit.pieces, opener, options, kept)
        index, records = 0, next(batches, None) or Collector(options, kept).take()
        for following in batches:
            yield DocumentBatch(unit.key, index, False, records, records.progress / unit.run_bytes)
            index, records = index + 1, following
    records = _noting_changes(unit, records)
    yield DocumentBatch(unit.key, index, True, records, records.progress / unit.run_bytes)


def _noting_changes(unit: Unit, records: Records) -> Records:
    """The parts of a file fit together only if they all read the version that was listed."""
    piece = unit.pieces[0]
    if piece.parts == 1:
        return records
    try:
        unchanged = store_for(piece.source).stat(piece.source).version == unit.versions[0]
    except FileNotFoundError:
        unchanged = False
    change = {} if unchanged else {piece.source: "the file changed while it was being read"}
    return records._replace(damaged=change | records.damaged)
