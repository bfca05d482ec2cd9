"""A run's first step: taking the folder, and planning what it lacks."""

import dataclasses
import json
import time
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from han_model.errors import UsageError
from pipeline.formats import ReadOptions
from pipeline.monitoring.counts import NAMES_LISTED
from pipeline.output.folder import (
    DAMAGED,
    LABELS,
    REJECTS,
    RUNS,
    Folder,
    OwnedFolder,
    new_run_id,
)
from pipeline.output.ledger import LEDGER_SCHEMA, Ledger, compare, finished_rows, load_ledger
from pipeline.planning.listing import FILES_SCHEMA, Inputs
from pipeline.planning.units import plan_units

_NO_INPUTS = Inputs(FILES_SCHEMA.empty_table(), [])


@dataclass(frozen=True)
class Run:
    """All that the workers need to know. It is small, since it travels in the job's graph."""

    folder: OwnedFolder
    settings: dict[str, Any]
    kept: pa.Schema
    started: float
    units: int | None  # None where the caller's own pipeline plans them
    stale_units: int
    input_bytes: float
    files: dict[str, Any]
    about: dict[str, Any] = dataclasses.field(default_factory=dict)  # more for the record
    validation: dict[str, Any] | None = None  # from the model's training record

    def ledger(self) -> Ledger:
        ledger = load_ledger(self.folder)
        self.folder.check_owner()
        if not ledger or ledger.run_id != self.folder.run_id:
            raise RuntimeError(f"the ledger in {self.folder.path} was replaced: run the job again")
        return ledger

    def remove_strays(self) -> None:
        """Delete what an overtaken run was still copying into place when this one began."""
        if self.units:
            listed = _unit_files(self.folder)  # before the ledger proves that we are the owner
            for name in _unplanned(listed, self.ledger().rows):
                self.folder.store.delete(self.folder / name)


def _unit_files(folder: Folder) -> list[tuple[str, str]]:
    return [(inner, unit) for inner in (LABELS, REJECTS) for unit in sorted(folder.units(inner))]


def _unplanned(files: list[tuple[str, str]], rows: pa.Table) -> list[str]:
    planned = set(pc.unique(rows["unit"]).to_pylist())
    return [f"{inner}/{unit}.parquet" for inner, unit in files if unit not in planned]


def check_folder(
    folder: Folder, settings: dict[str, Any] | None, overwrite: bool, with_rows: bool = True
) -> tuple[Ledger | None, set[str]]:
    """The ledger to go on from and its finished units. Refuses a folder that is not this job's.

    A job without `settings` cannot resume.
    """
    done = folder.units(LABELS)
    if overwrite or not done:
        return None, set()
    ledger = load_ledger(folder, with_rows)
    ways_on = "choose another output folder, or pass --overwrite to replace them"
    if ledger is None or not ledger.settings or settings is None:
        raise UsageError(f"{folder.path} holds labels that this job cannot add to: {ways_on}")
    if differences := [
        f"{name} {json.dumps(before)}, not {json.dumps(settings.get(name))}"
        for name, before in ledger.settings.items()
        if before != settings.get(name)
    ]:
        raise UsageError(
            f"{folder.path} holds labels made with {'; '.join(differences)}: "
            f"repeat those settings, {ways_on}"
        )
    return ledger, done


def begin_run(
    path: str,
    overwrite: bool,
    settings: dict[str, Any] | None = None,
    inputs: Inputs = _NO_INPUTS,
    options: ReadOptions | None = None,
    kept: pa.Schema | None = None,
    workers: int = 1,
) -> Run:
    """Take the folder, write down the work that is missing, and remove what has no place."""
    started, folder = time.time(), OwnedFolder(path, new_run_id())
    # A refusal must leave the folder as it was.
    check_folder(folder, settings, overwrite, with_rows=False)
    folder.take()
    earlier, done = check_folder(folder, settings, overwrite)
    rows = finished_rows(earlier, folder, done) if earlier else LEDGER_SCHEMA.empty_table()
    kept = earlier.kept if earlier else kept or pa.schema([])
    rows, new_files, leftovers = compare(rows, inputs.files)
    plan = plan_units(new_files, leftovers, options or ReadOptions(), workers, folder.run_id)
    stale_units = pc.count_distinct(rows["unit"].filter(rows["stale"])).as_py()

    # Listed before the ledger is saved, which proves that no later run's files are among them.
    unwanted = _unplanned(_unit_files(folder), rows)
    if overwrite:
        unwanted += [f"{RUNS}/{run_id}.json" for run_id in folder.run_ids()]
    if len(plan) or stale_units or unwanted or not earlier:
        unwanted += [f"{DAMAGED}/{unit}.json" for unit in folder.units(DAMAGED)]
        planned = plan.append_column("stale", pa.repeat(False, len(plan)))
        Ledger(folder.run_id, settings or {}, kept, pa.concat_tables([rows, planned])).save(folder)
        for name in unwanted:
            folder.store.delete(folder / name)

    files = {
        "listed": len(inputs.files),
        "to_read": len(new_files) + pc.count_distinct(leftovers["source"]).as_py(),
        "passed_over": len(inputs.passed_over),
        "passed_over_names": inputs.passed_over[:NAMES_LISTED],
    }
    units = pc.count_distinct(plan["unit"]).as_py() if settings else None
    input_bytes = float((plan["size"].to_numpy() / plan["parts"].to_numpy()).sum())
    return Run(folder, settings or {}, kept, started, units, stale_units, input_bytes, files)
