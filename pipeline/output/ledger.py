"""Which pieces of which files each output file holds, and from that, what is left to do.

The ledger is written before the work that it describes. A unit is done when its file is in
`labels/`, so nothing has to be recorded afterwards.
"""

import base64
import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from han_model.errors import UsageError
from pipeline.output.folder import DAMAGED, FORMAT_VERSION, LEDGER, Folder, OwnedFolder
from pipeline.planning.tables import CHUNK_ROWS, first_index, where
from pipeline.planning.units import PLAN_SCHEMA
from pipeline.storage import read_bytes

# A stale row's file has changed, so the unit's output must lose that file's rows.
LEDGER_SCHEMA = PLAN_SCHEMA.append(pa.field("stale", pa.bool_()))
_NEVER_CURRENT = ""  # as a version, it makes the next run that lists the file read it again


@dataclass(frozen=True)
class Ledger:
    run_id: str
    settings: dict[str, Any]
    kept: pa.Schema
    rows: pa.Table

    def save(self, folder: OwnedFolder) -> None:
        about = {
            "format_version": FORMAT_VERSION,
            "run_id": self.run_id,
            "settings": self.settings,
            "kept": base64.b64encode(self.kept.serialize()).decode(),
        }
        sink = pa.BufferOutputStream()
        rows = self.rows.replace_schema_metadata({"han": json.dumps(about)})
        pq.write_table(rows, sink, CHUNK_ROWS, compression="zstd", use_dictionary=["unit"])
        folder.publish_bytes(LEDGER, sink.getvalue())

    def planned(self) -> pa.Table:
        """The rows of the units that the ledger's own run is to make."""
        return where(self.rows, pc.starts_with(self.rows["unit"], self.run_id))

    def stale(self) -> pa.Table:
        return where(self.rows, self.rows["stale"])


def load_ledger(folder: Folder, with_rows: bool = True) -> Ledger | None:
    try:
        file = pq.ParquetFile(pa.BufferReader(read_bytes(folder / LEDGER)), pre_buffer=False)
        about = json.loads(file.schema_arrow.metadata[b"han"])
        batches = file.iter_batches(CHUNK_ROWS, use_threads=False) if with_rows else []
        rows = pa.Table.from_batches(batches, file.schema_arrow)
    except FileNotFoundError:
        return None
    except (pa.ArrowException, KeyError, TypeError) as error:
        raise UsageError(
            f"{folder / LEDGER} is damaged: pass --overwrite to start again, or use another folder"
        ) from error
    if about["format_version"] != FORMAT_VERSION:
        raise UsageError(
            f"{folder.path} has format {about['format_version']} and this release reads format "
            f"{FORMAT_VERSION}: upgrade han-pipeline"
        )
    kept = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(about["kept"])))
    return Ledger(about["run_id"], about["settings"], kept, rows.replace_schema_metadata())


def finished_rows(ledger: Ledger, folder: Folder, done: set[str]) -> pa.Table:
    """The ledger's rows that have output, with the files that were not read whole marked so."""
    rows = where(ledger.rows, _is_in(ledger.rows["unit"], list(done)))
    if ledger.run_id in folder.run_ids():  # a run with a record has removed its stale rows
        rows = where(rows, pc.invert(rows["stale"]))
    damaged = [
        base64.b64decode(source)
        for unit in folder.units(DAMAGED) & done
        if unit.startswith(ledger.run_id)  # earlier runs' marks are already in the ledger
        for source in folder.read_json(f"{DAMAGED}/{unit}.json")
    ]
    if not damaged:
        return rows
    versions = pc.if_else(_is_in(rows["source"], damaged), _NEVER_CURRENT, rows["version"])
    return _with_column(rows, "version", versions)


def mark_damaged(folder: OwnedFolder, unit: str, sources: list[str]) -> None:
    names = [base64.b64encode(os.fsencode(source)).decode() for source in sources]
    folder.publish_bytes(f"{DAMAGED}/{unit}.json", json.dumps(names).encode())


def compare(rows: pa.Table, files: pa.Table) -> tuple[pa.Table, pa.Table, pa.Table]:
    """The rows that still stand, the files to read anew, and the missing pieces of split files.

    A file that is no longer listed keeps its rows.
    """
    listed_at = first_index(rows["source"], files["source"])
    stale = np.asarray(rows["stale"], bool) | _changed(rows, files, listed_at)
    current = ~stale & (listed_at >= 0)
    is_new = np.ones(len(files), bool)
    is_new[listed_at[current]] = False
    split = where(rows, current & (rows["parts"].to_numpy() > 1))
    standing = pc.is_in(rows["unit"], pc.unique(where(rows.select(["unit"]), ~stale)["unit"]))
    rows = where(_with_column(rows, "stale", pa.chunked_array([stale], pa.bool_())), standing)

    by_file = split.group_by(["source", "size", "version", "parts"]).aggregate([("part", "list")])
    leftovers = [
        {**file, "part": part}
        for file in by_file.to_pylist()
        for part in np.setdiff1d(np.arange(file["parts"]), file["part_list"])
    ]
    return rows, where(files, is_new), pa.Table.from_pylist(leftovers, PLAN_SCHEMA)


def _changed(rows: pa.Table, files: pa.Table, listed_at: np.ndarray) -> np.ndarray:
    changed, versions = np.zeros(len(rows), bool), files["version"].combine_chunks()
    for start in range(0, len(rows), CHUNK_ROWS):
        chunk = slice(start, start + CHUNK_ROWS)
        listed = versions.take(pa.array(listed_at[chunk], mask=listed_at[chunk] < 0))
        changed[chunk] = pc.not_equal(listed, rows["version"][chunk]).fill_null(False)
    return changed


def _is_in(column: pa.ChunkedArray, values: list[Any]) -> pa.ChunkedArray:
    return pc.is_in(column, pa.array(values, column.type))


def _with_column(table: pa.Table, name: str, column: pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, column)
