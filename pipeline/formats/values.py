"""The type of a column, and fitting values into it without loss, widening it if need be."""

import contextlib
import functools
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, TypeAlias

import pyarrow as pa
from pyarrow import types

# Parsers hand over whichever they have.
Column: TypeAlias = pa.Array | Sequence[Any]

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_STRING, _INT, _FLOAT = pa.string(), pa.int64(), pa.float64()
_PLAIN_TYPES = {bool: pa.bool_(), float: _FLOAT}
# No leading zeros: as a number, the code 007 would lose them.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*|(?=\.[0-9]))(\.[0-9]*)?([eE][-+]?[0-9]{1,4})?")
_INTEGER = re.compile(r"[-+]?[0-9]+")
# Past these a value is kept as JSON text. Readers of Parquet fail from about 60 levels, and an
# object with ever new keys is a map, which as a struct would cost every row a slot for each key.
_DEEPEST_TYPE, MOST_KEYS, _MOST_SLOTS = 20, 256, 1024
_TRUTH = {"true": True, "false": False, "1": True, "0": False}


class Number(str):
    """A JSON number as it was written, so that 1.10 and long ids lose nothing."""

    __slots__ = ()


def type_of(values: Iterable[Any]) -> pa.DataType:
    """The type that holds all these parsed JSON values, in time that is linear in their size."""
    values = [value for value in values if value is not None]
    if values and all(isinstance(value, list) for value in values):
        return pa.list_(type_of(itertools.chain.from_iterable(values)))
    if values and all(isinstance(value, dict) for value in values):
        members = defaultdict(list)
        for key, item in itertools.chain.from_iterable(value.items() for value in values):
            members[key].append(item)
        if len(members) > max(MOST_KEYS, *map(len, values)) or len(members) > _MOST_SLOTS:
            return _STRING
        with contextlib.suppress(UnicodeError):
            return _struct({key: type_of(items) for key, items in members.items()})
    return functools.reduce(common_type, set(map(_plain_type, values)), pa.null())


def _plain_type(value: Any) -> pa.DataType:
    if isinstance(value, Number):
        if not _INTEGER.fullmatch(value):
            return _FLOAT
        return _INT if len(value) <= 20 and abs(int(value)) < 2**63 else _STRING
    return _PLAIN_TYPES.get(type(value), _STRING)


def _struct(fields: dict[str, pa.DataType]) -> pa.DataType:
    return kind if _slots(kind := pa.struct(fields)) <= _MOST_SLOTS else _STRING


def _slots(kind: pa.DataType) -> int:
    return sum(_slots(kind.field(n).type) for n in range(kind.num_fields)) or 1


