"""From the ledger to work units, once the rows that they replace have gone."""

from typing import Any

import apache_beam as beam

from pipeline.output.run import Run
from pipeline.output.writer import remove_sources
from pipeline.planning.units import Unit, units_of


class PlanUnits(beam.PTransform):
    """A worker reads the plan from the ledger: a million files would not fit in a job's graph."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, begin: Any) -> beam.PCollection:
        run = self._run
        return (
            begin
            | beam.Impulse()
            | "FindStale" >> beam.FlatMap(lambda _: units_of(run.ledger().stale()))
            | beam.Reshuffle()
            | "RemoveStale" >> beam.Map(_remove, run)
            # No new row may appear until the last old one has gone.
            | "Wait" >> beam.CombineGlobally(sum)
            | "Units" >> beam.FlatMap(lambda _: units_of(run.ledger().planned()))
        )


def _remove(stale: Unit, run: Run) -> int:
    remove_sources(run.folder, stale.key, [piece.source for piece in stale.pieces])
    return 1
