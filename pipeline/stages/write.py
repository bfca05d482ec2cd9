"""Batches to Parquet."""

import os
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.metrics import Metrics

from han_model.prediction import Prediction
from pipeline.monitoring import progress
from pipeline.monitoring.counts import Tally, add_up
from pipeline.output.folder import Folder
from pipeline.output.unplanned import check_empty, commit_unplanned
from pipeline.output.writer import UnitWriter
from pipeline.stages.batch import DocumentBatch
from pipeline.storage import store_for

METRICS_NAMESPACE = "han"
_NOT_BATCHES = (
    "WriteLabels follows ReadDocuments and ClassifyDocuments. For plain strings, pass each "
    "Prediction's to_dict() to a sink of your own."
)
_SEPARATED = "a unit's batches came apart: do not shuffle or filter them before WriteLabels"


class WriteLabels(beam.PTransform):
    """Write the batches from `ClassifyDocuments` to an output folder. Gives the run's record."""

    def __init__(self, output: str | os.PathLike[str], overwrite: bool = False) -> None:
        super().__init__()
        path = os.fspath(output)
        self._folder, self._overwrite = Folder(store_for(path).canonical(path)), overwrite
        check_empty(self._folder, overwrite)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if batches.element_type is Prediction:
            raise TypeError(_NOT_BATCHES)
        tally = batches | WriteUnits(self._folder)
        return tally | "Commit" >> beam.Map(commit_unplanned, self._folder, self._overwrite)


class WriteUnits(beam.PTransform):
    """Write each unit's files, to wait for a commit. Gives their tally when all are written."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder = folder

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        tallies = batches | "Write" >> beam.ParDo(_Write(self._folder))
        return tallies | "AddUp" >> beam.CombineGlobally(add_up)


class _Write(beam.DoFn):
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._writer: UnitWriter | None = None
        self._expected = ("", 0)

    def process(self, batch: DocumentBatch) -> Iterator[Tally]:
        if not isinstance(batch, DocumentBatch) or not batch.results:
            raise TypeError(_NOT_BATCHES)
        unit = batch.unit.key
        if self._writer is None:
            self._writer, self._expected = UnitWriter(self._folder, unit), (unit, 0)
        if (unit, batch.index) != self._expected:
            raise RuntimeError(_SEPARATED)
        self._expected = (unit, batch.index + 1)
        self._writer.write(batch.records, batch.results, batch.paths)
        records = len(batch.records.documents) + len(batch.records.rejects)
        progress.report(batch.records.progress / batch.unit.run_work, records)
        if batch.last:
            tally = self._writer.finish(batch.unit.entries, batch.changed, batch.labelling)
            self._writer = None
            reasons = {f"rejected_{reason}": count for reason, count in tally.reasons.items()}
            for name, count in {**tally.counts, **reasons}.items():
                Metrics.counter(METRICS_NAMESPACE, name).inc(count)
            yield tally

    def finish_bundle(self) -> None:
        if self._writer:
            raise RuntimeError(_SEPARATED)

    def teardown(self) -> None:
        """Beam also calls this when a bundle fails."""
        if self._writer:
            self._writer.discard()
