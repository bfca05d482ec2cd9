"""The columns of `labels/`: what each holds, and what it is called.

The Arrow metadata of a kept field's column names the field, and that of a named model's column the
model. Files are matched by these roles, so a field that two workers named differently ends as one.
"""

import functools
import unicodedata
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from pipeline.formats import Records
from pipeline.planning.models import KEPT_PREFIX, MODEL_COLUMNS, prefixed

# Taken only by a score model, so that with any other a kept field of this name stays as it is.
SCORE = "score"
# Taken whatever the models and the settings, so that a kept field has one name in every folder.
_TAKEN = frozenset(["id", "source", *MODEL_COLUMNS]) - {SCORE}
_MODEL, _FIELD = b"han.model", b"han.field"

# BigQuery's rules for a column's name, which are stricter than Spark's and DuckDB's.
_LEGAL_CATEGORIES, _LEGAL_SIGNS, _LONGEST_NAME = ("L", "M", "N", "Pc", "Pd"), " &%=+:'<>#|", 250
_RESERVED_STARTS = tuple(
    "_table_ _file_ _partition _row_timestamp __root__ _colidentifier "  # noqa: SIM905
    "_change_sequence_number _change_type _change_timestamp".split()
)


class Role(NamedTuple):
    """What a column holds. `id`, `source` and a column named `score` count as the model ""'s."""

    model: str | None  # None for a kept field
    name: str  # without the model's prefix, or as the input spells it


class Columns(NamedTuple):
    """What a folder's columns hold, besides `id` and `source`."""

    # For each model, its columns by their plain names. A run's only model has the name "".
    models: dict[str, dict[str, str]]
    kept: dict[str, str]  # the column of each input field


def columns_of(schema: pa.Schema) -> Columns:
    """In rows that a model did not label, all its columns are null, even `model`."""
    columns, scores = Columns({}, {}), schema.get_field_index("scores")
    for index, ((model, name), field) in enumerate(zip(roles(schema), schema, strict=True)):
        if model is None or (field.name == SCORE and index > scores):  # a model's comes first
            columns.kept[name] = field.name
        elif name in MODEL_COLUMNS:
            columns.models.setdefault(model, {})[name] = field.name
    return columns


def roles(schema: pa.Schema, known: Mapping[str, Role] = {}) -> list[Role]:
    """Older files have no metadata. Their columns have the roles that are `known` by name."""
    return [_marked(one) or known.get(one.name) or _by_name(one.name) for one in schema]


def known_roles(schemas: Iterable[pa.Schema]) -> dict[str, Role]:
    marked = {field.name: _marked(field) for schema in schemas for field in schema}
    return {name: role for name, role in marked.items() if role and role.model is None}


def are_alike(one: pa.Schema, other: pa.Schema) -> bool:
    return bool(one == other) and roles(one, known_roles([other])) == roles(
        other, known_roles([one])
    )


def schema_of(types: Mapping[Role, pa.DataType], names: Mapping[Role, str] = {}) -> pa.Schema:
    """A kept field has the name that `names` gives it, or its own, unless that is taken."""
    chosen = {role: prefixed(role.model, role.name) for role in types if role.model is not None}
    models = {role.model for role in chosen if role.model}
    # DuckDB, Spark and BigQuery ignore letter case.
    taken = {prefixed(model, name).lower() for model in models for name in MODEL_COLUMNS}
    taken |= _TAKEN | {name.lower() for name in chosen.values()}
    wanted = {role: names.get(role) or _legal(role.name) for role in types if role.model is None}
    for role in sorted(wanted, key=lambda role: (role not in names, wanted[role] != role.name)):
        name = wanted[role]
        while name.lower() in taken:
            name = KEPT_PREFIX + name
        taken.add(name.lower())
        chosen[role] = name
    return pa.schema(_field(role, chosen[role], kind) for role, kind in types.items())


def label_rows(records: Records, results: Mapping[str, pa.RecordBatch]) -> pa.RecordBatch:
    """`results` are each model's, by its name."""
    columns = {Role("", name): records.documents[name] for name in ("id", "source")}
    for model, own in results.items():
        columns |= {Role(model, name): own[name] for name in own.schema.names}
    for name, values in records.kept.items():
        is_score = name == SCORE and Role("", SCORE) not in columns
        columns[Role("" if is_score else None, name)] = values
    schema = _remembered(tuple((role, values.type) for role, values in columns.items()))
    return pa.RecordBatch.from_arrays(list(columns.values()), schema=schema)


@functools.lru_cache(maxsize=4)
def _remembered(types: Iterable[tuple[Role, pa.DataType]]) -> pa.Schema:
    return schema_of(dict(types))


def _by_name(column: str) -> Role:
    if column in _TAKEN or column == SCORE:
        return Role("", column)
    field = column.removeprefix(KEPT_PREFIX)
    return Role(None, field if field.lower() in _TAKEN | {SCORE} else column)


def _marked(field: pa.Field) -> Role | None:
    marks = field.metadata or {}
    if _MODEL in marks:
        model = marks[_MODEL].decode()
        return Role(model, field.name[len(model) + 1 :])
    return Role(None, marks[_FIELD].decode()) if _FIELD in marks else None


def _field(role: Role, name: str, kind: pa.DataType) -> pa.Field:
    marks = {_FIELD: role.name} if role.model is None else {_MODEL: role.model}
    return pa.field(name, kind, metadata=None if role.model == "" else marks)


def _legal(field: str) -> str:
    name = "".join(
        one
        if one in _LEGAL_SIGNS or unicodedata.category(one).startswith(_LEGAL_CATEGORIES)
        else "_"
        for one in field[:_LONGEST_NAME]
    )
    return KEPT_PREFIX + name if not name or name.lower().startswith(_RESERVED_STARTS) else name
