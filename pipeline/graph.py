"""The whole job as a Beam graph."""

import apache_beam as beam
import pyarrow as pa

from pipeline.output.run import Run
from pipeline.stages.classify import ClassifyDocuments
from pipeline.stages.commit import CommitRun
from pipeline.stages.plan import PlanUnits
from pipeline.stages.read import ReadUnits
from pipeline.stages.write import WriteUnits


def build_graph(
    pipeline: beam.Pipeline,
    run: Run,
    compares: bool,
    kept: pa.Schema,
    models: list[ClassifyDocuments],
) -> None:
    """Only units are shuffled. From reading to writing is one fused stage of Arrow batches."""
    batches = pipeline | PlanUnits(run, compares) | ReadUnits(run.settings.options, kept)
    for classify in models:
        batches |= classify
    _ = batches | WriteUnits(run.folder) | CommitRun(run)
