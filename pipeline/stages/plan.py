"""From the ledger to work units, once the rows that they replace have gone."""

from collections.abc import Iterator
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
        ready = begin | beam.Impulse()
        if self._run.stale_units:
            ready = (
                ready
                | "FindStale" >> beam.FlatMap(_stale, self._run)
                | beam.Reshuffle()
                | "RemoveStale" >> beam.Map(_remove, self._run)
                # No new row may appear until the last old one has gone.
                | "Wait" >> beam.CombineGlobally(sum).without_defaults()
            )
        return ready | "Units" >> beam.FlatMap(_units, self._run)


def _stale(_: bytes, run: Run) -> Iterator[Unit]:
    return units_of(run.ledger().stale())


def _remove(stale: Unit, run: Run) -> int:
    remove_sources(run.folder, stale.key, [piece.source for piece in stale.pieces])
    return 1


def _units(_: object, run: Run) -> Iterator[Unit]:
    if run.units:  # a run that has nothing to add leaves the last one's ledger in place
        yield from units_of(run.ledger().planned())
