"""The commit of a caller's own pipeline, whose units were planned without the folder."""

from dataclasses import replace
from typing import Any

from han_model.errors import Setting, UsageError
from pipeline.monitoring.counts import Tally
from pipeline.output.folder import JOURNALS, LABELS, LOCK, Folder, OwnedFolder, run_of_waiting
from pipeline.output.inventory import read_receipts
from pipeline.output.run import Run
from pipeline.planning.entries import to_table
from pipeline.planning.ledger import State, options_of
from pipeline.planning.listing import Listing
from pipeline.planning.settings import Settings
from pipeline.planning.tables import is_in, where


def check_empty(folder: Folder, overwrite: bool) -> None:
    if not overwrite and folder.units(LABELS):
        cause = f"{folder.path} holds labels: choose another folder, or replace them with "
        raise UsageError(cause, Setting("overwrite", True))


def commit_unplanned(tally: Tally, folder: Folder, overwrite: bool) -> dict[str, Any]:
    """Only now does the run take the folder. From there on, its steps are those of any run."""
    if not tally.receipts:
        raise RuntimeError("no batch reached WriteLabels, so the folder is left as it was")
    run_id = run_of_waiting(max(tally.receipts))
    owned = OwnedFolder(folder.path, run_id)
    with folder.store.lock(folder / LOCK):
        if folder.has(f"{JOURNALS}/{run_id}") or run_id in folder.run_ids():  # this is a retry
            return Run(owned, Settings(run_id)).commit([])
        check_empty(folder, overwrite)
        (output,) = read_receipts(folder, tally.receipts[:1])[0].outputs.values()
        labelling = output.labelling
        run = Run(owned, Settings(run_id, options_of(labelling), labelling, overwrite=overwrite))
        # Nothing that a stopped run has left is part of this one.
        ledger, none = run.begin(), to_table([])
        left = [unit for unit, one in ledger.outputs.items() if one.state is State.WAITING]
        entries = where(ledger.entries, ~is_in(ledger.entries["unit"], left))
        notes = {"settings": labelling, "files": {}}
        ledger = replace(ledger, entries=entries, pending=none, planned=none, notes=notes)
        ledger = run.settled(ledger, Listing(), tally)
        return run.committed(ledger, map(run.rewrite, run.rewrites(ledger)))
