"""One labelling job, from checking the call to the run's record."""

import contextlib
import functools
import os
from collections.abc import Callable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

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
from pipeline.output.checks import check_call
from pipeline.output.folder import LOCK, OwnedFolder, new_run_id
from pipeline.output.rewrite import plan_rewrites
from pipeline.output.run import Run
from pipeline.planning.changes import Changes
from pipeline.planning.ledger import labelling_of
from pipeline.planning.listing import Paths, as_paths, survey_inputs
from pipeline.planning.settings import Settings
from pipeline.storage import is_local, store_for
from pipeline.storage.models import open_model

if TYPE_CHECKING:
    from pipeline.runners import Launch

_READ_OPTIONS = {field.name for field in fields(ReadOptions)}
_UNWRITABLE = (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError)


def label_corpus(
    inputs: Paths,
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    relabel: str | None = None,
    prune: bool = False,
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
    _check_keywords(output, overwrite, relabel, workers, device)
    read_options = ReadOptions(**{name: options.pop(name) for name in _READ_OPTIONS & set(options)})
    summary = SummaryOptions(**options)
    paths = [*(Setting("inputs", path) for path in inputs), Setting("output", output)]
    paths += [] if model in shipped_models() else [Setting("model", model)]

    with contextlib.ExitStack() as stack:

        @functools.cache
        def launch() -> "Launch":
            """Beam and PyTorch take seconds to import, so a plain local run puts this off."""
            from pipeline.runners import Request, prepare_launch

            request = Request(paths, device, workers)
            return stack.enter_context(prepare_launch(beam_options, request, Watcher(on_progress)))

        plain = (
            not beam_options and device != "cuda" and all(map(is_local, [*inputs, model, output]))
        )
        cores = (workers or usable_cores()) if plain else launch().workers
        folder = OwnedFolder(store_for(output).canonical(output), new_run_id())
        reference, checkpoint = open_model(model)
        labelling = labelling_of(reference.hash, read_options, summary)
        settings = Settings(
            folder.run_id, read_options, labelling, cores, relabel == "all", overwrite, prune
        )
        run = Run(folder, settings, checkpoint.training.get("validation", {}).get("profile"))
        listing = survey_inputs(inputs, read_options, folder.path)
        try:
            checked = check_call(
                folder,
                listing,
                settings,
                reference.path,
                checkpoint.scored,
                bool(relabel or overwrite),
            )
            stack.enter_context(folder.store.lock(folder / LOCK))
            ledger = run.begin()
        except BlockingIOError:
            raise UsageError(f"another run is writing to {output}: let it finish first") from None
        except _UNWRITABLE as error:
            raise UsageError(f"cannot write to {output} ({error}): choose another folder") from None

        notes = {
            "settings": labelling,
            "model": reference.path,
            "new_release_of_model": checked.new_release,
            "device": device,
            "workers": cores,
            "files": {
                "listed": len(listing.files),
                "passed_over": len(listing.passed_over),
                "passed_over_names": listing.passed_over[:NAMES_LISTED],
            },
        }
        ledger = replace(ledger, notes=notes)
        changes = Changes(listing, ledger, settings)
        if prune:
            unlisted = pc.unique(ledger.entries["source"].filter(changes.unlisted)).to_pylist()
            listing = replace(listing, gone=listing.find_gone(unlisted))
        if not changes and (plain or not launch().makes_template):
            settled = run.settled(run.planned(ledger, listing, {}), listing, Tally())
            if not plan_rewrites(folder, settled):
                return run.committed(settled, [])

        from pipeline.graph import ClassifyDocuments, build_graph

        classify = ClassifyDocuments(reference, launch().device, **options)
        if launch().local:  # only then can the launcher know which kernels the device will take
            notes["device"] = classify.handler.load_model().path
        run.hand_over(ledger, listing)
        build_graph(launch().pipeline, run, len(changes.suspects()[0]) > 0, checked.kept, classify)
        del listing, ledger, changes  # a million files need not stay in memory for the whole job
        pa.default_memory_pool().release_unused()
        return _run_graph(launch(), run)


def _check_keywords(
    output: str, overwrite: bool, relabel: str | None, workers: int | None, device: str
) -> None:
    if not output:
        raise UsageError("the output path is empty: give a folder")
    if relabel not in (None, "none", "all"):
        raise UsageError(Setting("relabel"), " must be none or all")
    if relabel and overwrite:
        raise UsageError(
            Setting("relabel"), " keeps rows, so it cannot go with ", Setting("overwrite")
        )
    if workers is not None and workers < 1:
        raise UsageError(Setting("workers"), " must be 1 or more")
    if device not in DEVICES:
        raise UsageError(Setting("device"), f" must be one of {', '.join(DEVICES)}")


def _run_graph(launch: "Launch", run: Run) -> dict[str, Any] | None:
    result = launch.pipeline.run()
    if not launch.waits:
        return None
    try:
        state = result.wait_until_finish()
    except KeyboardInterrupt:
        raise KeyboardInterrupt("the cluster's job may go on: cancel it there") from None
    try:
        return run.record()
    except FileNotFoundError:
        raise RuntimeError(f"the job ended as {state}, before its commit") from None
