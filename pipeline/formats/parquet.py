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

from han_model.errors import UsageError
from pipeline.formats import annotations, giant_cells, int96
from pipeline.formats.compression import compression_of
from pipeline.formats.extents import Trace
from pipeline.formats.fields import Path, Sample, dotted_names, find, no_such_field, pick
from pipeline.formats.options import Piece, ReadOptions
from pipeline.formats.records import Collector
from pipeline.formats.row_bytes import row_bytes
from pipeline.formats.streams import BLOCK_BYTES, Damage
from pipeline.formats.values import LISTS, Column, is_text, json_text
from pipeline.storage.store import StoreFault

# Rows can turn long at any point, so few are read at a time, and then joined into a batch.
_STEP_ROWS, _MOST_ROWS = 128, 2048
_CORRUPT = (OSError, ValueError, OverflowError, pa.ArrowException)
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_IN_MICROSECONDS = "\0"  # starts the name of a column's second reading


def sample(file: BinaryIO, names: list[str], options: ReadOptions) -> Sample:
    parquet = _open(file, "ns")
    columns = _columns(file, parquet)
    tree, types = _tree(columns), {}
    for name in names:
        if path := find(name, tree):
            types[name] = _type(columns[path[0]], path[1:], name in options.text_fields)
    return Sample(dotted_names(tree), types, columns)


class Table:
    """A Parquet file, as the columns that a call names."""

    def __init__(self, file: BinaryIO, options: ReadOptions) -> None:
        self._stored = file
        self._file = parquet = _open(file, "ns")
        self.types, self._index = _columns(file, parquet), annotations.range_index(parquet)
        self._tree, self._options = _tree(self.types), options
        self._paths = list(map(self.locate, names := options.names(options.kept_types())))
        if not any(self._paths[1 : 1 + len(options.text_fields)]):
            raise no_such_field(names[1], "text_fields", dotted_names(self._tree))
        self._others = sorted(self.types) if options.keep_all else []
        paths = [*self._paths, *((name,) for name in self._others)]
        stored = [path for path in paths if path and path[0] not in self._index]
        self._wanted = sorted({".".join(_before_lists(self._tree, path)) for path in stored})
        self._int96: list[str] = []
        if int96.is_used(parquet):
            self._coarse, fine = _open(file, "us", parquet.metadata), _members(parquet.schema_arrow)
            tops = {path[0] for path in stored if fine[path[0]] != self.types[path[0]]}
            self._int96 = [one for one in self._wanted if one in tops or one.split(".")[0] in tops]
        sizes = (parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups))
        self._firsts = list(itertools.accumulate(sizes, initial=0))
        self.rows = self._firsts[-1]
        if self.rows != parquet.metadata.num_rows or self._firsts != sorted(self._firsts):
            raise OSError("the footer's row counts disagree")

    def locate(self, name: str) -> Path | None:
        return find(name, self._tree)

    def batches(self, start: int, stop: int) -> Iterator[tuple[int, pa.RecordBatch]]:
        """The rows from `start` to `stop`, each batch with the number of its first."""
        for group, (position, end) in enumerate(itertools.pairwise(self._firsts)):
            if max(position, start) >= min(end, stop):
                continue
            try:
                for batch in _in_blocks(self._steps(group)):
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

    def values(
        self, position: int, batch: pa.RecordBatch, paths: list[Path | None]
    ) -> list[Column]:
        """The rows' id, texts and kept fields."""
        for name, numbers in self._index.items():
            own = numbers[position : position + len(batch)]
            batch = batch.append_column(name, pa.array(own, pa.int64()))
        for name in [name[1:] for name in batch.schema.names if name[:1] == _IN_MICROSECONDS]:
            fine, coarse = batch[name], batch[_IN_MICROSECONDS + name]
            exact = int96.exact(fine, coarse, int96.are_instants(self._file))
            batch = batch.set_column(batch.schema.get_field_index(name), name, exact)
        columns = [_column(batch, path) for path in paths]
        columns[0] = _binary_as_hex(columns[0])
        if self._options.as_labels:
            for slot in range(1 + len(self._options.text_fields), len(paths)):
                columns[slot] = annotations.with_class_names(self._file, paths[slot], columns[slot])
        return columns

    def content(self, batch: pa.RecordBatch) -> memoryview:
        named = [_column(batch, path) for path in self._paths]
        return row_bytes(named, [_column(batch, (name,)) for name in self._others])

    def _steps(self, group: int) -> Iterator[pa.RecordBatch]:
        """A few rows at a time: one at first, and never many more than a block's worth."""
        if self._int96:
            coarse = self._coarse.iter_batches(1, [group], self._int96, use_threads=False)
        parquet = self._without_giants(group)
        for batch in parquet.iter_batches(1, [group], self._wanted, use_threads=False):
            fitting = BLOCK_BYTES * len(batch) // max(batch.get_total_buffer_size(), 1)
            size = max(1, min(fitting, 8 * len(batch), _STEP_ROWS))
            parquet.reader.set_batch_size(size)
            if self._int96:
                for name, column in zip((again := next(coarse)).schema.names, again, strict=True):
                    batch = batch.append_column(_IN_MICROSECONDS + name, column)
                self._coarse.reader.set_batch_size(size)
            yield batch

    def _without_giants(self, group: int) -> pq.ParquetFile:
        metadata, options = self._file.metadata, self._options
        # Only then are its columns looked at: pyarrow aborts the process if they are corrupt.
        if metadata.row_group(group).total_byte_size <= giant_cells.LARGE_BYTES:
            return self._file
        texts = {".".join(path) for path in map(self.locate, options.text_fields) if path}
        columns = [
            number
            for number, leaf in enumerate(self._file.schema)
            if leaf.path in texts and leaf.physical_type == "BYTE_ARRAY"
        ]
        limit = options.max_document_bytes
        trimmed: Any = giant_cells.Trimmed(self._stored, metadata, group, columns, limit)
        return _open(trimmed, "ns", metadata)


