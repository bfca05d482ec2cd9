"""Parquet, streamed a few columns and a batch at a time."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from pipeline.formats.extents import Trace
from pipeline.formats.fields import Path, Sample, dotted_names, find, no_such_field, pick
from pipeline.formats.options import Piece, ReadOptions
from pipeline.formats.records import Collector
from pipeline.formats.streams import BLOCK_BYTES, Damage
from pipeline.formats.values import is_text, json_text
from pipeline.storage.store import StoreFault

_PROBE_ROWS = 32  # enough to tell their usual size, and cheap to read twice
# Bounds a batch where the first rows are much shorter than the rest.
_MOST_ROWS = 2048
_CORRUPT = (OSError, ValueError, OverflowError, pa.ArrowException)
# For hashing, these end a value and stand for a null. UTF-8 has neither byte.
_END, _NULL = b"\xff", b"\xfe"


def sample(file: BinaryIO, names: list[str]) -> Sample:
    tree = _tree(pq.ParquetFile(file).schema_arrow)
    types = {name: _type(pick(tree, path)) for name in names if (path := find(name, tree))}
    return Sample(dotted_names(tree), types)


class Table:
    """A Parquet file, as the columns that a call names."""

    def __init__(self, file: BinaryIO, options: ReadOptions) -> None:
        # Without a buffer size, Arrow would read each row group's columns whole.
        self._file = parquet = pq.ParquetFile(
            file, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True
        )
        tree, names = _tree(parquet.schema_arrow), options.names(options.kept_types())
        self._paths = [find(name, tree) for name in names]
        if not any(self._paths[1 : 1 + len(options.text_fields)]):
            raise no_such_field(names[1], "text_fields", dotted_names(tree))
        sizes = (parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups))
        self._firsts = list(itertools.accumulate(sizes, initial=0))
        self.rows = self._firsts[-1]
        if self.rows != parquet.metadata.num_rows or self._firsts != sorted(self._firsts):
            raise OSError("the footer's row counts disagree")

    def batches(self, start: int, stop: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """The rows from `start` to `stop`, each batch with the number of its first."""
        wanted, size = sorted({".".join(path) for path in self._paths if path}), 0
        for group, (position, end) in enumerate(itertools.pairwise(self._firsts)):
            if max(position, start) >= min(end, stop):
                continue
            try:
                size = size or _batch_rows(self._file, group, wanted)
                for batch in self._file.iter_batches(size, [group], wanted, use_threads=False):
                    if len(own := batch[max(start - position, 0) : stop - position]):
                        yield max(start, position), own
                    if end > (position := position + len(batch)) >= stop:
                        return
                if position != end:
                    raise OSError(f"row group {group} lacks the rows that the footer states")
            except StoreFault:
                raise
            except _CORRUPT as error:
                raise Damage(error, position, owned=position >= start) from error

    def columns(self, batch: pa.RecordBatch) -> list[pa.Array]:
        return [_column(batch, path) for path in self._paths]

    def content(self, batch: pa.RecordBatch) -> memoryview:
        """The rows as bytes that depend on their values alone, and not on how they are stored."""
        kind = pa.large_binary()
        values = [_as_text(column).cast(kind).fill_null(_NULL) for column in self.columns(batch)]
        rows = pc.binary_join_element_wise(*values, pa.scalar(b"", kind), pa.scalar(_END, kind))
        return memoryview(rows.buffers()[2])[: rows.total_values_length]


def read(file: BinaryIO, piece: Piece, trace: Trace, out: Collector) -> Iterator[float]:
    table, (_, _, part, parts, offset, _) = Table(file, out.options), piece
    start, stop = (offset + (table.rows - offset) * share // parts for share in (part, part + 1))
    trace.restart(start)
    for position, batch in table.batches(start, stop):
        try:
            if position == 0:
                trace.head = xxh3_64_intdigest(table.content(batch[:1]))
            content, positions = table.content(batch), position + np.arange(len(batch))
            out.add_columns(positions, functools.partial(_raw, batch), table.columns(batch))
        except _CORRUPT as error:
            raise Damage(error, position, owned=True) from error
        trace.add(content, position + len(batch))
        yield (trace.stop - start) / (stop - start)


def _as_text(column: pa.Array) -> pa.Array:
    if is_text(column.type):
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists and structs have no text form in Arrow
        return pa.array(map(repr, column.to_pylist()), pa.string())


def _batch_rows(parquet: pq.ParquetFile, group: int, wanted: list[str]) -> int:
    """How many rows make about a block, going by the first few.

    The footer's column sizes understate repeated texts, and pyarrow aborts the process when it is
    asked for those of a corrupt file.
    """
    for batch in parquet.iter_batches(_PROBE_ROWS, [group], wanted, use_threads=False):
        return max(1, min(_MOST_ROWS, BLOCK_BYTES * len(batch) // max(batch.nbytes, 1)))
    return _MOST_ROWS


def _column(batch: pa.RecordBatch, path: Path | None) -> pa.Array:
    if path is None:
        return pa.nulls(len(batch))
    column = batch.column(batch.schema.names.index(path[0]))
    return pc.struct_field(column, path[1:]) if path[1:] else column


def _raw(batch: pa.RecordBatch, row: int) -> bytes:
    values = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        try:
            values[name] = column[row].as_py()
        except UnicodeDecodeError as error:
            values[name] = error.object
        except (ValueError, OverflowError):  # a date beyond Python's, say
            values[name] = None
    return json_text(values).encode()


def _tree(fields: Iterable[pa.Field]) -> dict[str, Any]:
    return {
        field.name: _tree(field.type) if pa.types.is_struct(field.type) else field.type
        for field in fields
    }


def _type(tree: Any) -> pa.DataType:
    return pa.struct({key: _type(tree[key]) for key in tree}) if type(tree) is dict else tree
