"""One labelling job, from checking the call to the run's record."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa
from apache_beam.options.pipeline_options import PipelineOptions

from han_model.errors import UsageError
from pipeline.formats import ReadOptions
from pipeline.graph import build_graph
from pipeline.monitoring.counts import Tally
from pipeline.output.commit import commit
from pipeline.output.folder import LOCK, RUNS, Folder
from pipeline.output.run import Run, begin_run
from pipeline.planning.listing import Paths, as_paths, list_inputs
from pipeline.runners import prepare_launch
from pipeline.runners.flags import parse_beam_flags
from pipeline.stages import workers as progress
from pipeline.stages.classify import ClassifyDocuments
from pipeline.storage import store_for

_READ_OPTIONS = {field.name for field in dataclasses.fields(ReadOptions)}
_UNWRITABLE = (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError)


def label_corpus(
    inputs: Paths,
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    workers: int | None = None,
    device: str = "auto",
    beam_options: PipelineOptions | Sequence[str] = (),
    on_progress: Callable[[float, int], None] = lambda share, records: None,
    **options: Any,
) -> dict[str, Any] | None:
    """Do what `han label` does, and return the run's record: None if the job is not waited for.

    `options` are those of `ReadOptions` and `SummaryOptions`. On a local run, `on_progress` gets
    the share of the work and the number of records that each batch adds.
    """
    if not isinstance(beam_options, PipelineOptions):
        beam_options = parse_beam_flags(beam_options)
    if not (path := os.fspath(output)):
        raise UsageError("the output path is empty: give a folder")
    inputs, model = as_paths(inputs), os.fspath(model)
    reading = ReadOptions(**{name: options.pop(name) for name in _READ_OPTIONS & set(options)})

    with contextlib.ExitStack() as stack:
        launch = stack.enter_context(
            prepare_launch(beam_options, inputs, model, path, workers, device)
        )
        folder = Folder(store_for(path).canonical(path))
        classify = ClassifyDocuments(model, launch.device, **options)
        listed = list_inputs(inputs, reading, folder.path)
        kept = listed.check(reading)
        handler = classify.handler
        settings = {"model": handler.model.hash, **vars(reading), **vars(handler.options)}
        settings = json.loads(json.dumps(settings))  # as the ledger will give them back
        try:
            stack.enter_context(folder.store.lock(folder / LOCK))
            run = begin_run(folder.path, overwrite, settings, listed, reading, kept, launch.workers)
        except BlockingIOError:
            raise UsageError(f"another run is writing to {path}: let it finish first") from None
        except _UNWRITABLE as error:
            raise UsageError(f"cannot write to {path} ({error}): choose another folder") from error
        del listed  # a million files need not stay in memory for the whole job
        pa.default_memory_pool().release_unused()
        # Only a local run can know which kernels its device will take.
        device = handler.load_model().path if launch.local and run.units else launch.device
        about = {"model": handler.model.path, "device": device, "workers": launch.workers}
        run = dataclasses.replace(run, about=about, validation=handler.validation)
        if not (run.units or run.stale_units or launch.makes_template):
            return commit(run, Tally())

        build_graph(launch.pipeline, run, reading, classify)
        total = max(run.input_bytes, 1)
        with progress.watching(run.folder.run_id, lambda size, n: on_progress(size / total, n)):
            result = launch.pipeline.run()
            if not launch.waits:
                return None
            try:
                state = result.wait_until_finish()
            except KeyboardInterrupt:
                raise KeyboardInterrupt("the cluster's job may go on: cancel it there") from None
        return _record(run, state)


def _record(run: Run, state: str) -> dict[str, Any]:
    try:
        return dict(run.folder.read_json(f"{RUNS}/{run.folder.run_id}.json"))
    except FileNotFoundError:
        raise RuntimeError(f"the job ended as {state}, before its commit") from None