def read(file: BinaryIO, piece: Piece, trace: Trace, out: Collector) -> Iterator[float]:
    table, (_, _, part, parts, offset, *_) = Table(file, out.options), piece
    paths = out.select(table.types, table.locate)
    start, stop = (offset + (table.rows - offset) * share // parts for share in (part, part + 1))
    trace.restart(start)
    for position, batch in table.batches(start, stop):
        try:
            if position == 0:
                trace.head = xxh3_64_intdigest(table.content(batch[:1]))
            content, positions = table.content(batch), position + np.arange(len(batch))
            values = table.values(position, batch, paths)
            out.add_columns(positions, functools.partial(_raw, batch), values)
        except _CORRUPT as error:
            raise Damage(error, position, owned=True) from error
        trace.add(content, position + len(batch))
        yield (trace.stop - start) / (stop - start)


def _open(file: BinaryIO, int96_unit: str, metadata: Any = None) -> pq.ParquetFile:
    try:
        # Without a buffer size, Arrow would read each row group's columns whole.
        return pq.ParquetFile(
            file,
            metadata=metadata,
            buffer_size=BLOCK_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=int96_unit,
        )
    except pa.ArrowInvalid:
        file.seek(0)
        if found := compression_of(file.read(16)):
            raise UsageError(f"the Parquet file is wrapped in {found}: decompress it") from None
        raise


def _in_blocks(steps: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join short steps, and divide long ones. The rows before a fault come out before it does."""
    held, rows, size = list[pa.RecordBatch](), 0, 0

    def release() -> Iterator[pa.RecordBatch]:
        nonlocal held, rows, size
        if rows:
            joined = pa.concat_batches(held) if held[1:] else held[0]
            share = rows if size < 2 * BLOCK_BYTES else max(1, BLOCK_BYTES * rows // size)
            held, rows, size = [], 0, 0
            yield from (joined.slice(first, share) for first in range(0, len(joined), share))

    try:
        for step in steps:
            if (step_size := step.get_total_buffer_size()) > BLOCK_BYTES:
                yield from release()
            held.append(step)
            rows, size = rows + len(step), size + step_size
            if rows >= _MOST_ROWS or 4 * size >= 3 * BLOCK_BYTES:
                yield from release()
    except _CORRUPT:
        yield from release()
        raise
    yield from release()


def _column(batch: pa.RecordBatch, path: Path | None) -> Column:
    if path is None or path[0] not in batch.schema.names:
        return pa.nulls(len(batch))
    column = batch.column(batch.schema.names.index(path[0]))
    for depth in range(1, len(path)):
        if not pa.types.is_struct(column.type):
            return [pick(items, path[depth:]) for items in column.to_pylist()]
        column = pc.struct_field(column, [path[depth]])
    return column


def _binary_as_hex(ids: Column) -> Column:
    """Hashes and UUIDs have no other text. But some writers store plain strings as binary too."""
    if not isinstance(ids, pa.Array):
        return ids
    kind = ids.type.value_type if pa.types.is_dictionary(ids.type) else ids.type
    if kind not in _BINARY and not pa.types.is_fixed_size_binary(kind):
        return ids
    values = ids.to_pylist()
    opaque = [one and not one.decode(errors="surrogateescape").isprintable() for one in values]
    mostly = 2 * sum(map(bool, opaque)) > len(ids) - ids.null_count
    return [
        one.hex() if odd or (one and mostly) else one
        for one, odd in zip(values, opaque, strict=True)
    ]


def _raw(batch: pa.RecordBatch, row: int) -> bytes:
    values = {}
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        try:
            values[name] = column[row].as_py()
        except UnicodeDecodeError as error:
            values[name] = error.object
        except (ValueError, OverflowError):  # a date beyond Python's, say
            values[name] = None
    return json_text({k: one for k, one in values.items() if k[:1] != _IN_MICROSECONDS}).encode()


def _columns(file: BinaryIO, parquet: pq.ParquetFile) -> dict[str, pa.DataType]:
    kind = pa.struct(parquet.schema_arrow)
    if int96.is_used(parquet):
        coarse = pa.struct(_open(file, "us", parquet.metadata).schema_arrow)
        kind = int96.in_utc(coarse, kind) if int96.are_instants(parquet) else coarse
    return dict.fromkeys(annotations.range_index(parquet), pa.int64()) | _members(kind)


def _members(fields: Iterable[pa.Field]) -> dict[str, pa.DataType]:
    return {field.name: field.type for field in fields}


def _tree(kind: Any) -> Any:
    """A type, or a dict of them, in the shape of a record."""
    if type(kind) is dict:
        return {name: _tree(one) for name, one in kind.items()}
    if pa.types.is_struct(kind):
        return _tree(_members(kind))
    return [_tree(kind.value_type)] if isinstance(kind, LISTS) else kind


def _before_lists(tree: Any, path: Path) -> Iterator[str]:
    """A list is read whole, since writers differ in what they call its inside."""
    for key in path:
        if type(tree) is not dict:
            return
        yield key
        tree = tree[key]


def _type(kind: pa.DataType, path: Path, is_text_field: bool) -> pa.DataType:
    if not path:
        return kind
    if pa.types.is_struct(kind):
        return _type(_members(kind)[path[0]], path[1:], is_text_field)
    items = _type(kind.value_type, path, is_text_field)
    is_chat = is_text_field and (is_text(items) or isinstance(items, LISTS))
    return pa.string() if is_chat else pa.list_(items)