def common_type(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if all(types.is_integer(side) for side in (one, other)):
        return pa.int64()
    if all(types.is_integer(side) or types.is_floating(side) for side in (one, other)):
        return pa.float64()
    if types.is_list(one) and types.is_list(other):
        return pa.list_(common_type(one.value_type, other.value_type))
    if types.is_struct(one) and types.is_struct(other):
        fields = {field.name: field.type for field in one}
        for field in other:
            fields[field.name] = common_type(fields.get(field.name, pa.null()), field.type)
        grown = len(fields) > max(len(one), len(other), MOST_KEYS)
        return _STRING if grown else _struct(fields)
    if one.id == other.id and types.is_timestamp(one) and {one.tz, other.tz} == {None, "UTC"}:
        one, other = pa.timestamp(one.unit), pa.timestamp(other.unit)  # both count from one epoch
    if one.id == other.id or all(types.is_decimal(side) for side in (one, other)):
        with contextlib.suppress(pa.ArrowException):  # Arrow knows the finer unit, or precision
            sides = [pa.schema({"": side}) for side in (one, other)]
            return pa.unify_schemas(sides, promote_options="permissive").types[0]
    return _STRING


def storable(kind: pa.DataType, depth: int = 0) -> pa.DataType:
    """`kind` without Arrow's alternative layouts, and with strings where nothing is known yet."""
    if types.is_dictionary(kind):
        return storable(kind.value_type, depth)
    if depth == _DEEPEST_TYPE and types.is_nested(kind):
        return _STRING
    if types.is_list(kind):
        return pa.list_(storable(kind.value_type, depth + 1))
    if types.is_struct(kind):
        fields = [(field.name, storable(field.type, depth + 1)) for field in kind]
        return pa.struct(fields) if fields else _STRING
    return _STRING if kind in (pa.null(), pa.large_string(), pa.string_view()) else kind


def is_text(kind: pa.DataType) -> bool:
    return storable(kind) in (_STRING, pa.binary(), pa.large_binary(), pa.binary_view())


def fit_column(column: Column, kind: pa.DataType) -> tuple[pa.Array, dict[int, Exception]]:
    """`column` as `kind`, with a null and an error for each row that does not fit."""
    if isinstance(column, pa.Array):
        textual = is_text(column.type)
        wider = kind != _STRING and common_type(storable(column.type), kind) == kind
        if (
            wider
            or types.is_null(column.type)
            or (kind == _STRING and (textual or types.is_integer(column.type)))
        ):
            with contextlib.suppress(pa.ArrowException):
                array = column.cast(kind)
                array.validate(full=True)  # no reader has checked the UTF-8
                return array, {}
    elif kind == _STRING:
        with contextlib.suppress(pa.ArrowException, UnicodeError):
            return pa.array(column, kind), {}
    fit = _fitter(kind)
    values, errors = [], dict[int, Exception]()
    for row, value in enumerate(_values(column)):
        try:
            values.append(fit(value))
        except (ValueError, TypeError, ArithmeticError, pa.ArrowException) as error:
            values.append(None)
            errors[row] = error
    return pa.array(values, kind), errors


def widen_column(column: Column, kind: pa.DataType) -> pa.Array:
    """`column` as `kind` if it fits, or else as a wider type. Strings take anything."""
    if isinstance(column, pa.Array) and not is_text(column.type):
        kind = storable(common_type(kind, storable(column.type)))
    elif not isinstance(column, pa.Array) and kind != _STRING:
        # By the values' types, and not by what would fit: "12" is no number, and 1 is not true.
        found = type_of(column)
        kind = kind if types.is_null(found) else storable(common_type(kind, found))
    array, errors = fit_column(column, kind)
    return conform_column(column, _STRING) if errors else array


def conform_column(column: Column, kind: pa.DataType) -> pa.Array:
    """`column` as `kind`, or a ValueError. In strings, what is not valid text becomes escapes."""
    array, errors = fit_column(column, kind)
    if not errors:
        return array
    if kind != _STRING:
        raise ValueError(f"a value does not fit {kind}")
    values, given = array.to_pylist(), _values(column)
    for row in errors:
        value = given[row]
        text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        values[row] = printable(text if isinstance(text, str) else json_text(text))
    return pa.array(values, kind)


def common_columns(columns: Sequence[pa.Array], kind: pa.DataType) -> list[pa.Array]:
    """The columns in one type that holds them all, and is no narrower than `kind`."""
    kind = storable(functools.reduce(common_type, (one.type for one in columns), kind))
    try:
        return [one if one.type == kind else conform_column(one, kind) for one in columns]
    except ValueError:  # floats cannot hold the longest integers
        return [conform_column(one, _STRING) for one in columns]


def printable(text: str) -> str:
    """`text` without the lone surrogates that file names and broken JSON can bring."""
    return text.encode(errors="backslashreplace").decode()


def _values(column: Column) -> Sequence[Any]:
    if not isinstance(column, pa.Array):
        return column
    return list((column.cast(pa.large_binary()) if is_text(column.type) else column).to_pylist())


def json_text(value: Any) -> str:
    if isinstance(value, Number | Decimal):
        return str(value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, dict):
        pairs = (f"{json_text(key)}: {json_text(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(json_text, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


@functools.cache
def _fitter(kind: pa.DataType) -> Callable[[Any], Any]:
    """A function that returns what Arrow stores exactly as `kind`, or raises."""
    fit: Callable[[Any], Any]
    if types.is_list(kind):
        fit = functools.partial(_to_list, _fitter(kind.value_type))
    elif types.is_struct(kind):
        fit = functools.partial(_to_struct, {field.name: _fitter(field.type) for field in kind})
    else:
        plain = {_STRING: _to_string, pa.int64(): _to_int, pa.float64(): _to_float}
        fit = (plain | {pa.bool_(): _to_bool}).get(kind, functools.partial(_to_other, kind))
    blanks = () if is_text(kind) else ("", b"")  # how CSV spells null
    return lambda value: None if value is None or value in blanks else fit(value)


def _to_string(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    text = json_text(value) if isinstance(value, dict | list | bool | float) else str(value)
    if not text.isascii():
        text.encode()  # raises on a lone surrogate
    return text


def _numeral(value: Any) -> str:
    text = _to_string(value).strip()
    if not _NUMBER.fullmatch(text):
        raise ValueError
    return text


def _to_int(value: Any) -> int:
    number = Decimal(_numeral(value))
    if not -(2**63) <= number < 2**63 or number != int(number):
        raise ValueError
    return int(number)


def _to_float(value: Any) -> float:
    if isinstance(value, float):
        return value
    number = float(text := _numeral(value))
    if abs(number) >= 2**53 and (
        abs(number) == float("inf") or (_INTEGER.fullmatch(text) and int(text) != number)
    ):
        raise ValueError
    return number


def _to_bool(value: Any) -> bool:
    if (truth := _TRUTH.get(_to_string(value).strip().lower())) is None:
        raise ValueError
    return truth


def _to_list(fit: Callable[[Any], Any], value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError
    return [fit(item) for item in value]


def _to_struct(fits: dict[str, Callable[[Any], Any]], value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not value.keys() <= fits.keys():
        raise ValueError
    return {key: fits[key](item) for key, item in value.items()}


def _to_other(kind: pa.DataType, value: Any) -> Any:
    if isinstance(value, str | bytes) and (types.is_integer(kind) or types.is_floating(kind)):
        value = _to_int(value) if types.is_integer(kind) else _to_float(value)
    if pa.scalar(value, kind).as_py() != value:
        raise ValueError
    return value
