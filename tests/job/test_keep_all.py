"""Every field of the input in the output, under names that every reader takes."""

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from han_model import UsageError
from pipeline.output import run
from pipeline.output.schema import columns_of
from tests.job.inline import run_without_beam
from tests.support import read_rows, records, write_jsonl


@pytest.fixture(autouse=True)
def inline(monkeypatch):
    run_without_beam(monkeypatch)


def inputs_in(output):
    """The kept fields of each row under the input's own names, from files of one schema."""
    schemas = [pq.read_schema(file) for file in output.glob("labels/*")]
    assert all(schema == schemas[0] for schema in schemas)
    assert duckdb.read_parquet(f"{output}/labels/*").columns == schemas[0].names
    kept = columns_of(schemas[0]).kept
    return [
        {field: row[column] for field, column in kept.items() if row[column] is not None}
        for row in read_rows(output)
    ]


def test_fields_named_like_our_columns_survive(han, corpus, output, tiny_model):
    names = "label input_label source model confidence score a.b a_b price($) _FILE_NAME größe"
    row = {"id": 7, "text": "Dull.", **{name: f"my {name}" for name in names.split()}}
    write_jsonl(corpus / "a.jsonl", [row])
    command = ["--input", corpus, "--model", tiny_model, "--output", output, "--keep_all"]
    assert han("label", *command)[0] == 0
    assert inputs_in(output) == [row]
    schema = pq.read_table(output / "labels").schema
    assert (schema.field("id").type, schema.field("input_id").type) == (pa.string(), pa.int64())
    assert " ".join(columns_of(schema).kept.values()) == (
        "input_id text input_label input_input_label input_source input_model input_confidence "
        "score input_a_b a_b price___ input__FILE_NAME größe"
    )


def test_late_fields_end_in_one_column_each(small_units, label, corpus, output, monkeypatch):
    monkeypatch.setattr("pipeline.formats.reader.FILES_CHECKED", 1)
    late = [{}, {"a.b": 1}, {"a_b": "x"}, {"input_id": 5, "a.b": 2.5}, {"z": [1], "y": True}]
    rows = []
    for number, extra in enumerate(late):
        own = records(90, prefix=f"{number}-")
        rows += [*own[:80], *(row | extra for row in own[80:])]
        write_jsonl(corpus / f"{number}.jsonl", rows[-90:])
    assert label(keep_all=True)["counts"]["units"] > 4
    assert inputs_in(output) == sorted(rows, key=lambda row: row["id"])

    # A night that brings no new field copies no file, and one that does renames no column.
    names, copied, rewrite = pq.read_table(output / "labels").column_names, [], run.rewrite
    monkeypatch.setattr(run, "rewrite", lambda *task: copied.append(task) or rewrite(*task))
    rows.append({"id": "x", "text": "Dull.", "a_b": "y"})
    write_jsonl(corpus / "x.jsonl", rows[-1:])
    label(keep_all=True)
    assert not copied
    rows.append({"id": "y", "text": "Dull.", "a/b": 3})
    write_jsonl(corpus / "y.jsonl", rows[-1:])
    label(keep_all=True)
    assert pq.read_table(output / "labels").column_names[:-1] == names
    assert inputs_in(output) == sorted(rows, key=lambda row: row["id"])


def test_a_file_that_moves_to_another_partition_gets_its_value(label, corpus, output):
    path = write_jsonl(corpus / "day=1" / "a.jsonl", records(30))
    label(keep_all=True)
    path.parent.rename(corpus / "day=2")
    assert label(keep_all=True)["rows"]["removed"] == 30
    assert [row["day"] for row in read_rows(output)] == [2] * 30
    (corpus / "day=2" / "a.jsonl").rename(corpus / "day=2" / "b.jsonl")
    assert label(keep_all=True)["counts"]["read"] == 0


def test_a_folder_must_be_told_to_start_keeping_all(label, corpus, output):
    write_jsonl(corpus / "a.jsonl", rows := records(2))
    label()
    with pytest.raises(UsageError, match="keep_all null, not true"):
        label(keep_all=True)
    label(keep_all=True, relabel="all")
    assert inputs_in(output) == rows
    with pytest.raises(UsageError, match="keep_all true, not null"):
        label()


def test_records_in_another_encoding_are_a_problem(han, corpus, output, tiny_model):
    path = write_jsonl(corpus / "a.jsonl", records(100))
    with path.open("ab") as file:
        file.write('{"text": "Un café très dull."}\n'.encode("cp1252") * 2)
    status, printed, _ = han("label", "--input", corpus, "--model", tiny_model, "--output", output)
    assert (status, f"Not in utf-8: 2 records, as in {path}" in printed) == (3, True)
