"""From the finished units to the run's record."""

import apache_beam as beam

from pipeline.output.run import Run


class CommitRun(beam.PTransform):
    """Given the units' tally. The files that must lose rows or widen are rewritten in parallel."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run

    def expand(self, tally: beam.PCollection) -> beam.PCollection:
        return (
            tally
            | "Settle" >> beam.FlatMap(self._run.settle)
            | beam.Reshuffle()
            | "Rewrite" >> beam.Map(self._run.rewrite)
            | beam.combiners.ToList()
            | "Commit" >> beam.Map(self._run.commit)
        )
