"""What pandas and Hugging Face's `datasets` note in a Parquet file's metadata."""

import contextlib
import json
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.formats.fields import Path
from pipeline.formats.values import Column, Number

_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


def range_index(parquet: pq.ParquetFile) -> dict[str, range]:
    """pandas stores no column for a named index whose values are evenly spaced."""
    with contextlib.suppress(*_MALFORMED):
        [index] = json.loads(parquet.metadata.metadata[b"pandas"])["index_columns"]
        name, numbers = index["name"], range(index["start"], index["stop"], index["step"])
        # Other tools pass the note on when they filter or split a table.
        is_whole = len(numbers) == parquet.metadata.num_rows
        if is_whole and isinstance(name, str) and name not in parquet.schema_arrow.names:
            return {name: numbers}
    return {}


def with_class_names(parquet: pq.ParquetFile, path: Path | None, column: Column) -> Column:
    """A `ClassLabel` column, or lists of them, as names. A negative number stands for none."""
    try:
        feature = json.loads(parquet.metadata.metadata[b"huggingface"])["info"]["features"]
        for key in path or [""]:
            feature = _item(feature)[key]
        names = _item(feature)["names"] if _item(feature)["_type"] == "ClassLabel" else None
    except _MALFORMED:
        return column
    if not isinstance(names, list):
        return column

    def named(value: Any) -> Any:
        if isinstance(value, list):
            found = [name for name in map(named, value) if name is not None]
            return found if found or not value else None
        if type(value) is not int:
            return value
        return None if value < 0 else str(names[value]) if value < len(names) else Number(value)

    return list(map(named, column.to_pylist() if isinstance(column, pa.Array) else column))


def _item(feature: Any) -> Any:
    """What a list feature holds. Any other is itself."""
    if isinstance(feature, list):
        return _item(feature[0])
    is_list = feature.get("_type") in ("Sequence", "List", "LargeList")
    return _item(feature["feature"]) if is_list else feature
