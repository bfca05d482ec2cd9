"""A caller's texts, in whatever holds them, as batches of Arrow strings."""

import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from han_model.text.batch import offsets_of

# Python's work on a batch holds the GIL, so batches are as large as a worker's memory allows.
BATCH_CHARACTERS = 2_000_000
_ROW_CHARACTERS = 32  # what a row costs beyond its text, so that tiny texts also fill a batch
_TOO_LONG = "a text is over 2 GB: split it"


def checked_text(text: Any) -> str | None:
    """None for a missing one, which pandas also spells as NaN and NA."""
    if isinstance(text, str) or text is None:
        return text
    is_nan = isinstance(text, float) and text != text
    if is_nan or text is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    raise TypeError(f"a text must be a string, not {type(text).__name__}")


def weight_of(text: str | None) -> int:
    return len(text or "") + _ROW_CHARACTERS


def to_arrow(texts: Iterable[str | None]) -> pa.StringArray:
    """A lone surrogate becomes one "?", so that offsets still hold. None becomes an empty text."""
    encoded = [(text or "").encode(errors="replace") for text in texts]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    if offsets[-1] >= 2**31:
        raise ValueError(_TOO_LONG)
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def list_batches(texts: Any) -> Iterator[list[str | None]]:
    _check_is_column(texts)
    batch: list[str | None] = []
    size = 0
    for text in texts.to_pylist() if isinstance(texts, pa.Array | pa.ChunkedArray) else texts:
        batch.append(text := checked_text(text))
        size += weight_of(text)
        if size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def column_batches(texts: Any) -> list[pa.ChunkedArray]:
    """At least one, each a slice for `flattened`. A column's rows never become Python objects."""
    _check_is_column(texts)
    column = _as_column(texts)
    ends = np.cumsum(pc.binary_length(column).fill_null(0).to_numpy() + _ROW_CHARACTERS)
    cuts = np.flatnonzero(np.diff(ends // BATCH_CHARACTERS)) + 1
    return [column[start:stop] for start, stop in itertools.pairwise([0, *cuts, len(column)])]


def flattened(batch: pa.ChunkedArray) -> pa.StringArray:
    """With an empty text for each null. The copy also brings far offsets within 32 bits."""
    texts = pa.concat_arrays([*batch.chunks, pa.array([], batch.type)]).fill_null("")
    if texts.nbytes >= 2**31:
        raise ValueError(_TOO_LONG)
    return texts.cast(pa.string())


def _check_is_column(texts: Any) -> None:
    if isinstance(texts, str | bytes):
        raise TypeError("this takes a list of texts: write predict([text])")
    if isinstance(texts, Mapping) or hasattr(type(texts), "columns"):
        raise TypeError('this takes one column of texts, not a table: pass frame["text"]')


def _as_column(texts: Any) -> pa.ChunkedArray:
    if isinstance(texts, pa.Array):
        column = pa.chunked_array([texts])
    elif hasattr(texts, "__arrow_c_stream__") and getattr(texts, "dtype", None) != np.dtype(object):
        column = pa.chunked_array(texts)
    else:  # they are Python objects already
        column = pa.chunked_array(map(to_arrow, list_batches(texts)), pa.string())
    if column.null_count == len(column):  # of any type, as when pandas has read an empty column
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind not in (pa.string(), pa.large_string(), pa.string_view()):
        raise TypeError(f"the texts must be strings, not {kind}")
    if pa.types.is_dictionary(column.type):
        column = column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    return column if column.type == pa.string() else column.cast(pa.large_string())
