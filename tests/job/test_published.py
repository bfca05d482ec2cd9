"""Files as they are published, over several nights."""

import gzip
import json
import os

import openpyxl
import pytest

from pipeline.formats import splitter, streams
from pipeline.output.writer import UnitWriter
from tests.job.inline import run_without_beam
from tests.support import read_ids, records


@pytest.fixture(autouse=True)
def quickly(monkeypatch, small_units, corpus):
    run_without_beam(monkeypatch)
    corpus.mkdir()


def write_array(path, rows):
    path.write_text(json.dumps(rows, indent=2))


def write_hidden_gzip(path, rows):
    path.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode(), 0))


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for cells in [rows[0].keys(), *(row.values() for row in rows)]:
        book.active.append(list(cells))
    book.save(path)


@pytest.mark.parametrize(
    ("name", "write", "read_again"),
    [
        ("a.json", write_array, 10),
        ("a.jsonl", write_hidden_gzip, 10),
        ("a.xlsx", write_workbook, 610),
    ],
)
def test_a_file_is_touched_moved_and_grown(label, corpus, output, name, write, read_again):
    rows = records(610)
    write(file := corpus / name, rows[:600])
    assert label()["counts"]["labelled"] == 600
    os.utime(file, (1, 1))
    assert label()["counts"]["read"] == 0
    file = file.rename(corpus / f"moved-{name}")
    assert label()["counts"]["read"] == 0
    write(file, rows)
    assert label()["counts"]["read"] == read_again
    assert sorted(read_ids(output)) == sorted(row["id"] for row in rows)


def test_a_csv_that_a_release_without_escapes_left_half_done(label, corpus, output, monkeypatch):
    lines = (f'{number},"A 5\\"\nscreen, and a dull film."\n' for number in range(600))
    (corpus / "a.csv").write_text("id,text\n" + "".join(lines))
    finishes = iter([UnitWriter.finish])
    with monkeypatch.context() as release:
        release.setattr(splitter, "ESCAPES", ())
        release.setattr(
            "pipeline.formats.reader.split_rule", lambda _: f"stripe/{streams.BLOCK_BYTES}"
        )
        release.setattr(UnitWriter, "finish", lambda *unit: next(finishes, None)(*unit))
        with pytest.raises(TypeError, match="not callable"):  # stands for a kill
            label()
    label()
    assert sorted(read_ids(output), key=int) == list(map(str, range(600)))
