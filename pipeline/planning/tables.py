"""Operations on tables of a million files that copy as little of them as they can."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

# Tables are held, hashed and stored in chunks of this many rows.
CHUNK_ROWS = 50_000


def where(table: pa.Table, mask: pa.ChunkedArray | np.ndarray) -> pa.Table:
    """Like `filter`, but a chunk that keeps every row is shared."""
    mask, start, kept = np.asarray(mask, bool), 0, []
    for batch in table.to_batches():
        part = mask[start : (start := start + len(batch))]
        kept.append(batch if part.all() else batch.filter(part))
    return pa.Table.from_batches(kept, table.schema)


def with_column(table: pa.Table, name: str, column: pa.ChunkedArray | pa.Array) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, column)


def is_in(column: pa.ChunkedArray, values: Iterable[object]) -> np.ndarray:
    return np.asarray(pc.is_in(column, pa.array(list(values), column.type)), bool)


def to_parquet(table: pa.Table, about: dict[str, Any]) -> bytes:
    table, sink = table.replace_schema_metadata({"han": json.dumps(about)}), pa.BufferOutputStream()
    pq.write_table(table, sink, CHUNK_ROWS, compression="zstd", write_statistics=False)
    return bytes(sink.getvalue())


def from_parquet(content: bytes) -> tuple[pa.Table, dict[str, Any]]:
    file = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False)
    schema = file.schema_arrow
    table = pa.Table.from_batches(file.iter_batches(CHUNK_ROWS, use_threads=False), schema)
    return table.replace_schema_metadata(), json.loads(schema.metadata[b"han"])


def to_stream(table: pa.Table) -> bytes:
    """A pickled slice would hold the whole of its parent."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
        stream.write_table(table)
    return bytes(sink.getvalue())


def from_stream(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()


def first_index(values: pa.ChunkedArray, among: pa.ChunkedArray) -> np.ndarray:
    """Where each value first occurs, or -1. One hash table of all would be thrice their size."""
    found = np.full(len(values), -1, np.int32)
    step = max(CHUNK_ROWS, len(among) // 8 + 1)
    for start in range(0, len(among) if len(values) else 0, step):
        within = pc.index_in(values, among[start : start + step]).fill_null(-1).to_numpy()
        found = np.where((found < 0) & (within >= 0), within + start, found)
    return found


def take(table: pa.Table, indices: np.ndarray) -> pa.Table:
    """Like `take`, but rows that come in long runs are shared."""
    starts = np.flatnonzero(np.diff(indices, prepend=-2) != 1)
    if not 0 < len(starts) <= len(indices) // 100:  # a slice costs as much as some tens of rows
        return table.take(indices)
    runs = zip(indices[starts], np.diff(starts, append=len(indices)), strict=True)
    return pa.concat_tables(table.slice(start, length) for start, length in runs)
