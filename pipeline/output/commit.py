"""A run's last step: old rows out, new rows in, its record, and the success marker."""

import json
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pyarrow.compute as pc

from pipeline.formats import REJECT_SCHEMA
from pipeline.monitoring.drift import find_drift
from pipeline.output import journal
from pipeline.output.files import WaitingParquet
from pipeline.output.folder import (
    LABELS,
    LEDGER,
    REJECTS,
    RUNS,
    SET_ASIDE,
    SUCCESS,
    WAITING,
    Folder,
    OwnedFolder,
    run_of,
    unit_file,
    waiting_name,
)
from pipeline.output.inventory import FORMAT_1_DAMAGED
from pipeline.output.rewrite import clashing, staying
from pipeline.planning.ledger import FORMAT_VERSION, Ledger, State
from pipeline.planning.tables import with_column
from pipeline.storage import write_bytes

# Keeps `rejects/` readable when nothing was rejected.
_NO_REJECTS = f"{REJECTS}/empty.parquet"
_TOLERATED_REJECTS = 0.1  # more than this is a wrong call or a broken export, not a few bad records
_RECORDS_READ = 30  # enough to find a week of runs that are large enough to compare with


def commit(
    folder: OwnedFolder,
    ledger: Ledger,
    overwrite: bool,
    profile: dict[str, Any] | None,
    started: float,
) -> dict[str, Any]:
    """The ledger has been settled, and its outputs rewritten. No labels are read."""
    stays = staying(ledger)
    record = _record(folder.run_id, ledger, set(stays), overwrite, started)
    earlier = [] if overwrite else earlier_records(folder, folder.run_id)
    same_model = [
        one for one in earlier if one["settings"].get("model") == record["settings"].get("model")
    ]
    record["drift"] = find_drift(record, same_model, profile)

    there = {unit_file(one, unit) for one in (LABELS, REJECTS) for unit in folder.units(one)}
    # A reader may miss rows while a commit is under way, but it never sees one twice.
    old_out: list[journal.Step] = []
    new_in: list[journal.Step] = []
    for unit, output in ledger.outputs.items():
        for subfolder in (LABELS, REJECTS):
            name, waiting = unit_file(subfolder, unit), output.waiting.get(subfolder)
            if unit in stays and waiting:
                (new_in if output.state is State.WAITING else old_out).append((waiting, name))
            elif output.state is State.BROKEN and not overwrite:
                old_out.append((name, f"{SET_ASIDE}/{name}"))
            elif name in there and (
                unit not in stays or (subfolder == REJECTS and not output.rejects)
            ):
                old_out.append((name, None))
    old_out += [
        (f"{RUNS}/{run_id}.json", None) for run_id in (folder.run_ids() if overwrite else ())
    ]
    if not folder.has(_NO_REJECTS):
        (empty := WaitingParquet(folder, folder.run_id, REJECT_SCHEMA)).close()
        new_in.append((empty.name, _NO_REJECTS))

    entries = ledger.entries
    entries = with_column(
        entries, "labelled_as", pc.if_else(clashing(entries), None, entries["labelled_as"])
    )
    outputs = {
        unit: ledger.outputs[unit]._replace(state=State.PUBLISHED, waiting={}) for unit in stays
    }
    done = Ledger(
        folder.run_id,
        record["settings"],
        record.get("model", ""),
        record["rows"]["total"],
        outputs,
        entries,
    )
    books: list[journal.Step] = []
    contents = {
        LEDGER: done.to_bytes(),
        f"{RUNS}/{folder.run_id}.json": json.dumps(record, indent=1).encode(),
    }
    for name, content in contents.items():
        write_bytes(folder / (waiting := waiting_name(folder.run_id, "book")), content)
        books.append((waiting, name))
    # Listed before the journal is published, which proves that no later run's files are among them.
    moved = {source for source, _ in (*old_out, *new_in, *books)}
    scraps = [
        name
        for one in (WAITING, FORMAT_1_DAMAGED)
        for name in folder.names(one)
        if name not in moved
    ]
    journal.carry_out(folder, [old_out, new_in, books, [(name, None) for name in scraps]])
    folder.publish(SUCCESS, b"")
    return record


def earlier_records(folder: Folder, run_id: str) -> list[dict[str, Any]]:
    """The latest few records but this run's own."""
    records = folder.records(_RECORDS_READ + 1).items()
    found = [record for earlier, record in records if record and earlier != run_id]
    return sorted(found, key=lambda record: record["started"])


def _record(
    run_id: str, ledger: Ledger, stays: set[str], overwrite: bool, started: float
) -> dict[str, Any]:
    def units(state: State) -> list[str]:
        return sorted(unit for unit, output in ledger.outputs.items() if output.state is state)

    def rows(units: Iterable[str]) -> int:
        return sum(ledger.outputs[unit].rows for unit in units if unit in stays)

    total, found, new = rows(stays), rows(units(State.FOUND)), units(State.WAITING)
    added = max(rows(new) + found, total - ledger.rows)
    record = {
        "format_version": FORMAT_VERSION,
        "run_id": run_id,
        "han_pipeline": version("han-pipeline"),
        "started": datetime.fromtimestamp(started, UTC).isoformat(),
        "seconds": round(time.time() - started, 3),
        **ledger.notes,
        "rows": {
            "before": ledger.rows,
            "added": added,
            "removed": ledger.rows + added - total,
            "total": total,
            "found": found,
        },
        "finishes": sorted({run_of(unit) for unit in new} - {run_id}),
        "set_aside": [] if overwrite else [unit_file(LABELS, unit) for unit in units(State.BROKEN)],
    }
    counts = record["counts"]
    problems = {
        "a file could not be read to its end": bool(record["damaged_files"]),
        "a file of labels was damaged": bool(record["set_aside"]),
        "over a tenth of the records were rejected": counts["rejected"]
        > _TOLERATED_REJECTS * counts["read"],
        "no record was labelled": not counts["labelled"]
        and bool(counts["read"] or (counts["units"] and not total)),
    }
    return {**record, "problems": [problem for problem, found in problems.items() if found]}
