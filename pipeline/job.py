"""One labelling job, from checking the call to the run's record."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from han_model.checkpoint import shipped_models
from han_model.errors import Setting, UsageError
from han_model.runtime.devices import DEVICES
from han_model.runtime.threads import usable_cores
from han_model.summary.options import SummaryOptions
from pipeline.formats import ReadOptions
from pipeline.monitoring.counts import NAMES_LISTED, Tally
from pipeline.monitoring.progress import Watcher
from pipeline.output.commit import commit
from pipeline.output.folder import LOCK, RUNS, OwnedFolder, new_run_id
from pipeline.output.run import Run
from pipeline.planning.diff import Settings, plan
from pipeline.planning.listing import Paths, as_paths, list_inputs
from pipeline.storage import is_local, store_for
from pipeline.storage.models import open_model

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
    beam_options: Any = (),
    on_progress: Callable[[float, int], None] = lambda share, records: None,
    **options: Any,
) -> dict[str, Any] | None:
    """Do what `han label` does, and return the run's record: None if the job is not waited for.

    `options` are those of `ReadOptions` and `SummaryOptions`, and `beam_options` are Beam's flags
    or its `PipelineOptions`. On a local run, `on_progress` gets the share of the work and the
    number of records that each batch adds.
    """
    inputs, model, output = as_paths(inputs), os.fspath(model), os.fspath(output)
    if not output:
        raise UsageError("the output path is empty: give a folder")
    if workers is not None and workers < 1:
        raise UsageError(Setting("workers"), " must be 1 or more")
    if device not in DEVICES:
        raise UsageError(Setting("device"), f" must be one of {', '.join(DEVICES)}")
    read_options = ReadOptions(**{name: options.pop(name) for name in _READ_OPTIONS & set(options)})
    summary = SummaryOptions(**options)
    paths = [*(Setting("inputs", path) for path in inputs), Setting("output", output)]
    paths += [] if model in shipped_models() else [Setting("model", model)]

    with contextlib.ExitStack() as stack:

        @functools.cache
        def launch() -> Any:
            """Beam and PyTorch take seconds to import, so a plain local run puts this off."""
            from pipeline.runners import Request, prepare_launch

            request = Request(paths, device, workers)
            return stack.enter_context(prepare_launch(beam_options, request, Watcher(on_progress)))

        plain = not beam_options and device != "cuda" and all(is_local(str(p)) for p in paths)
        cores = (workers or usable_cores()) if plain else launch().workers
        folder = OwnedFolder(store_for(output).canonical(output), new_run_id())
        reference, checkpoint = open_model(model)
        listing = list_inputs(inputs, read_options, folder.path)
        labelling = json.loads(
            json.dumps({"model": reference.hash, **vars(read_options), **vars(summary)})
        )
        settings = Settings(
            folder.run_id, read_options, listing.check(read_options), labelling, cores
        )
        run = Run(
            folder, overwrite, profile=checkpoint.training.get("validation", {}).get("profile")
        )
        try:
            stack.enter_context(folder.store.lock(folder / LOCK))
            plan(dataclasses.replace(listing, files=listing.files[:0]), run.finished(), settings)
            folder.take()  # only now, since a refusal must leave the folder as it was
            ledger, pieces = plan(listing, run.finished(), settings)
            run.save(ledger)
        except BlockingIOError:
            raise UsageError(f"another run is writing to {output}: let it finish first") from None
        except _UNWRITABLE as error:
            raise UsageError(
                f"cannot write to {output} ({error}): choose another folder"
            ) from error
        files = {
            "listed": len(listing.files),
            "to_read": pc.count_distinct(pieces["source"]).as_py(),
            "passed_over": len(listing.passed_over),
            "passed_over_names": listing.passed_over[:NAMES_LISTED],
        }
        run.about.update(
            settings=labelling, model=reference.path, device=device, workers=cores, files=files
        )
        if not (len(pieces) or len(ledger.stale()) or (not plain and launch().makes_template)):
            return commit(Tally(), run)

        from pipeline.graph import ClassifyDocuments, ReadUnits, build_graph

        read = ReadUnits(read_options, ledger.kept)
        del listing, ledger, pieces  # a million files need not stay in memory for the whole job
        pa.default_memory_pool().release_unused()
        classify = ClassifyDocuments(reference, launch().device, **options)
        if launch().local:  # only then can the launcher know which kernels the device will take
            run.about["device"] = classify.handler.load_model().path
        build_graph(launch().pipeline, run, read, classify)
        result = launch().pipeline.run()
        if not launch().waits:
            return None
        try:
            state = result.wait_until_finish()
            return dict(folder.read_json(f"{RUNS}/{folder.run_id}.json"))
        except KeyboardInterrupt:
            raise KeyboardInterrupt("the cluster's job may go on: cancel it there") from None
        except FileNotFoundError:
            raise RuntimeError(f"the job ended as {state}, before its commit") from None
