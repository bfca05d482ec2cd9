"""Folders as releases wrote them. Never write these again: add a folder for a new format."""

import shutil
from pathlib import Path

import pytest

from han_model import Classifier
from tests.support import read_rows, records, run_records, write_jsonl

pytestmark = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent.parent / "stored").iterdir()), ids=lambda one: one.name
)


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


def test_a_stored_output_takes_another_night_and_a_report(stored, label, han, corpus, output):
    shutil.copytree(stored / "output", output)
    before = read_rows(output), read_rows(output, "rejects")
    write_jsonl(corpus / "second.jsonl", records(4, prefix="b"))
    label(model=stored / "model", keep=("text",))

    rows = read_rows(output)
    assert (rows[:-4], read_rows(output, "rejects")) == before
    assert [row["id"] for row in rows[-4:]] == ["b0", "b1", "b2", "b3"]
    assert len(run_records(output)) == 2
    assert han("report", output)[0] == 0
    page = (output / "report.html").read_text()
    assert all(f">{row['id']}<" in page for row in rows)
