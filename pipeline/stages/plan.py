"""From the listing and the ledger to work units."""

from typing import Any

import apache_beam as beam

from pipeline.output.run import Run


class PlanUnits(beam.PTransform):
    """If any file may hold content that is done, the workers first compare it."""

    def __init__(self, run: Run, compares: bool) -> None:
        super().__init__()
        self._run, self._compares = run, compares

    def expand(self, begin: Any) -> beam.PCollection:
        run, start = self._run, begin | beam.Impulse()
        if not self._compares:
            return start | "Plan" >> beam.FlatMap(lambda _: run.plan([]))
        return (
            start
            | "FindSuspects" >> beam.FlatMap(lambda _: run.suspects())
            | beam.Reshuffle()
            | "Compare" >> beam.Map(run.compare)
            | beam.combiners.ToList()
            | "Plan" >> beam.FlatMap(run.plan)
        )
