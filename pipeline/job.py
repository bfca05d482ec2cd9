"""One labelling job, from checking the call to the run's record."""

import contextlib
import functools
import os
from collections.abc import Callable
from dataclasses import fields, replace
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
from pipeline.output.folder import LABELS, LOCK, OwnedFolder, new_run_id
from pipeline.output.inventory import load_ledger
from pipeline.output.rewrite import plan_rewrites
from pipeline.output.run import Run
from pipeline.output.schema import kept_fields
from pipeline.planning.checks import check_labelling, check_matches, is_new_release
from pipeline.planning.diff import Changes, Settings
from pipeline.planning.ledger import Ledger, State, labelling_of
from pipeline.planning.listing import Listing, Paths, as_paths, survey_inputs
from pipeline.planning.tables import first_index
from pipeline.storage import is_local, store_for
from pipeline.storage.models import open_model

RELABEL_CHOICES = ("none", "all")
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
    if not output:
        raise UsageError("the output path is empty: give a folder")
    if workers is not None and workers < 1:
        raise UsageError(Setting("workers"), " must be 1 or more")
    if device not in DEVICES:
        raise UsageError(Setting("device"), f" must be one of {', '.join(DEVICES)}")
    if relabel not in (None, *RELABEL_CHOICES) or (relabel and overwrite):
        raise UsageError(
            Setting("relabel"), " takes none or all, and does not go with ", Setting("overwrite")
        )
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
        labelling = labelling_of(reference.hash, read_options, summary)
        settings = Settings(
            folder.run_id, read_options, labelling, cores, relabel == "all", overwrite, prune
        )
        run = Run(folder, settings, checkpoint.training.get("validation", {}).get("profile"))
        listing = survey_inputs(inputs, read_options, folder.path)
        try:
            # A refusal must leave the folder as it was, so all checks come before it is taken.
            kept, new_release = _check(listing, run, reference.path, bool(relabel or overwrite))
            stack.enter_context(folder.store.lock(folder / LOCK))
            ledger = run.begin()
        except BlockingIOError:
            raise UsageError(f"another run is writing to {output}: let it finish first") from None
        except _UNWRITABLE as error:
            raise UsageError(
                f"cannot write to {output} ({error}): choose another folder"
            ) from error
        files = {
            "listed": len(listing.files),
            "passed_over": len(listing.passed_over),
            "passed_over_names": listing.passed_over[:NAMES_LISTED],
        }
        notes = {
            "settings": labelling,
            "model": reference.path,
            "new_release_of_model": new_release,
        }
        ledger = replace(
            ledger, notes={**notes, "device": device, "workers": cores, "files": files}
        )
        changes = Changes(listing, ledger, settings)
        if prune:
            unlisted = pc.unique(ledger.entries["source"].filter(changes.unlisted)).to_pylist()
            listing = replace(listing, gone=listing.find_gone(unlisted))
        if not (changes or (not plain and launch().makes_template)):
            settled = run.settled(run.planned(ledger, listing, {}), listing, Tally())
            if not plan_rewrites(folder, settled):
                return run.committed(settled, [])

        from pipeline.graph import ClassifyDocuments, build_graph

        classify = ClassifyDocuments(reference, launch().device, **options)
        # Only a local run can know which kernels its device will take.
        ledger.notes["device"] = (
            classify.handler.load_model().path if launch().local else launch().device
        )
        run.hand_over(ledger, listing)
        build_graph(launch().pipeline, run, len(changes.suspects()[0]) > 0, kept, classify)
        del listing, ledger, changes  # a million files need not stay in memory for the whole job
        pa.default_memory_pool().release_unused()
        return _run_graph(launch(), run)


def _check(listing: Listing, run: Run, model: str, may_differ: bool) -> tuple[pa.Schema, bool]:
    """The kept fields' types, and whether the model is a new release of the folder's own."""
    settings, ledger = run.settings, load_ledger(run.folder, may_differ)
    check_matches(listing, ledger)
    known = {} if settings.overwrite else _kept_types(ledger, settings.options)
    # A call that has worked on one of these files is right, whatever has become of the file since.
    proven = ledger.labelling == settings.labelling and len(known) == len(settings.options.keep)
    sources = pa.chunked_array(
        [*listing.files["source"].chunks, list(map(os.fsencode, listing.unreadable))], pa.binary()
    )
    proven = proven and bool((first_index(ledger.entries["source"], sources) >= 0).any())
    kept = (Listing() if proven else listing).check(settings.options, known=known)
    if may_differ or ledger.labelling == settings.labelling or not run.folder.units(LABELS):
        return kept, False
    if not (new_release := is_new_release(ledger, settings.labelling, model)):
        check_labelling(ledger, settings.labelling)
    return kept, new_release


def _kept_types(ledger: Ledger, options: ReadOptions) -> dict[str, pa.DataType]:
    """As the folder has them: all its published files have one schema."""
    published = (one.schema for one in ledger.outputs.values() if one.state is State.PUBLISHED)
    columns = kept_fields(schema := next(published, pa.schema([])))
    return {
        name: schema.field(columns[name]).type for name in options.kept_types() if name in columns
    }


def _run_graph(launch: Any, run: Run) -> dict[str, Any] | None:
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
