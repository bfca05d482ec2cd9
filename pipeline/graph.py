"""The whole job as a Beam graph."""

import apache_beam as beam

from pipeline.output.commit import commit
from pipeline.output.run import Run
from pipeline.stages.classify import ClassifyDocuments
from pipeline.stages.plan import PlanUnits
from pipeline.stages.read import ReadUnits
from pipeline.stages.write import WriteUnits


def build_graph(
    pipeline: beam.Pipeline, run: Run, read: ReadUnits, classify: ClassifyDocuments
) -> None:
    """Only units are shuffled. From reading to writing is one fused stage of Arrow batches."""
    tally = pipeline | PlanUnits(run) | read | classify | WriteUnits(run.folder)
    _ = tally | "Commit" >> beam.Map(commit, run)
