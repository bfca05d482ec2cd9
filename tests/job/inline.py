"""The job's steps called one after another, for tests that need hundreds of runs."""

from pipeline.monitoring.counts import add_up
from pipeline.output.writer import UnitWriter
from pipeline.stages import read


def _label_unit(writer, batches, works):
    try:
        for batch in batches:
            for work in works:
                model = work.handler.load_model()
                (inferred,) = work.handler.run_inference(work.segment([batch]), model)
                (batch,) = work.summarise(inferred)
            writer.write(batch.records, batch.results, batch.paths)
            if batch.last:
                return writer.finish(batch.unit.entries, batch.changed, batch.labelling)
    finally:
        writer.discard()


def run_without_beam(monkeypatch):
    graphs = []

    def execute(launch, run):
        compares, kept, works = graphs.pop()
        compared = [run.compare(files) for files in run.suspects()] if compares else []
        tallies = []
        for unit in list(run.plan(compared)):
            batches = read.read_unit(unit, run.settings.options, kept)
            for part in (unit, *unit.then):
                tallies.append(_label_unit(UnitWriter(run.folder, part.key), batches, works))
        return run.commit([run.rewrite(task) for task in run.settle(add_up(tallies))])

    def build(pipeline, run, compares, kept, transforms):
        graphs.append((compares, kept, [transform._work for transform in transforms]))

    monkeypatch.setattr("pipeline.graph.build_graph", build)
    monkeypatch.setattr("pipeline.job._run_graph", execute)
