"""Batches to Parquet, and the commit."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from han_model.prediction import Prediction
from pipeline.monitoring import progress
from pipeline.monitoring.counts import Tally, add_up
from pipeline.output.commit import commit
from pipeline.output.folder import LABELS, OwnedFolder, WaitingFolder, new_run_id
from pipeline.output.run import Run, foreign_labels
from pipeline.output.writer import UnitWriter
from pipeline.planning.ledger import EMPTY_LEDGER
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
        self._run = Run(OwnedFolder(store_for(path).canonical(path), new_run_id()), overwrite)
        if not overwrite and self._run.folder.units(LABELS):
            raise foreign_labels(self._run.folder)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if batches.element_type is Prediction:
            raise TypeError(_NOT_BATCHES)
        folder = self._run.folder
        waiting = WaitingFolder(folder / f"_han/waiting/{folder.run_id}", folder.run_id)
        return batches | WriteUnits(waiting) | "Commit" >> beam.Map(_move_in, waiting, self._run)


class WriteUnits(beam.PTransform):
    """Publish each unit as it ends. Gives their tally when all have."""

    def __init__(self, folder: OwnedFolder) -> None:
        super().__init__()
        self._folder = folder

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        tallies = batches | "Write" >> beam.ParDo(_Write(self._folder))
        return tallies | "AddUp" >> beam.CombineGlobally(add_up)


def _move_in(tally: Tally, waiting: WaitingFolder, run: Run) -> dict[str, Any]:
    run.folder.take()
    run.save(dataclasses.replace(EMPTY_LEDGER, run_id=run.folder.run_id))
    for name in list(waiting.store.names(waiting.path)):
        run.folder.publish(waiting / name, name)
    return commit(tally, run)


class _Write(beam.DoFn):
    def __init__(self, folder: OwnedFolder) -> None:
        self._folder = folder
        self._writer: UnitWriter | None = None
        self._expected = ("", 0)

    def process(self, batch: DocumentBatch) -> Iterator[Tally]:
        if not isinstance(batch, DocumentBatch) or batch.results is None:
            raise TypeError(_NOT_BATCHES)
        if self._writer is None:
            self._writer, self._expected = UnitWriter(self._folder, batch.unit), (batch.unit, 0)
        if (batch.unit, batch.index) != self._expected:
            raise RuntimeError(_SEPARATED)
        self._expected = (batch.unit, batch.index + 1)
        self._writer.write(batch.records, batch.results)
        progress.report(batch.share, len(batch.records.documents) + len(batch.records.rejects))
        if batch.last:
            tally, self._writer = self._writer.publish(), None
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
