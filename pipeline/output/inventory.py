"""What a folder really holds: its ledger, set right by the files that are there."""

import base64
import json
import os
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from han_model.errors import Setting, UsageError
from pipeline.formats.options import layout
from pipeline.formats.values import printable
from pipeline.monitoring.counts import frequencies
from pipeline.output.files import UnreadableOutput, batches_of, opened
from pipeline.output.folder import (
    LABELS,
    LEDGER,
    REJECTS,
    WAITING,
    Folder,
    run_of,
    run_of_waiting,
    unit_file,
)
from pipeline.output.writer import RECEIPT
from pipeline.planning.entries import Entry, from_table, to_table
from pipeline.planning.ledger import Ledger, Output, State, options_of
from pipeline.planning.replacing import accept
from pipeline.planning.tables import is_in, where
from pipeline.storage import in_parallel

# Where format 1 named the inputs that it could not read to their end, and how it split files.
FORMAT_1_DAMAGED = "_han/damaged"
_FORMAT_1_RULES = {"range": "range", "stripe": f"stripe/{2**20}"}


class _Contents(NamedTuple):
    schema: pa.Schema
    rows: Counter[str]  # by source
    rejects: Counter[str]


def load_ledger(folder: Folder, or_start_again: bool) -> Ledger:
    """Labels with no ledger were made with settings that are unknown, so the caller must say."""
    try:
        ledger = Ledger.from_bytes(folder.read(LEDGER))
    except (FileNotFoundError, NotADirectoryError, pa.ArrowException, KeyError, TypeError):
        ledger = Ledger()
    if not (or_start_again or ledger.labelling or ledger.notes) and folder.units(LABELS):
        raise UsageError(
            f"{folder.path} holds labels but no ledger that says how they were made: pass ",
            Setting("relabel", "all"),
            " to keep those of files that have gone, or ",
            Setting("overwrite", True),
        )
    if ledger.labelling and not ledger.model:  # format 1 had it only in the records
        records = sorted(filter(None, folder.records(1).values()), key=lambda one: one["started"])
        ledger = replace(ledger, model=records[-1].get("model", "") if records else "")
    return ledger


def read_receipts(folder: Folder, names: list[str]) -> list[Ledger]:
    return in_parallel(lambda name: Ledger.from_bytes(folder.read(name)), names)


def take_stock(folder: Folder, ledger: Ledger) -> Ledger:
    """With the units that a stopped run finished, and without those whose files are lost."""
    waiting = set(folder.names(WAITING))
    # Any other run's receipts were in hand when this ledger was saved, or came too late.
    receipts = [
        name for name in waiting if run_of_waiting(name) == ledger.run_id and name.endswith(RECEIPT)
    ]
    ledger, sizes = (
        ledger.with_receipts(read_receipts(folder, sorted(receipts))),
        folder.units(LABELS),
    )

    def is_intact(unit: str, output: Output) -> bool:
        if output.state is State.WAITING:
            return waiting.issuperset(output.waiting.values())
        return output.state in (State.PUBLISHED, State.FOUND) and sizes.get(unit) == output.size

    lost = {unit for unit, output in ledger.outputs.items() if not is_intact(unit, output)}
    ledger = replace(
        ledger,
        outputs=ledger.outputs | dict.fromkeys(lost, Output(State.MISSING)),
        entries=where(ledger.entries, ~is_in(ledger.entries["unit"], lost)),
        pending=where(ledger.pending, ~is_in(ledger.pending["unit"], lost)),
    )
    strangers = {
        u: size for u, size in sorted(sizes.items()) if u in lost or u not in ledger.outputs
    }
    return accept(_adopt(folder, ledger, strangers) if strangers else ledger).ledger


def _adopt(folder: Folder, ledger: Ledger, sizes: dict[str, int]) -> Ledger:
    """Enter the label files that the ledger does not describe, going by their `source` column.

    Those of format 1 are in its plan. The others come from elsewhere, or are newer than a ledger
    that was restored. What they were read from is unknown, so a listed input is labelled again.
    """
    records = sorted(filter(None, folder.records().values()), key=lambda one: one["started"])
    own_runs = {run for one in records for run in (one["run_id"], *one.get("finishes", ()))}
    in_plan = is_in(ledger.planned["unit"], sizes)
    described = _format_1_entries(folder, ledger, where(ledger.planned, in_plan))
    known = set(pc.unique(ledger.entries["source"]).to_pylist())
    known |= {entry.source for entries in described.values() for entry in entries}
    outputs, entries, rows = dict(ledger.outputs), [], ledger.rows
    if described:  # a killed run of format 1 may have left a unit's rejects without its labels
        outputs |= dict.fromkeys(
            pc.unique(ledger.planned["unit"]).to_pylist(), Output(State.MISSING)
        )
    for unit, found in zip(sizes, in_parallel(lambda one: _read(folder, one), sizes), strict=True):
        if found is None:
            outputs[unit] = Output(State.BROKEN)
            continue
        own = unit in outputs or run_of(unit) in own_runs
        by_name = {printable(os.fsdecode(one.source)): one for one in described.get(unit, [])}
        by_name |= {
            name: Entry(name.encode(), unit=unit)
            for name in {*found.rows, *found.rejects} - by_name.keys()
        }
        # Rows from elsewhere may be of an older file of the same name, which ours do not replace.
        foreign = not own and any(entry.source in known for entry in by_name.values())
        for name, entry in () if foreign else by_name.items():
            if entry.version or found.rows[name] or found.rejects[name]:
                entries.append(entry._replace(rows=found.rows[name], rejects=found.rejects[name]))
        state, counts = (
            State.PUBLISHED if own else State.FOUND,
            (found.rows.total(), found.rejects.total()),
        )
        labelling = ledger.labelling if unit in described else {}
        outputs[unit] = Output(state, labelling, found.schema, sizes[unit], *counts, {}, foreign)
        rows += counts[0] * (unit in described)
    if records and "rows" in records[-1]:  # it is later than a ledger that was restored
        rows = records[-1]["rows"]["total"]
    entries = pa.concat_tables([ledger.entries, to_table(entries)])
    return replace(
        ledger, rows=rows, outputs=outputs, entries=entries, planned=where(ledger.planned, ~in_plan)
    )


def _format_1_entries(folder: Folder, ledger: Ledger, planned: pa.Table) -> dict[str, list[Entry]]:
    marks = [json.loads(folder.read(name)) for name in folder.names(FORMAT_1_DAMAGED)]
    damaged = {base64.b64decode(source) for mark in marks for source in mark}
    options = options_of(ledger.labelling)
    by_unit: dict[str, list[Entry]] = {}
    for entry in from_table(planned):
        how = layout(os.fsdecode(entry.source), options)
        rule = _FORMAT_1_RULES.get(how.splitting, "") if how else ""
        version = None if entry.source in damaged else entry.version
        by_unit.setdefault(entry.unit, []).append(entry._replace(version=version, rule=rule))
    return by_unit


def _read(folder: Folder, unit: str) -> _Contents | None:
    def sources(subfolder: str) -> Counter[str]:
        counts, name = Counter[str](), unit_file(subfolder, unit)
        for batch in batches_of(folder, name, ["source"]) if folder.has(name) else ():
            counts.update(frequencies(batch["source"]))
        return counts

    try:
        with opened(folder, unit_file(LABELS, unit)) as file:
            schema = file.schema_arrow.remove_metadata()
        return _Contents(schema, sources(LABELS), sources(REJECTS))
    except (UnreadableOutput, KeyError):
        return None
