"""Making a unit's files agree with the ledger: fewer rows, wider columns, or another name."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats import REJECT_SCHEMA
from pipeline.formats.values import printable
from pipeline.output.files import WaitingParquet, batches_of, common_schema
from pipeline.output.folder import LABELS, REJECTS, OwnedFolder, unit_file
from pipeline.output.schema import are_alike
from pipeline.planning.entries import from_table
from pipeline.planning.ledger import Ledger, Output, State
from pipeline.planning.tables import first_index, is_in, where


class _Share(NamedTuple):
    """What stays of one source's records."""

    rows: int  # the first so many
    rejects_before: int  # a position
    name: str  # from now on


class Rewrite(NamedTuple):
    unit: str
    output: Output  # as it is
    schema: pa.Schema
    rows: int  # that it should have
    rejects: int
    shares: dict[str, _Share]  # by `source`


def staying(ledger: Ledger) -> dict[str, tuple[int, int]]:
    """The units that belong in the folder, with the rows and the rejects that each should have."""
    sums = ledger.entries.group_by("unit", use_threads=False).aggregate(
        [("rows", "sum"), ("rejects", "sum")]
    )
    wanted = {one["unit"]: (one["rows_sum"], one["rejects_sum"]) for one in sums.to_pylist()}
    wanted |= {unit: (one.rows, one.rejects) for unit, one in ledger.outputs.items() if one.foreign}
    readable = [
        unit
        for unit, one in ledger.outputs.items()
        if one.state not in (State.MISSING, State.BROKEN)
    ]
    # With no file at all, `labels/` would not read as a table.
    return {unit: wanted[unit] for unit in readable if unit in wanted} or dict.fromkeys(
        readable[-1:], (0, 0)
    )


def clashing(entries: pa.Table) -> np.ndarray:
    """The entries of moved files whose rows must take the new name, since another file has the old.

    Otherwise two records could have one `source`, and even one default id.
    """
    has_moved = np.asarray(pc.is_valid(entries["labelled_as"]), bool)
    moved = where(entries.select(["labelled_as", "source"]), has_moved)
    owners = moved.group_by("labelled_as", use_threads=False).aggregate(
        [("source", "count_distinct")]
    )
    shared = owners.filter(pc.field("source_count_distinct") > 1)["labelled_as"].to_pylist()
    clashes = has_moved.copy()
    clashes[has_moved] = is_in(moved["labelled_as"], shared) | (
        first_index(moved["labelled_as"], entries["source"]) >= 0
    )
    return clashes


def plan_rewrites(folder: OwnedFolder, ledger: Ledger, afresh: bool) -> list[Rewrite]:
    """Unless the folder starts `afresh`, a kept field's column goes on under its name."""
    wanted, outputs, entries = staying(ledger), ledger.outputs, ledger.entries
    filled = [unit for unit in wanted if wanted[unit][0]] or list(wanted)[-1:]
    schemas = {_location(LABELS, unit, outputs[unit]): outputs[unit].schema for unit in filled}
    schema = common_schema(folder, schemas, None if afresh else ledger.published_schema())
    distinct = {id(output.schema): output.schema for output in outputs.values()}
    unlike = {key for key, one in distinct.items() if not are_alike(one, schema)}
    clashes = clashing(entries)
    units = set(entries["unit"].filter(clashes).to_pylist())
    units |= {
        u
        for u in wanted
        if (outputs[u].rows, outputs[u].rejects) != wanted[u] or id(outputs[u].schema) in unlike
    }

    shares: dict[str, dict[str, _Share]] = defaultdict(dict)
    chosen = is_in(entries["unit"], units)
    for entry, renamed in zip(from_table(where(entries, chosen)), clashes[chosen], strict=True):
        name = _name(entry.labelled_as or entry.source)
        rows = entry.rows + (shares[entry.unit][name].rows if name in shares[entry.unit] else 0)
        before = entry.settled if entry.cut else sys.maxsize
        shares[entry.unit][name] = _Share(rows, before, _name(entry.source) if renamed else name)
    return [
        Rewrite(unit, outputs[unit], schema, *wanted[unit], shares[unit]) for unit in sorted(units)
    ]


def rewrite(task: Rewrite, folder: OwnedFolder) -> tuple[str, Output]:
    """The new files wait for the commit like any others."""
    unit, output, shares = task.unit, task.output, list(task.shares.values())
    sources = pa.array(task.shares, pa.string())
    # The last place is for the sources that have no share.
    room = np.array([*(share.rows for share in shares), 0])
    limits = np.array([*(share.rejects_before for share in shares), 0])
    renamed = {source: one.name for source, one in task.shares.items() if one.name != source}

    def first_rows(batch: pa.RecordBatch, owners: np.ndarray) -> np.ndarray:
        order, ranks = owners.argsort(kind="stable"), np.empty(len(owners), int)
        ranks[order] = np.arange(len(owners)) - owners[order].searchsorted(owners[order])
        stays = ranks < room[owners]
        np.subtract.at(room, owners, 1)
        return stays

    def settled(batch: pa.RecordBatch, owners: np.ndarray) -> np.ndarray:
        return np.asarray(batch["position"].to_numpy() < limits[owners])

    def copy(
        subfolder: str, schema: pa.Schema, stays: Callable[[pa.RecordBatch, np.ndarray], np.ndarray]
    ) -> tuple[WaitingParquet, int]:
        file = WaitingParquet(folder, folder.run_id, schema)
        try:
            for batch in batches_of(folder, _location(subfolder, unit, output)):
                owners = pc.index_in(batch["source"], sources).fill_null(len(shares)).to_numpy()
                batch = batch if output.foreign else batch.filter(stays(batch, owners))
                if len(batch):
                    file.write(_renamed(batch, renamed) if renamed else batch)
            return file, file.close()
        except BaseException:
            file.discard()
            raise

    folder.check_owner()
    waiting, size = dict(output.waiting), output.size
    if renamed or output.rows != task.rows or not are_alike(output.schema, task.schema):
        labels, size = copy(LABELS, task.schema, first_rows)
        if labels.rows != task.rows:
            raise RuntimeError(
                f"{folder / unit_file(LABELS, unit)} lacks rows: delete it, and run again"
            )
        waiting[LABELS] = labels.name
    if not task.rejects:
        waiting.pop(REJECTS, None)
    elif (renamed or output.rejects != task.rejects) and folder.has(
        _location(REJECTS, unit, output)
    ):
        waiting[REJECTS] = copy(REJECTS, REJECT_SCHEMA, settled)[0].name
    return unit, output._replace(
        schema=task.schema, size=size, rows=task.rows, rejects=task.rejects, waiting=waiting
    )


def _renamed(batch: pa.RecordBatch, names: dict[str, str]) -> pa.RecordBatch:
    """A default id is the source and a position, so it changes too."""
    sources, ids = batch["source"].to_pylist(), batch["id"].to_pylist()
    for row, (source, id) in enumerate(zip(sources, ids, strict=True)):
        if source in names:
            start, _, position = (id or "").rpartition(":")
            sources[row], ids[row] = (
                names[source],
                f"{names[source]}:{position}" if start == source else id,
            )
    for name, values in ("source", sources), ("id", ids):
        batch = batch.set_column(
            batch.schema.get_field_index(name), name, pa.array(values, pa.string())
        )
    return batch


def _location(subfolder: str, unit: str, output: Output) -> str:
    return output.waiting.get(subfolder, unit_file(subfolder, unit))


def _name(source: bytes) -> str:
    return printable(os.fsdecode(source))
