"""A run's last step: old rows out, new rows in, its record, and the success marker."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow.compute as pc

from pipeline.formats import REJECT_SCHEMA
from pipeline.monitoring.drift import Profile
from pipeline.output.adoption import FORMAT_1_DAMAGED
from pipeline.output.files import WaitingParquet
from pipeline.output.folder import (
    LABELS,
    LEDGER,
    REJECTS,
    RUNS,
    SET_ASIDE,
    SUCCESS,
    WAITING,
    OwnedFolder,
    unit_file,
    waiting_name,
)
from pipeline.output.journal import Step, carry_out
from pipeline.output.record import earlier_records, make_record, with_drift
from pipeline.output.rewrite import clashing, staying
from pipeline.planning.ledger import Ledger, State
from pipeline.planning.tables import with_column
from pipeline.storage import write_bytes

# Keeps `rejects/` readable when nothing was rejected.
_NO_REJECTS = f"{REJECTS}/empty.parquet"


def commit(
    folder: OwnedFolder,
    ledger: Ledger,
    overwrite: bool,
    profiles: Mapping[str, Profile | None],
    started: float,
) -> dict[str, Any]:
    """The ledger has been settled, and its outputs rewritten. No labels are read."""
    stays = staying(ledger)
    record = make_record(folder.run_id, ledger, stays, started)
    earlier = [] if overwrite else earlier_records(folder, folder.run_id)
    record = with_drift(record, earlier, profiles)

    old_out, new_in = _steps(folder, ledger, stays)
    if overwrite:
        old_out += [(f"{RUNS}/{run_id}.json", None) for run_id in folder.run_ids()]
    books = [
        _waiting(folder, LEDGER, _committed(ledger, stays, record).to_bytes()),
        _waiting(folder, f"{RUNS}/{folder.run_id}.json", json.dumps(record, indent=1).encode()),
    ]
    # Listed before the journal is published, which proves that no later run's files are among them.
    waiting = {*folder.names(WAITING), *folder.names(FORMAT_1_DAMAGED)}
    needed = {name for name, _ in (*old_out, *new_in, *books) if name.startswith(WAITING)}
    if not needed <= waiting:
        folder.check_owner()
        raise RuntimeError(f"files have been removed from {folder / WAITING}: run the job again")
    # A reader may miss rows while a commit is under way, but it never sees one twice.
    carry_out(folder, [old_out, new_in, books, [(name, None) for name in sorted(waiting - needed)]])
    folder.publish(SUCCESS, b"")
    return record


def _steps(
    folder: OwnedFolder, ledger: Ledger, stays: Collection[str]
) -> tuple[list[Step], list[Step]]:
    """Those that take rows out, and those that bring rows in."""
    old_out, new_in = list[Step](), list[Step]()
    for subfolder in (LABELS, REJECTS):
        there = folder.units(subfolder)
        for unit, output in ledger.outputs.items():
            name, waiting = unit_file(subfolder, unit), output.waiting.get(subfolder)
            if unit in stays and waiting:
                (new_in if output.state is State.WAITING else old_out).append((waiting, name))
            elif unit in there and (
                unit not in stays or (subfolder == REJECTS and not output.rejects)
            ):
                old_out.append(
                    (name, f"{SET_ASIDE}/{name}" if output.state is State.BROKEN else None)
                )
    if not folder.has(_NO_REJECTS):
        (empty := WaitingParquet(folder, folder.run_id, REJECT_SCHEMA)).close()
        new_in.append((empty.name, _NO_REJECTS))
    return old_out, new_in


def _committed(ledger: Ledger, stays: Collection[str], record: dict[str, Any]) -> Ledger:
    outputs = {u: ledger.outputs[u]._replace(state=State.PUBLISHED, waiting={}) for u in stays}
    names = pc.if_else(clashing(ledger.entries), None, ledger.entries["labelled_as"])
    entries = with_column(ledger.entries, "labelled_as", names)
    about = record["run_id"], record["settings"], record.get("model", ""), record["rows"]["total"]
    return Ledger(*about, outputs, entries)


def _waiting(folder: OwnedFolder, name: str, content: bytes) -> Step:
    write_bytes(folder / (waiting := waiting_name(folder.run_id, "book")), content)
    return waiting, name
