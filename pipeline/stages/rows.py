"""A caller's dicts and Beam rows, with a model's fields added."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Optional

import apache_beam as beam
import pyarrow as pa
from apache_beam.typehints.row_type import RowTypeConstraint
from apache_beam.typehints.schemas import named_fields_from_element_type

from han_model.errors import Setting, UsageError
from pipeline.planning.models import KEPT_PREFIX, prefixed


def as_dict(row: Any) -> Mapping[str, Any]:
    if isinstance(row, Mapping):
        return row
    if not hasattr(row, "_asdict"):
        raise TypeError(f"text_field needs dicts or Beam rows, not {type(row).__name__}")
    return dict(row._asdict())


def text_of(row: Mapping[str, Any], field: str) -> Any:
    if field not in row:
        cause = f"a row has no field {field!r}, only {', '.join(map(str, row))}: correct "
        raise UsageError(cause, Setting("text_field"))
    return row[field]


def labelled(
    rows: list[Any], results: pa.RecordBatch, name_for: Callable[[Mapping[str, Any]], str]
) -> Iterator[Any]:
    """A dict stays a dict, and any other row becomes a `beam.Row`."""
    for row, result in zip(rows, results.to_pylist(), strict=True):
        own = as_dict(row)
        if isinstance(row, Mapping):
            yield _joined(own, result, name_for(own))
        else:
            yield beam.Row(**_joined(own, vars(_as_rows(result)), name_for(own)))


def fields_of(element_type: Any) -> dict[str, Any]:
    """The types of its fields, if it has a schema."""
    try:
        return dict(named_fields_from_element_type(element_type))
    except (TypeError, ValueError):
        return {}


def row_type(fields: Mapping[str, Any], added: pa.Schema, name: str) -> RowTypeConstraint:
    types = {field.name: Optional[_hint(field.type)] for field in added}  # noqa: UP045
    return RowTypeConstraint.from_fields(list(_joined(fields, types, name).items()))


def _joined(own: Mapping[str, Any], added: Mapping[str, Any], name: str) -> dict[str, Any]:
    """A field of the row whose name is taken gives way, as a kept field does in `labels/`."""
    added = {prefixed(name, field): value for field, value in added.items()} if name else added
    taken, joined = set(map(str.lower, added)), {}
    for field, value in own.items():
        if str(field).lower() in taken:  # BigQuery ignores letter case
            while (field := KEPT_PREFIX + field) in own:
                pass
        joined[field] = value
    return joined | dict(added)


def _as_rows(value: Any) -> Any:
    if isinstance(value, dict):
        return beam.Row(**{name: _as_rows(one) for name, one in value.items()})
    return list(map(_as_rows, value)) if isinstance(value, list) else value


def _hint(kind: pa.DataType) -> Any:
    if pa.types.is_list(kind):
        return Sequence[_hint(kind.value_type)]  # type: ignore[misc]
    if pa.types.is_struct(kind):
        return RowTypeConstraint.from_fields([(one.name, _hint(one.type)) for one in kind])
    return str if pa.types.is_string(kind) else int if pa.types.is_integer(kind) else float
