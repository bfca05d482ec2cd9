"""Arrow columns laid straight over NumPy's buffers, which is what keeps one document quick."""

import numpy as np
import pyarrow as pa

_NUMBERS = {np.dtype(np.int32): pa.int32(), np.dtype(np.float32): pa.float32()}
_STRING = pa.string()


def numbers(values: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    buffers = [_bitmap(present), pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(_NUMBERS[values.dtype], len(values), buffers)


def strings(offsets: np.ndarray, data: np.ndarray, present: np.ndarray | None = None) -> pa.Array:
    """`offsets` are int32."""
    buffers = [_bitmap(present), pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(_STRING, len(offsets) - 1, buffers)


def lists(offsets: np.ndarray, values: pa.Array) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets.astype(np.int32))]
    return pa.Array.from_buffers(pa.list_(values.type), len(offsets) - 1, buffers, 0, 0, [values])


def structs(**fields: pa.Array) -> pa.Array:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def _bitmap(present: np.ndarray | None) -> pa.Buffer | None:
    return None if present is None else pa.py_buffer(np.packbits(present, bitorder="little"))
