"""Folders as releases wrote them. Never write these again: add a folder for a new format."""

import json
import os
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

from han_model import Classifier
from pipeline.storage.local import LocalStore
from tests.support import read_ids, read_rows, records, run_records, snapshot, write_jsonl

STORED = Path(__file__).parent.parent / "stored"
every_format = pytest.mark.parametrize(
    "stored", sorted(model.parent for model in STORED.glob("*/model")), ids=lambda one: one.name
)


def without_nulls(value):
    """A later release adds columns and fields, which are null in the rows that were there."""
    if isinstance(value, dict):
        return {name: without_nulls(one) for name, one in value.items() if one is not None}
    return list(map(without_nulls, value)) if isinstance(value, list | tuple) else value


@every_format
def test_a_stored_model_gives_its_stored_output(stored):
    rows = read_rows(stored / "output")
    model = Classifier.load(stored / "model", "cpu")
    assert {row["model"] for row in rows} == {model.checkpoint.hash}
    for row, found in zip(rows, model.predict(row["text"] for row in rows), strict=True):
        assert (found.label, found.top_sentences[0].text) == (
            row["label"],
            row["top_sentences"][0]["text"],
        )
        assert found.confidence == pytest.approx(row["confidence"], abs=1e-4)


def test_a_stored_score_model_of_format_2_gives_its_stored_rows():
    stored = STORED / "model_format_2"
    expected = json.loads((stored / "expected.json").read_text("utf-8"))
    model = Classifier.load(stored, "cpu")
    assert model.checkpoint.hash == expected["hash"]
    for row in expected["rows"]:
        (found,) = model.predict([row["text"]])
        assert {name: getattr(found, name) for name in row} == pytest.approx(row, abs=1e-4)


@every_format
def test_a_stored_output_takes_another_night_and_a_report(stored, label, han, corpus, output):
    shutil.copytree(stored / "output", output)
    before = read_rows(output), read_rows(output, "rejects")
    write_jsonl(corpus / "second.jsonl", records(4, prefix="b"))
    label(model=stored / "model", keep=("text",))

    rows = read_rows(output)
    assert without_nulls((rows[:-4], read_rows(output, "rejects"))) == without_nulls(before)
    assert [row["id"] for row in rows[-4:]] == ["b0", "b1", "b2", "b3"]
    assert len(run_records(output)) == 2
    assert han("report", output)[0] == 0
    page = (output / "report.html").read_text()
    assert all(f">{row['id']}<" in page for row in rows)


@pytest.fixture
def restore(label, tmp_path, monkeypatch):
    def restored(name, **options):
        shutil.copytree(STORED / name, tmp_path, dirs_exist_ok=True)
        # Its ledger has relative paths, and these time stamps.
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(LocalStore, "canonical", lambda store, path: path)
        for file in Path("corpus").iterdir():
            os.utime(file, (10**9, 10**9))
        return lambda: label("corpus", "output", STORED / "format_1" / "model", **options)

    return restored


@pytest.fixture
def unfinished(restore):
    """A first night, and a second that was killed after two of a gzip file's three stripes."""
    return restore("format_1_unfinished")


def test_format_2_carries_on_and_stays_one_table(restore, han):
    """A first night, and a second that was killed after one of its three files."""
    kept = ("label", "meta.stars", "input_id")
    night = restore("format_2_unfinished", keep=kept, top_words=2, top_sentences=1)
    before = read_rows("output")
    record = night()
    assert (record["counts"]["read"], record["problems"]) == (10, [])
    assert record["rows"] == {"before": 3, "added": 15, "removed": 0, "total": 18, "found": 0}
    rows = read_rows("output")
    assert without_nulls(rows[:3]) == without_nulls(before)
    assert [name for name in rows[0] if name.startswith(("input", "meta"))] == [
        "input_label",
        "meta.stars",
        "input_id",
    ]
    assert {(row["meta.stars"], row["input_id"]) for row in rows} == {(4, "k")}
    assert sum(row["top_words"][0]["contribution"] is None for row in rows) == 8

    # Spark and BigQuery take one file's schema for them all.
    first, *others = map(pq.read_schema, Path("output/labels").iterdir())
    assert others == [first] * 2
    assert len(pd.read_parquet("output/labels")) == 18
    query = "select count(top_words[1].contribution) from 'output/labels/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(10,)]
    assert [row["id"] for row in read_rows("output", "rejects")] == ["blank"]

    files = snapshot("output/labels")
    os.rename("corpus/first.jsonl", "corpus/moved.jsonl")
    assert (night()["counts"]["read"], snapshot("output/labels")) == (0, files)
    assert han("report", "output", "--by", "meta.stars")[0] == 0


def test_format_1_is_finished_where_it_stopped_and_then_known_by_content(unfinished):
    before = read_rows("output")
    everything = sorted(
        row["id"] for row in records(40, prefix="large") + records(3, prefix="small")
    )
    assert 3 < len(before) < len(everything)
    record = unfinished()
    assert record["counts"]["read"] == len(everything) - len(before)
    assert read_ids("output") == everything
    assert all(row in without_nulls(read_rows("output")) for row in without_nulls(before))
    assert (record["rows"]["before"], record["rows"]["removed"]) == (len(before), 0)

    assert unfinished()["counts"]["read"] == 0
    for file in list(Path("corpus").iterdir()):
        file.rename(file.with_name(f"moved-{file.name}"))
    os.utime("corpus/moved-large.jsonl.gz")
    with open("corpus/moved-large.jsonl.gz", "ab") as file:
        file.write(write_jsonl(Path("more.jsonl.gz"), records(1, prefix="z")).read_bytes())
    assert unfinished()["counts"]["read"] == 1
    assert read_ids("output") == [*everything, "z0"]
    assert [row["id"] for row in read_rows("output", "rejects")] == ["blank"]


def test_format_1_takes_a_move_and_a_change_on_the_night_of_the_upgrade(unfinished):
    os.rename("corpus/small.jsonl", "corpus/moved.jsonl")
    write_jsonl(Path("corpus/large.jsonl.gz"), records(2, prefix="new"))
    unfinished()
    assert read_ids("output") == ["new0", "new1", "small0", "small1", "small2"]
