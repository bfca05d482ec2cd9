"""Writing a unit's files, and the receipt that says what they hold."""

import os
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats import REJECT_SCHEMA, Records
from pipeline.formats.extents import Extent
from pipeline.formats.values import printable
from pipeline.monitoring.counts import Tally, frequencies
from pipeline.output.files import WaitingParquet, batches_of, common_schema
from pipeline.output.folder import LABELS, REJECTS, Folder, run_of, waiting_name
from pipeline.output.schema import label_rows
from pipeline.planning.entries import Entry, to_table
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
        self._counts = {name: Counter[str]() for name in _COUNTS}  # by source

    def write(self, records: Records, results: pa.RecordBatch) -> None:
        rows, rejects = label_rows(records, results), records.rejects
        if not self._labels or self._labels[-1].schema != rows.schema:
            if self._labels:
                self._labels[-1].close()
            self._labels.append(WaitingParquet(self._folder, self._run_id, rows.schema))
        self._labels[-1].write(rows)
        if len(rejects):
            self._rejects = self._rejects or WaitingParquet(
                self._folder, self._run_id, REJECT_SCHEMA
            )
            self._rejects.write(rejects)
        self._tally.add_labels(rows)
        self._tally.add_rejects(rejects["reason"])
        self._extents |= records.extents
        self._damaged |= records.damaged
        self._count("rows", rows["source"], records.positions, records)
        self._count("rejects", rejects["source"], rejects["position"], records)

    def finish(self, entries: list[Entry], labelling: Labelling) -> Tally:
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
        receipt = Ledger(
            outputs={self._unit: output}, pending=to_table(map(self._completed, entries))
        )
        self._labels, self._rejects = [], None  # from here on they may be a receipt's
        folder.put(name := waiting_name(self._run_id, RECEIPT), receipt.to_bytes())
        self._tally.counts["units"] = 1
        self._tally.receipts.append(name)
        return self._tally

    def discard(self) -> None:
        for file in filter(None, [*self._labels, self._rejects]):
            file.discard()

    def _count(self, name: str, sources: pa.Array, positions: pa.Array, records: Records) -> None:
        self._counts[name].update(frequencies(sources))
        unsettled = {
            printable(source): extent.settled
            for source, extent in records.extents.items()
            if extent.settled < extent.stop or source in records.damaged
        }
        if unsettled and len(sources):
            which = pc.index_in(sources, pa.array(unsettled, pa.string()))
            is_open = pc.greater_equal(
                positions, pa.array(np.array(list(unsettled.values()))).take(which)
            )
            self._counts[f"open_{name}"].update(frequencies(sources.filter(is_open)))

    def _completed(self, entry: Entry) -> Entry:
        source = os.fsdecode(entry.source)
        extent, damage, name = self._extents[source], self._damaged.get(source), printable(source)
        if damage and extent.stop <= max(extent.start, entry.offset):  # it got nowhere
            extent = extent._replace(start=entry.offset, stop=entry.offset, settled=entry.offset)
        counts = [of.get(name, 0) for of in self._counts.values()]
        return entry.as_read(extent, counts, damage)
