"""Batches to Parquet, and the commit."""

import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from pipeline.monitoring.counts import Tally, add_up
from pipeline.output.commit import commit
from pipeline.output.run import Run, begin_run
from pipeline.output.writer import UnitWriter
from pipeline.stages import workers as progress
from pipeline.stages.batch import DocumentBatch
from pipeline.storage import store_for

METRICS_NAMESPACE = "han"


class WriteLabels(beam.PTransform):
    """Write the batches from `ClassifyDocuments` to an output folder. Gives the run's record."""

    def __init__(self, output: str | os.PathLike[str], overwrite: bool = False) -> None:
        super().__init__()
        path = os.fspath(output)
        self._output, self._overwrite = store_for(path).canonical(path), overwrite

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        if batches.element_type != DocumentBatch:
            raise TypeError(
                "WriteLabels follows ReadDocuments and ClassifyDocuments. For plain strings, pass "
                "each Prediction's to_dict() to a sink of your own."
            )
        return batches | WriteUnits(begin_run(self._output, self._overwrite))


class WriteUnits(beam.PTransform):
    """Publish each unit as it ends, and commit the run when all have."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        run = self._run
        return (
            batches
            | "Write" >> beam.ParDo(_Write(run))
            # A run with no units must commit too.
            | "AddUp" >> beam.CombineGlobally(add_up).with_defaults(run.units == 0)
            | "Commit" >> beam.Map(_commit, run)
        )


def _commit(tally: Tally, run: Run) -> dict[str, Any]:
    run.remove_strays()
    return commit(run, tally)


class _Write(beam.DoFn):
    _SEPARATED = "a unit's batches came apart: do not shuffle or filter them before WriteLabels"

    def __init__(self, run: Run) -> None:
        self._folder = run.folder
        self._writer: UnitWriter | None = None
        self._expected = ("", 0)

    def process(self, batch: DocumentBatch) -> Iterator[Tally]:
        if batch.results is None:
            raise TypeError("these documents have no labels: apply ClassifyDocuments first")
        try:
            if self._writer is None:
                progress.open_unit(self, self._folder.run_id)
                self._writer = UnitWriter(self._folder, batch.unit)
                self._expected = (batch.unit, 0)
            if (batch.unit, batch.index) != self._expected:
                raise RuntimeError(self._SEPARATED)
            self._expected = (batch.unit, batch.index + 1)
            self._writer.write(batch.records, batch.results)
            read = len(batch.records.documents) + len(batch.records.rejects)
            progress.report(self._folder.run_id, batch.records.progress, read)
            if not batch.last:
                return
            tally, self._writer = self._writer.publish(), None
            progress.close_unit(self)
        except BaseException:
            self.teardown()
            raise
        reasons = {f"rejected_{reason}": count for reason, count in tally.reasons.items()}
        for name, count in {**tally.counts, **reasons}.items():
            Metrics.counter(METRICS_NAMESPACE, name).inc(count)
        yield tally

    def finish_bundle(self) -> None:
        if self._writer:
            raise RuntimeError(self._SEPARATED)

    def teardown(self) -> None:
        if self._writer:
            self._writer.discard()
        self._writer = None
        progress.close_unit(self)
