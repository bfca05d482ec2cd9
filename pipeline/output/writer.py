"""Writing a unit's files, and rewriting them without the rows of a changed input."""

import contextlib
import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.formats import Records
from pipeline.formats.records import printable
from pipeline.monitoring.counts import Tally
from pipeline.output.folder import DAMAGED, LABELS, REJECTS, OwnedFolder
from pipeline.output.run import damage_mark
from pipeline.output.schema import label_rows

_ROW_GROUP_BYTES = 16 << 20  # a worker holds one in memory, and so does the report
_REPETITIVE = ["source", "model", "label", "reason", "scores.list.element.label"]
_FILTERED_ON = ["id", "source", "label", "confidence"]


class StagedParquet:
    """A Parquet file that readers cannot see until it is published."""

    def __init__(self, folder: OwnedFolder, name: str, schema: pa.Schema) -> None:
        self._folder, self._name, self._staged = folder, name, folder.staging_path()
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = 0
        with contextlib.ExitStack() as stack:
            self._writer = stack.enter_context(
                pq.ParquetWriter(
                    stack.enter_context(folder.store.create(self._staged)),
                    schema,
                    compression="zstd",
                    use_dictionary=_REPETITIVE,
                    write_statistics=_FILTERED_ON,
                )
            )
            self._open = stack.pop_all()

    def write(self, rows: pa.RecordBatch) -> None:
        self._waiting.append(rows)
        self._waiting_bytes += rows.get_total_buffer_size()
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def publish(self) -> None:
        with self._open:
            self._flush()
        self._folder.publish(self._staged, self._name)

    def discard(self) -> None:
        # The error that led here is the one to report, and the next run clears what is left.
        with contextlib.suppress(OSError):
            self._open.close()
        with contextlib.suppress(OSError):
            self._folder.store.delete(self._staged)

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.Table.from_batches(self._waiting))
        self._waiting, self._waiting_bytes = [], 0


class UnitWriter:
    def __init__(self, folder: OwnedFolder, unit: str) -> None:
        self._folder, self._unit = folder, unit
        self._files: dict[str, StagedParquet] = {}
        self._tally = Tally()
        self._damaged: dict[str, str] = {}

    def write(self, records: Records, results: pa.RecordBatch) -> None:
        rows = label_rows(records, results)
        self._write(LABELS, rows)
        if len(records.rejects):
            self._write(REJECTS, records.rejects)
        self._damaged |= records.damaged
        self._tally.add_labels(rows)
        self._tally.add_rejects(records.rejects["reason"])

    def publish(self) -> Tally:
        """The labels go last, since their file is the sign that the unit is done."""
        if self._damaged:
            mark = json.dumps(damage_mark(list(self._damaged))).encode()
            self._folder.publish_bytes(f"{DAMAGED}/{self._unit}.json", mark)
        if REJECTS in self._files:
            self._files[REJECTS].publish()
        else:  # an earlier try may have met a passing read error
            self._folder.store.delete(self._folder / f"{REJECTS}/{self._unit}.parquet")
        self._files[LABELS].publish()
        self._tally.counts["units"] = 1
        self._tally.damaged = {printable(name): why for name, why in self._damaged.items()}
        return self._tally

    def discard(self) -> None:
        for file in self._files.values():
            file.discard()

    def _write(self, subfolder: str, rows: pa.RecordBatch) -> None:
        if subfolder not in self._files:
            name = f"{subfolder}/{self._unit}.parquet"
            self._files[subfolder] = StagedParquet(self._folder, name, rows.schema)
        self._files[subfolder].write(rows)


def remove_sources(folder: OwnedFolder, unit: str, sources: list[str]) -> None:
    """Rewrite a unit's files without these inputs' rows. Doing it twice changes nothing."""
    unwanted = pa.array(map(printable, sources), pa.string())
    for subfolder in (REJECTS, LABELS):
        name = f"{subfolder}/{unit}.parquet"
        try:
            file = folder.store.open(folder / name)
        except FileNotFoundError:  # most units have no rejects
            continue
        with file:
            old = pq.ParquetFile(file)
            new = StagedParquet(folder, name, old.schema_arrow)
            for rows in old.iter_batches(2048, use_threads=False):
                new.write(rows.filter(pc.invert(pc.is_in(rows["source"], unwanted))))
        new.publish()
