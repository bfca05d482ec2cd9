"""A batch's ids, texts and typed fields as Arrow columns, and the rows in which they are faulty."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.fields import paragraphs
from pipeline.formats.rejects import BAD_BYTES, Reason
from pipeline.formats.values import Column, fit_column, is_text, json_text

Faults = dict[int, tuple[Reason, str]]  # by row; the first one found stands
_TEXT_TYPES = {str, bytes, type(None)}


def fitted(name: str, column: Column, kind: pa.DataType, faults: Faults) -> pa.Array:
    array, errors = fit_column(column, kind)
    for row, error in errors.items():
        if isinstance(error, UnicodeDecodeError):
            fault = Reason.BAD_ENCODING, BAD_BYTES
        elif isinstance(error, UnicodeError):
            fault = Reason.BAD_ENCODING, f"{name!r} holds a lone surrogate"
        else:
            fault = Reason.WRONG_TYPE, f"{name!r} does not fit {kind}, the type that was asked for"
        faults.setdefault(row, fault)
    return array


def text_column(name: str, column: Column, faults: Faults) -> pa.Array:
    if isinstance(column, pa.Array) and not is_text(column.type):
        column = column.to_pylist()
    if not isinstance(column, pa.Array) and not _TEXT_TYPES.issuperset(map(type, column)):
        column = list(map(paragraphs, without_nans(column)))
        for row, value in enumerate(column):
            if type(value) not in _TEXT_TYPES:
                detail = f"{name!r} is not a string: {json_text(value)[:40]}"
                faults.setdefault(row, (Reason.WRONG_TYPE, detail))
                column[row] = None
    return fitted(name, column, pa.string(), faults)


def without_nans(column: Column) -> Column:
    """NaN is how pandas, and so many a file, says that a value is missing."""
    if isinstance(column, pa.Array):
        floating = pa.types.is_floating(column.type)
        return pc.if_else(pc.is_nan(column), None, column) if floating else column
    return [None if value != value else value for value in column]


def _without_blanks(strings: pa.Array) -> pa.Array:
    blank = pc.or_(pc.utf8_is_space(strings), pc.equal(pc.binary_length(strings), 0))
    return pc.if_else(blank, None, strings) if blank.true_count else strings


def join_texts(texts: list[pa.Array]) -> pa.Array:
    """As paragraphs, leaving out blank ones. Null where all are."""
    joined, *others = map(_without_blanks, texts)
    for other in others:
        joined = pc.coalesce(pc.binary_join_element_wise(joined, other, "\n\n"), joined, other)
    return joined


def ids_of(written: pa.Array, sources: pa.Array, positions: np.ndarray) -> pa.Array:
    written = _without_blanks(written)
    if not written.null_count:
        return written
    made = pc.binary_join_element_wise(sources, pa.array(positions).cast(pa.string()), ":")
    return pc.coalesce(written, made)
