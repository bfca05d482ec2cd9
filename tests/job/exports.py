"""Fixtures that label a corpus and read its export."""

import csv
import gzip
import io
import json
from pathlib import Path

import openpyxl
import pyarrow.parquet as pq
import pytest

from tests.job.inline import run_without_beam
from tests.support import read_rows, write_jsonl

AWKWARD = {
    "007": "=1+1 is a superb film",
    "12345678901234567890": 'Très dull, "naïve"; =film\nand a second line',
    "-5": "@someone the film",
    "1e5": "<r>the film & story</r>",
    "=id": " +the story",
    "1-2": "'=the actor",
    "http://example.invalid": "{=the scene}",
}


@pytest.fixture
def label(han, tiny_model, tmp_path, monkeypatch):
    """Label rows or a file into `out`, in the current folder."""
    run_without_beam(monkeypatch)
    monkeypatch.chdir(tmp_path)

    def run(corpus, *flags, models=(tiny_model,)):
        path = write_jsonl(tmp_path / "in.jsonl", corpus) if isinstance(corpus, list) else corpus
        flags = *flags, *(f"--model={model}" for model in models)
        status, _, error = han("label", "--input", path, "--output", "out", *flags)
        assert status == 0, error
        return read_rows("out")

    return run


@pytest.fixture
def export(han):
    """The rows of the file, in the order of their ids."""

    def run(name, *flags, folder="out"):
        status, run.printed, error = han("export", folder, "--to", name, *flags)
        assert status == 0, error
        return sorted(read_export(name), key=lambda row: row["id"])

    return run


def read_export(name):
    name = str(name)
    if name.endswith(".xlsx"):
        header, *rows = openpyxl.load_workbook(name).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    content = Path(name).read_bytes()
    text = (gzip.decompress(content) if name.endswith(".gz") else content).decode("utf-8-sig")
    if ".jsonl" in name:
        return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]
    separator = "\t" if ".tsv" in name else ","
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=separator))


def fill_in(name, labels):
    """Type labels into a sheet, by id, and save it."""
    rows = read_export(name)
    for row in rows:
        row["correct_label"] = labels.get(row["id"])
    if str(name).endswith(".csv"):
        with open(name, "w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        return
    book, column = openpyxl.load_workbook(name), list(rows[0]).index("correct_label") + 1
    for number, row in enumerate(rows, 2):
        book.active.cell(number, column, row["correct_label"])
    book.save(name)
