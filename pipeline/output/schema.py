"""The rows of `labels/`."""

from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from pipeline.formats import Records

_PREFIX = "input_"
# Taken only by a score model, so that with any other a kept field of this name stays as it is.
SCORE = "score"
_OF_A_MODEL = (
    "model label confidence score labels scores top_sentences top_words sentences "  # noqa: SIM905
    "sentence_count word_count unknown_share".split()
)
_OF_EVERY_MODEL = ("model", "label", "confidence", "scores", "unknown_share")
# Taken whatever the model and the settings, so that a kept field has one name in every folder.
_TAKEN = frozenset(["id", "source", *_OF_A_MODEL]) - {SCORE}


class Columns(NamedTuple):
    """What a folder's columns hold, besides `id` and `source`."""

    # For each model, its columns by their plain names. A run's only model has the name "".
    models: dict[str, dict[str, str]]
    kept: dict[str, str]  # the column of each input field


def columns_of(schema: pa.Schema) -> Columns:
    """In rows that a model did not label, all its columns are null, even `model`."""
    names = schema.names
    models = {}
    for name in (one[: -len("model")].removesuffix("_") for one in names if one.endswith("model")):
        own = {plain: prefixed(name, plain) for plain in _OF_A_MODEL}
        if all(own[one] in names for one in _OF_EVERY_MODEL) and not own["model"].startswith(
            _PREFIX
        ):
            models[name] = {plain: column for plain, column in own.items() if column in names}
    plain = models.get("", {})
    if (
        SCORE in plain
        and names.index(SCORE) > names.index("scores")
        and _PREFIX + SCORE not in names
    ):
        del plain[SCORE]  # a kept field: a model's own comes before `scores`
    taken = _taken(models, scored=SCORE in plain)
    kept = {
        name.removeprefix(_PREFIX) if _root(name) in taken else name: name
        for name in names
        if name.lower() not in taken
    }
    return Columns(models, kept)


def prefixed(model: str, column: str) -> str:
    return f"{model}_{column}" if model else column


def _taken(models: Iterable[str], scored: bool) -> set[str]:
    """In lower case, since DuckDB, Spark and BigQuery ignore letter case."""
    named = {prefixed(name, one).lower() for name in models if name for one in _OF_A_MODEL}
    return {*_TAKEN, *named, *([SCORE] if scored else [])}


def _root(field: str) -> str:
    root = field.lower()
    while root.startswith(_PREFIX):
        root = root.removeprefix(_PREFIX)
    return root


def label_rows(records: Records, results: pa.RecordBatch) -> pa.RecordBatch:
    columns = {name: records.documents[name] for name in ("id", "source")}
    columns.update(zip(results.schema.names, results.columns, strict=True))
    for field, values in records.kept.items():
        columns[_kept_column(field, columns)] = values
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def kept_fields(schema: pa.Schema) -> dict[str, str]:
    """The column of each kept field, by its own name and by the field's."""
    columns = {name: name for name in schema.names if name not in _TAKEN}
    return columns | {
        name.removeprefix(_PREFIX): name
        for name in columns
        if name.startswith(_PREFIX) and name.removeprefix(_PREFIX).lower() in _TAKEN | {SCORE}
    }


def _kept_column(field: str, earlier: Iterable[str]) -> str:
    taken = _TAKEN | {name.lower() for name in earlier}  # DuckDB and Spark ignore letter case
    while field.lower() in taken:
        field = _PREFIX + field
    return field
