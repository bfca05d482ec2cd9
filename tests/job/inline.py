"""The job's steps called one after another, for tests that need hundreds of runs."""

from pipeline.monitoring.counts import add_up
from pipeline.output.writer import UnitWriter
from pipeline.stages import classify, read


def run_without_beam(monkeypatch):
    graphs = []

    def execute(launch, run):
        compares, kept, handler = graphs.pop()
        compared = [run.compare(files) for files in run.suspects()] if compares else []
        tallies = []
        for unit in list(run.plan(compared)):
            writer = UnitWriter(run.folder, unit.key)
            try:
                for batch in read.read_unit(unit, run.settings.options, kept):
                    segmented = classify._segment([batch], handler)
                    (inferred,) = handler.run_inference(segmented, handler.load_model())
                    (done,) = classify._summarise(inferred, handler)
                    writer.write(done.records, done.results)
                tallies.append(writer.finish(done.unit.entries, done.labelling))
            finally:
                writer.discard()
        return run.commit([run.rewrite(task) for task in run.settle(add_up(tallies))])

    def build(pipeline, run, compares, kept, transform):
        graphs.append((compares, kept, transform.handler))

    monkeypatch.setattr("pipeline.graph.build_graph", build)
    monkeypatch.setattr("pipeline.job._run_graph", execute)
