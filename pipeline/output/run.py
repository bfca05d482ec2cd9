"""A run's first step: reading what the folder holds, taking it, and saving the plan."""

import base64
import dataclasses
import os
import time
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from han_model.errors import Setting, UsageError
from pipeline.output.folder import DAMAGED, LABELS, LEDGER, REJECTS, RUNS, Folder, OwnedFolder
from pipeline.planning.ledger import EMPTY_LEDGER, Ledger
from pipeline.planning.tables import is_in, where, with_column
from pipeline.storage import read_bytes


@dataclass(frozen=True)
class Run:
    """All that the workers need to know. It is small, since it travels in the job's graph."""

    folder: OwnedFolder
    overwrite: bool
    about: dict[str, Any] = field(default_factory=dict)  # for the record
    profile: dict[str, Any] | None = None  # the model's output on its validation data
    started: float = field(default_factory=time.time)

    def ledger(self) -> Ledger:
        ledger = Ledger.from_bytes(read_bytes(self.folder / LEDGER))
        self.folder.check_owner()
        return ledger

    def save(self, ledger: Ledger) -> None:
        """Write down the plan, and remove what has no place in it."""
        folder, units = self.folder, set(pc.unique(ledger.rows["unit"]).to_pylist())
        # Listed before the ledger is saved, which proves that no later run's files are among them.
        unwanted = [f"{DAMAGED}/{unit}.json" for unit in folder.units(DAMAGED)]
        unwanted += unplanned_files(folder, units)
        unwanted += [f"{RUNS}/{run_id}.json" for run_id in folder.run_ids() if self.overwrite]
        folder.publish_bytes(LEDGER, ledger.to_bytes())
        for name in unwanted:
            folder.store.delete(folder / name)

    def finished(self) -> Ledger:
        """The ledger's rows that have output. A file that was not read whole has no version."""
        folder = self.folder
        if self.overwrite or not (done := folder.units(LABELS)):
            return EMPTY_LEDGER
        try:
            ledger = Ledger.from_bytes(read_bytes(folder / LEDGER))
        except (FileNotFoundError, pa.ArrowException, KeyError, TypeError):
            ledger = EMPTY_LEDGER
        if not ledger.settings:
            raise foreign_labels(folder)
        rows = where(ledger.rows, is_in(ledger.rows["unit"], done))
        if ledger.run_id in folder.run_ids():  # a run with a record has removed its stale rows
            rows = where(rows, pc.invert(rows["stale"]))
        marks = [
            folder.read_json(f"{DAMAGED}/{unit}.json") for unit in folder.units(DAMAGED) & done
        ]
        damaged = is_in(rows["source"], [base64.b64decode(one) for mark in marks for one in mark])
        rows = with_column(rows, "version", pc.if_else(damaged, None, rows["version"]))
        return dataclasses.replace(ledger, rows=rows)


def unplanned_files(folder: Folder, units: set[str]) -> list[str]:
    return [
        f"{one}/{unit}.parquet" for one in (LABELS, REJECTS) for unit in folder.units(one) - units
    ]


def foreign_labels(folder: Folder) -> UsageError:
    cause = f"{folder.path} holds labels that this job cannot add to: choose another output folder"
    return UsageError(cause, ", or replace them with ", Setting("overwrite", True))


def damage_mark(sources: list[str]) -> list[str]:
    return [base64.b64encode(os.fsencode(source)).decode() for source in sources]
