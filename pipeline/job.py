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
from pipeline.output.checks import check_call, check_free_for_trial
from pipeline.output.folder import LOCK, OwnedFolder, new_run_id
from pipeline.output.run import Run
from pipeline.planning.changes import Changes
from pipeline.planning.ledger import as_stored, labelling_of
from pipeline.planning.listing import Paths, as_paths, survey_inputs
from pipeline.planning.models import Models, name_models
from pipeline.planning.settings import Settings
from pipeline.storage import is_local, store_for
from pipeline.storage.models import open_model

if TYPE_CHECKING:
    from pipeline.runners import Launch

_READ_OPTIONS = {field.name for field in fields(ReadOptions)}
_SPARE_FILES = 1000  # that a trial lists beyond its records, since a file may have none
_UNWRITABLE = (PermissionError, NotADirectoryError, FileExistsError, FileNotFoundError)


def label_corpus(
    inputs: Paths,
    model: Models,
    output: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    relabel: str | None = None,
    prune: bool = False,
    limit: int | None = None,
    workers: int | None = None,
    device: str = "auto",
    beam_options: Any = (),
    on_progress: Callable[[float, int], None] = lambda share, records: None,
    **options: Any,
) -> dict[str, Any] | None:
    """Do what `han label` does, and return the run's record: None if the job is not waited for.

    `model` is a path, or several in a list or by name. `options` are those of `ReadOptions` and
    `SummaryOptions`, and `beam_options` are Beam's flags or its `PipelineOptions`. On a local run,
    `on_progress` gets the share of the work and the number of records that each batch adds.
    """
    inputs, models, output = as_paths(inputs), name_models(model), os.fspath(output)
    _check_keywords(output, overwrite, relabel, limit, workers, device)
    read_options = ReadOptions(**{name: options.pop(name) for name in _READ_OPTIONS & set(options)})
    summary = SummaryOptions(**options)
    paths = [*(Setting("inputs", path) for path in inputs), Setting("output", output)]
    paths += [Setting("model", path) for path in models.values() if path not in shipped_models()]

    with contextlib.ExitStack() as stack:

        @functools.cache
        def launch() -> "Launch":
            """Beam and PyTorch take seconds to import, so a plain local run puts this off."""
            from pipeline.runners import Request, prepare_launch

            request = Request(paths, device, workers)
            return stack.enter_context(prepare_launch(beam_options, request, Watcher(on_progress)))

        everywhere = [*inputs, *models.values(), output]
        plain = not beam_options and device != "cuda" and all(map(is_local, everywhere))
        cores = (workers or usable_cores()) if plain else launch().workers
        folder = OwnedFolder(store_for(output).canonical(output), new_run_id())
        opened = {name: open_model(path) for name, path in models.items()}
        references = {name: reference for name, (reference, _) in opened.items()}
        hashes = {name: reference.hash for name, reference in references.items()}
        where = {name: reference.path for name, reference in references.items()}
        scored = "" in opened and opened[""][1].scored
        labelling = labelling_of(hashes, read_options, summary, limit=limit)
        choices = relabel == "all", overwrite, prune
        settings = Settings(
            folder.run_id, read_options, labelling, cores, *choices, plain or launch().local
        )
        profiles = {
            name: checkpoint.training.get("validation", {}).get("profile")
            for name, (_, checkpoint) in opened.items()
        }
        run = Run(folder, settings, profiles)
        del opened
        listing = survey_inputs(inputs, read_options, folder.path, limit and limit + _SPARE_FILES)
        try:
            kept, new_releases, stored = check_call(
                folder, listing, settings, where, scored, bool(relabel or overwrite)
            )
            stack.enter_context(folder.store.lock(folder / LOCK))
            ledger = run.begin(stored)
        except BlockingIOError:
            raise UsageError(f"another run is writing to {output}: let it finish first") from None
        except _UNWRITABLE as error:
            raise UsageError(f"cannot write to {output} ({error}): choose another folder") from None

        if limit:  # a full run may have come between the check and the lock
            check_free_for_trial(folder, ledger)
        notes = {
            "settings": labelling,
            "model": as_stored(where),
            "new_release_of_model": bool(new_releases),
            "new_releases": new_releases,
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
        if not (changes or limit) and (plain or not launch().makes_template):
            settled = run.settled(run.planned(ledger, listing, changes, {}), listing, Tally())
            if not run.rewrites(settled):
                return run.committed(settled, [])

        from pipeline.graph import ClassifyDocuments, build_graph

        stages = [
            ClassifyDocuments(reference, launch().device, name=name, **options)
            for name, reference in references.items()
        ]
        for stage in stages if launch().local else ():  # so a model that cannot load starts no job
            stage.handler.load_model()
        if not launch().local:
            launch().expect(0 if limit else changes.work())
        run.hand_over(ledger, listing)
        build_graph(launch().pipeline, run, len(changes.suspects()[0]) > 0, kept, stages)
        del listing, ledger, stored, changes  # a million files need not stay for the whole job
        pa.default_memory_pool().release_unused()
        return _run_graph(launch(), run)


def _check_keywords(
    output: str,
    overwrite: bool,
    relabel: str | None,
    limit: int | None,
    workers: int | None,
    device: str,
) -> None:
    if not output:
        raise UsageError("the output path is empty: give a folder")
    if relabel not in (None, "none", "all"):
        raise UsageError(Setting("relabel"), " must be none or all")
    if relabel and overwrite:
        raise UsageError(
            Setting("relabel"), " keeps rows, so it cannot go with ", Setting("overwrite")
        )
    for name, count in ("limit", limit), ("workers", workers):
        if count is not None and count < 1:
            raise UsageError(Setting(name), " must be 1 or more")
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
