"""Rows as bytes to hash, which depend on their values alone, and not on how they are stored."""

import contextlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.values import LISTS, Column, is_text

# These end a value and stand for a null. UTF-8 has neither byte.
_END, _NULL = b"\xff", b"\xfe"


def row_bytes(named: list[Column], others: list[pa.Array]) -> memoryview:
    """Output folders hold hashes of the `named` columns as text, so that form cannot change."""
    kind = pa.large_binary()
    values = [_as_text(column).cast(kind).fill_null(_NULL) for column in named]
    rows = _joined([*values, *map(_as_bytes, others), pa.scalar(b"", kind)])
    return memoryview(rows.buffers()[2])[: rows.total_values_length]


def _as_text(column: Column) -> pa.Array:
    if isinstance(column, pa.Array):
        if is_text(column.type):
            return column
        with contextlib.suppress(pa.ArrowException):  # lists and structs have no text form in Arrow
            return column.cast(pa.string())
        column = column.to_pylist()
    return pa.array(map(repr, column), pa.string())


def _as_bytes(column: pa.Array) -> pa.Array:
    """For hashing any column, with no Python object for each value."""
    kind = column.type
    if pa.types.is_struct(kind):
        column = _joined(list(map(_as_bytes, column.flatten())))
    elif pa.types.is_map(kind):
        return _as_bytes(column.cast(pa.list_(kind.field(0))))
    elif isinstance(kind, LISTS):
        offsets = np.append(0, np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy()))
        items = pa.LargeListArray.from_arrays(offsets, _as_bytes(column.flatten()))
        column = pc.binary_join(items, pa.scalar(_END + _END, pa.large_binary()))
    elif pa.types.is_primitive(kind) and kind.id not in (pa.null().id, pa.bool_().id):
        column = column.view(pa.binary(kind.byte_width))
    else:
        column = _as_text(column)
    return column.cast(pa.large_binary()).fill_null(_NULL)


def _joined(values: list[pa.Array]) -> pa.Array:
    return pc.binary_join_element_wise(*values, pa.scalar(_END, pa.large_binary()))
