"""Parquet's INT96 timestamps, which no one type of Arrow's can hold.

Nanoseconds end in the year 2262, and Spark refuses them. So a column is read in both units.
"""

import contextlib

import pyarrow as pa
import pyarrow.parquet as pq


def is_used(parquet: pq.ParquetFile) -> bool:
    return any(column.physical_type == "INT96" for column in parquet.schema)


def are_instants(parquet: pq.ParquetFile) -> bool:
    """They are to Spark, Hive and BigQuery. Arrow, as a writer, states their zone or its lack."""
    return b"ARROW:schema" not in (parquet.metadata.metadata or {})


def exact(fine: pa.Array, coarse: pa.Array, instants: bool) -> pa.Array:
    """In microseconds, unless some value does have nanoseconds."""
    chosen, other = coarse, fine
    with contextlib.suppress(pa.ArrowInvalid):  # a date that nanoseconds cannot reach
        if not coarse.cast(fine.type).equals(fine):
            chosen, other = fine, coarse
    return chosen.cast(in_utc(chosen.type, other.type)) if instants else chosen


def in_utc(kind: pa.DataType, other_unit: pa.DataType) -> pa.DataType:
    """With a zone for INT96, which is wherever the two readings of a column differ."""
    if kind == other_unit:
        return kind
    if pa.types.is_timestamp(kind):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_map(kind):
        key, item = in_utc(kind.field(0).type, other_unit.field(0).type)
        return pa.map_(key, item)
    fields = [kind.field(number) for number in range(kind.num_fields)]
    inner = [
        one.with_type(in_utc(one.type, other_unit.field(n).type)) for n, one in enumerate(fields)
    ]
    return pa.struct(inner) if pa.types.is_struct(kind) else pa.list_(*inner)
