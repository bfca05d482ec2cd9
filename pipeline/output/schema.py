"""The rows of `labels/`."""

from collections.abc import Iterable

import pyarrow as pa

from pipeline.formats import Records

_PREFIX = "input_"
# Taken whatever the model and the settings, so that a kept field has one name in every folder.
_TAKEN = frozenset(
    "id source model label confidence labels scores top_sentences top_words sentences "  # noqa: SIM905
    "sentence_count word_count unknown_share".split()
)
# Taken only by a score model, so that with any other a kept field of this name stays as it is.
SCORE = "score"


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
