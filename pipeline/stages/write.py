"""Batches to Parquet."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from han_model.errors import Setting, UsageError
from han_model.prediction import Prediction
from pipeline.monitoring import progress
from pipeline.monitoring.counts import Tally, add_up
from pipeline.output.folder import JOURNALS, LABELS, LOCK, Folder, OwnedFolder, run_of_waiting
from pipeline.output.inventory import read_receipts
from pipeline.output.rewrite import plan_rewrites
from pipeline.output.run import Run
from pipeline.output.writer import UnitWriter
from pipeline.planning.diff import Settings
from pipeline.planning.entries import to_table
from pipeline.planning.ledger import State, options_of
from pipeline.planning.listing import Listing
from pipeline.planning.tables import is_in, where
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
        _check_empty(self._folder, overwrite)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if batches.element_type is Prediction:
            raise TypeError(_NOT_BATCHES)
        tally = batches | WriteUnits(self._folder)
        return tally | "Commit" >> beam.Map(_commit, self._folder, self._overwrite)


class WriteUnits(beam.PTransform):
    """Write each unit's files, to wait for a commit. Gives their tally when all are written."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._folder = folder

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        tallies = batches | "Write" >> beam.ParDo(_Write(self._folder))
        return tallies | "AddUp" >> beam.CombineGlobally(add_up)


def _check_empty(folder: Folder, overwrite: bool) -> None:
    if not overwrite and folder.units(LABELS):
        cause = f"{folder.path} holds labels: choose another folder, or replace them with "
        raise UsageError(cause, Setting("overwrite", True))


def _commit(tally: Tally, folder: Folder, overwrite: bool) -> dict[str, Any]:
    """The units were planned without this folder, so only now does their run take it."""
    if not tally.receipts:
        raise RuntimeError(_SEPARATED)
    owned = OwnedFolder(folder.path, run_of_waiting(max(tally.receipts)))
    with folder.store.lock(folder / LOCK):
        if not _is_retry(owned):
            _check_empty(folder, overwrite)
            (first,) = read_receipts(folder, tally.receipts[:1])[0].outputs.values()
            run = Run(
                owned,
                Settings(
                    owned.run_id, options_of(first.labelling), first.labelling, overwrite=True
                ),
            )
            # Nothing that a stopped run has left is part of this one.
            ledger, none = run.begin(), to_table([])
            left = [unit for unit, one in ledger.outputs.items() if one.state is State.WAITING]
            entries = where(ledger.entries, ~is_in(ledger.entries["unit"], left))
            notes = {"settings": first.labelling, "files": {}}
            ledger = replace(ledger, entries=entries, pending=none, planned=none, notes=notes)
            ledger = run.settled(ledger, Listing(), tally)
            return run.committed(ledger, map(run.rewrite, plan_rewrites(owned, ledger)))
        return Run(owned, Settings(owned.run_id)).commit([])


def _is_retry(folder: OwnedFolder) -> bool:
    return folder.has(f"{JOURNALS}/{folder.run_id}") or folder.run_id in folder.run_ids()


class _Write(beam.DoFn):
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._writer: UnitWriter | None = None
        self._expected = ("", 0)

    def process(self, batch: DocumentBatch) -> Iterator[Tally]:
        if not isinstance(batch, DocumentBatch) or batch.results is None:
            raise TypeError(_NOT_BATCHES)
        if self._writer is None:
            self._writer, self._expected = (
                UnitWriter(self._folder, batch.unit.key),
                (batch.unit.key, 0),
            )
        if (batch.unit.key, batch.index) != self._expected:
            raise RuntimeError(_SEPARATED)
        self._expected = (batch.unit.key, batch.index + 1)
        self._writer.write(batch.records, batch.results)
        records = len(batch.records.documents) + len(batch.records.rejects)
        progress.report(batch.records.progress / batch.unit.run_bytes, records)
        if batch.last:
            tally, self._writer = self._writer.finish(batch.unit.entries, batch.labelling), None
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
