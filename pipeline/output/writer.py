"""Writing a unit's files, and the receipt that says what they hold."""

import itertools
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats import REJECT_SCHEMA, Records
from pipeline.formats.extents import Extent
from pipeline.formats.values import printable
from pipeline.monitoring.counts import Tally
from pipeline.output.files import WaitingParquet, batches_of, common_schema
from pipeline.output.folder import LABELS, REJECTS, Folder, run_of, waiting_name
from pipeline.output.schema import label_rows
from pipeline.planning.entries import ENTRY_SCHEMA
from pipeline.planning.ledger import Labelling, Ledger, Output, State

RECEIPT = "receipt"
_COUNTS = ("rows", "rejects", "open_rows", "open_rejects")


class UnitWriter:
    def __init__(self, folder: Folder, unit: str) -> None:
        self._folder, self._unit, self._run_id = folder, unit, run_of(unit)
        self._labels: list[WaitingParquet] = []  # another begins when a kept column widens
        self._rejects: WaitingParquet | None = None
        self._tally = Tally()
        self._extents: dict[str, Extent] = {}
        self._damaged: dict[str, str] = {}
        self._counts = {name: list[pa.StructArray]() for name in _COUNTS}  # a batch's, by source

    def write(
        self, records: Records, results: Mapping[str, pa.RecordBatch], paths: Mapping[str, str]
    ) -> None:
        """`results` and the `paths` that computed them are by the models' names."""
        rows, rejects = label_rows(records, results), records.rejects
        if not self._labels or not self._labels[-1].schema.equals(rows.schema, True):
            if self._labels:
                self._labels[-1].close()
            self._labels.append(WaitingParquet(self._folder, self._run_id, rows.schema))
        self._labels[-1].write(rows)
        if len(rejects):
            self._rejects = self._rejects or WaitingParquet(
                self._folder, self._run_id, REJECT_SCHEMA
            )
            self._rejects.write(rejects)
        self._tally.add_results(results, paths)
        self._tally.add_rejects(rejects["reason"])
        self._tally.miscoded.update(records.miscoded)
        self._extents |= records.extents
        self._damaged |= records.damaged
        # A record from a file's `settled` position on is open: a later run may read it again.
        unsettled = {
            source: extent.settled
            for source, extent in records.extents.items()
            if extent.settled < extent.stop or source in records.damaged
        }
        names, settled = _as_in_rows(list(unsettled)), pa.array(unsettled.values(), pa.int64())
        for kind, sources, positions in (
            ("rows", rows["source"], records.positions),
            ("rejects", rejects["source"], rejects["position"]),
        ):
            is_open = pc.greater_equal(positions, settled.take(pc.index_in(sources, names)))
            self._counts[kind].append(pc.value_counts(sources))
            self._counts[f"open_{kind}"].append(pc.value_counts(sources.filter(is_open)))

    def finish(self, entries: pa.Table, changed: Collection[str], labelling: Labelling) -> Tally:
        """The receipt goes last, and appears whole: it is the sign that the unit is done."""
        folder, size = self._folder, self._labels[-1].close()
        if len(parts := list(self._labels)) > 1:
            schema = common_schema(folder, {part.name: part.schema for part in parts})
            self._labels.append(WaitingParquet(folder, self._run_id, schema))
            for rows in (rows for part in parts for rows in batches_of(folder, part.name)):
                self._labels[-1].write(rows)
            size = self._labels[-1].close()
        labels, waiting = self._labels[-1], {LABELS: self._labels[-1].name}
        if self._rejects:
            self._rejects.close()
            waiting[REJECTS] = self._rejects.name
        counts = labels.rows, self._tally.counts["rejected"]
        output = Output(State.WAITING, labelling, labels.schema, size, *counts, waiting)
        if output.is_trial:
            receipt = Ledger(outputs={self._unit: output._replace(foreign=True)})
            self._tally.damaged = {os.fsencode(name): why for name, why in self._damaged.items()}
        else:
            receipt = Ledger(outputs={self._unit: output}, pending=self._as_read(entries, changed))
        self._labels, self._rejects = [], None  # from here on they may be a receipt's
        folder.put(name := waiting_name(self._run_id, RECEIPT), receipt.to_bytes())
        self._tally.counts["units"] = 1
        self._tally.receipts.append(name)
        return self._tally

    def discard(self) -> None:
        for file in filter(None, [*self._labels, self._rejects]):
            file.discard()

    def _as_read(self, entries: pa.Table, changed: Collection[str]) -> pa.Table:
        """The planned entries with what was found, a column at a time: there may be very many."""
        sources = list(map(os.fsdecode, entries["source"].to_pylist()))
        extents = list(map(self._extents.__getitem__, sources))
        damage = list(map(self._damaged.get, sources))
        for row in itertools.compress(itertools.count(), damage):
            extent, offset = extents[row], entries["offset"][row].as_py()
            if extent.stop <= max(extent.start, offset):  # it got nowhere
                extents[row] = extent._replace(start=offset, stop=offset, settled=offset)
        found: dict[str, Any] = dict(zip(Extent._fields, zip(*extents, strict=True), strict=False))
        names = _as_in_rows(sources)
        for kind, batches in self._counts.items():
            counted, counts = pa.concat_arrays(batches).flatten()
            rows = pc.index_in(counted, names).to_numpy()
            found[kind] = np.bincount(rows, counts.to_numpy(), len(names)).astype(np.int64)
        found |= {"damage": damage, "changed": list(map(changed.__contains__, sources))}
        columns = {
            name: pa.array(one, ENTRY_SCHEMA.field(name).type) for name, one in found.items()
        }
        unsure = pc.or_(columns["changed"], columns["damage"].is_valid())
        columns["version"] = pc.if_else(unsure, None, entries["version"])
        return pa.table([columns.get(n, entries[n]) for n in ENTRY_SCHEMA.names], ENTRY_SCHEMA)


def _as_in_rows(sources: list[str]) -> pa.Array:
    try:
        return pa.array(sources, pa.string())
    except UnicodeError:
        return pa.array(map(printable, sources), pa.string())
