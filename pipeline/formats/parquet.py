"""Parquet, streamed a few columns and a batch at a time."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pipeline.formats.fields import Path, Sample, dotted_names, find, no_such_field, pick
from pipeline.formats.options import Piece
from pipeline.formats.records import Collector
from pipeline.formats.streams import BLOCK_BYTES, Damage
from pipeline.formats.values import json_text

_PROBE_ROWS = 32  # enough to tell their usual size, and cheap to read twice
# Bounds a batch where the first rows are much shorter than the rest.
_MOST_ROWS = 2048


def sample(file: BinaryIO, names: list[str]) -> Sample:
    tree = _tree(pq.ParquetFile(file).schema_arrow)
    types = {name: _type(pick(tree, path)) for name in names if (path := find(name, tree))}
    return Sample(dotted_names(tree), types)


def read(file: BinaryIO, piece: Piece, out: Collector) -> Iterator[float]:
    # Without a buffer size, Arrow would read each row group's columns whole.
    parquet = pq.ParquetFile(
        file, buffer_size=BLOCK_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    tree = _tree(parquet.schema_arrow)
    paths = [find(name, tree) for name in out.names]
    if not any(paths[1 : 1 + len(out.options.text_fields)]):
        raise no_such_field(out.names[1], "text_fields", dotted_names(tree))
    wanted = sorted({".".join(path) for path in paths if path})
    groups = [parquet.metadata.row_group(index) for index in range(parquet.num_row_groups)]
    firsts = np.cumsum([0, *(group.num_rows for group in groups)]).tolist()
    if firsts[-1] != parquet.metadata.num_rows or firsts != sorted(firsts):
        raise OSError("the footer's row counts disagree")
    mine, turn, turns = _share(len(groups), piece)
    rows, total = 0, max(firsts[mine.stop] - firsts[mine.start], 1)
    for index in mine:
        position = firsts[index]
        try:
            rows = rows or _batch_rows(parquet, index, wanted)
            for batch in parquet.iter_batches(rows, [index], wanted, use_threads=False):
                if (position - firsts[index]) // rows % turns == turn:
                    columns = [_column(batch, path) for path in paths]
                    raw = functools.partial(_raw, batch)
                    out.add_columns(position + np.arange(len(batch)), raw, columns)
                position += len(batch)
                yield (position - firsts[mine.start]) / total
            if position != firsts[index + 1]:
                raise OSError(f"row group {index} does not hold the rows that the footer states")
        except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
            owned = (position - firsts[index]) // max(rows, 1) % turns == turn
            raise Damage(error, position, owned) from error


def _share(groups: int, piece: Piece) -> tuple[range, int, int]:
    """The piece's row groups, and its turn among how many parts that share their batches."""
    _, _, part, parts = piece
    if groups >= parts or not groups:
        return range(groups * part // parts, groups * (part + 1) // parts), 0, 1
    turn, group = divmod(part, groups)
    return range(group, group + 1), turn, len(range(group, parts, groups))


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
