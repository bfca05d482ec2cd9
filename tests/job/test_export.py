# ruff: noqa: F811 - the fixtures are imported
import datetime
import json
import shutil
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.formats import ReadOptions
from pipeline.output.export import rows as rows_module
from pipeline.output.export import sheet, workbook
from pipeline.output.export.as_text import as_json
from pipeline.output.export.condition import Condition
from pipeline.planning.listing import list_inputs
from tests.job.exports import AWKWARD, export, label, read_export  # noqa: F401 - fixtures
from tests.support import random_checkpoint, read_rows, records, write_jsonl

STORED = Path(__file__).parent.parent / "stored"


def test_where_chooses_whole_rows(label, export, monkeypatch):
    monkeypatch.setattr(rows_module, "_BATCH_ROWS", 7)
    rows = label(records(40), "--keep=text")
    middle = sorted(row["confidence"] for row in rows)[20]
    where = f"Confidence >= {middle} AND top_words[1].text IS NOT NULL -- the surer half"
    expected = [row for row in rows if row["confidence"] >= middle]
    assert export("a.parquet", "--where", where) == expected
    assert "Wrote 20 of 40 rows" in export.printed
    lines = export("a.jsonl.gz", "--where", where)
    assert pa.Table.from_pylist(lines, pq.read_schema("a.parquet")).to_pylist() == expected


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.xlsx", "a.parquet"])
def test_no_match_gives_a_file_without_rows(label, export, name):
    label(records(3))
    assert export(name, "--where", "false") == []


def test_each_compression_can_be_read_again(label, han):
    label(records(5), "--keep=text")
    for name in ("a.jsonl.zst", "b.CSV.bz2", "c.tsv.xz", "d.csv.gz"):
        assert han("export", "out", "--to", name)[0] == 0
        assert b'"id"' not in Path(name).read_bytes()[:10]
        (found,) = list_inputs(name, ReadOptions()).read(ReadOptions())
        assert sorted(found.documents["text"].to_pylist()) == sorted(r["text"] for r in records(5))


def test_kept_columns_come_back_with_their_types(label, export):
    kept = pa.table(
        {
            "big": pa.array([2**64 - 1, None], pa.uint64()),
            "small": pa.array([1, -2], pa.int8()),
            "share": [1.0, float("inf")],
            "price": [Decimal("1.10"), Decimal("12345678901234567.89")],
            "wide": pa.array([Decimal(1), None], pa.decimal256(50, 0)),
            "at": pa.array([1, None], pa.timestamp("ns", "Europe/Paris")),
            "day": [datetime.date(9999, 12, 31), None],
            "raw": [b"\xff\x00", b""],
            "tags": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int64())),
            "meta": [{"a": [1, None], "b": "é"}, None],
            "reasons": ["mine", None],
        }
    )
    pq.write_table(kept.append_column("text", [["A film.", "Dull."]]), "in.parquet")
    label("in.parquet", *(f"--keep={name}" for name in kept.schema.names))
    export("a.parquet", "--where", "small < 5")
    assert pq.read_table("a.parquet", columns=kept.schema.names).equals(kept)
    first, second = export("a.jsonl")
    assert [first[name] for name in kept.schema.names] == [
        *(2**64 - 1, 1, 1.0, 1.1, 1, "1970-01-01T01:00:00.000000001+01:00", "9999-12-31", "/wA="),
        *({"k": 1}, {"a": [1, None], "b": "é"}, "mine"),
    ]
    assert (type(first["share"]), second["share"], second["meta"]) == (float, None, None)
    first, second = export("a.xlsx")
    assert (first["big"], first["small"], first["input_reasons"]) == (str(2**64 - 1), 1, "mine")
    assert (second["price"], first["meta"]) == ("12345678901234567.89", '{"a":[1,null],"b":"é"}')


@given(
    st.lists(st.none() | st.lists(st.none() | st.fixed_dictionaries({'"': st.text()})), min_size=2)
)
def test_json_is_pythons_for_any_text(values):
    array = pa.array(values, pa.list_(pa.struct({'"': pa.string()})))[1:]
    lines = as_json(array).to_pylist()
    assert list(map(json.loads, lines)) == values[1:]
    assert all(len(line.splitlines()) == 1 for line in lines)


def test_people_get_flat_rows_with_plain_reasons(label, export):
    rows = label(corpus := records(6), "--keep=label")
    for row, flat, document in zip(rows, export("a.tsv"), corpus, strict=True):
        assert list(flat) == [
            *("id", "text", "label", "confidence", "runner_up", "runner_up_confidence"),
            *("reasons", "input_label", "source"),
        ]
        assert (flat["text"], flat["label"]) == (document["text"], row["label"])
        assert float(flat["confidence"]) == pytest.approx(row["confidence"])
        assert flat["runner_up"] == row["scores"][1]["label"]
        words, first, *_ = flat["reasons"].split("\n")
        assert words.split()[0].strip(",") in [word["text"] for word in row["top_words"]]
        assert first.startswith(f"“{row['top_sentences'][0]['text']}”")


def test_nothing_becomes_a_formula_and_ids_stay_as_written(label, export):
    label([{"id": id, "text": text, "=x": -1} for id, text in AWKWARD.items()], "--keep==x")
    assert {row["id"]: row["text"] for row in export("a.xlsx")} == AWKWARD
    cells = [cell for row in openpyxl.load_workbook("a.xlsx").active for cell in row]
    assert not any(cell.data_type == "f" or cell.hyperlink for cell in cells)
    rows = export("a.csv")
    assert Path("a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert {row["id"] for row in rows} == AWKWARD.keys() - {"=id"} | {"'=id"}
    assert "Excel would alter ids such as 007" in export.printed
    assert {row["'=x"] for row in rows} == {"-1"}
    assert not any(row["text"].lstrip().startswith(("=", "+", "@")) for row in rows)


@given(st.lists(st.text("'=+-@ \t\r\na1")))
def test_an_escaped_text_comes_back_as_it_was(texts):
    for protect in (sheet.escape, sheet.shield):
        assert sheet.unescape(protect(pa.array(texts, pa.string()))).to_pylist() == texts


def test_excels_limits(label, export, han, monkeypatch):
    label(
        [{"id": "a", "text": "film " + "😀" * 17_000}, {"id": "b", "text": "Dull."}],
        "--attention=none",
    )
    text = export("a.xlsx")[0]["text"]
    assert len(text.encode("utf-16-le")) <= 2 * 32_767 and text.endswith("too long for Excel]")
    assert "limit of 32,767 characters: 1" in export.printed
    monkeypatch.setattr(workbook, "MOST_ROWS", 1)
    status, _, error = han("export", "out", "--to", "b.xlsx")
    assert (status, "holds 1 rows" in error, Path("b.xlsx").exists()) == (2, True, False)
    assert len(export("b.xlsx", "--where", "id = 'b'")) == 1


def test_text_that_was_not_kept_comes_from_the_input_if_it_is_still_there(label, export):
    corpus = [{"id": "same", "body": "A superb film."}, {"id": "same", "body": "The dull actor."}]
    corpus += [{"body": f"No id, and {n} scenes of music. " * 20} for n in range(3)]
    write_jsonl(Path("corpus/a.jsonl"), corpus)
    label("corpus", "--text_field=body")
    Path("corpus/a.jsonl").rename("corpus/moved.jsonl")
    label("corpus", "--text_field=body")
    assert sorted(row["text"] for row in export("a.csv")) == sorted(row["body"] for row in corpus)
    write_jsonl(Path("corpus/moved.jsonl"), [*corpus, {"body": "One more."}])
    assert sorted(row["text"] for row in export("a.csv")) == sorted(row["body"] for row in corpus)
    write_jsonl(
        Path("corpus/moved.jsonl"), [{**row, "body": row["body"].upper()} for row in corpus]
    )
    assert {row["text"] for row in export("a.csv")} == {""}
    assert "gone or changed: 5" in export.printed


def test_kept_text_fields_are_joined_as_the_model_read_them(label, export):
    flags = "--text_field=subject", "--text_field=body", "--keep=subject", "--keep=body"
    label([{"subject": "Dull", "body": "A film."}, {"subject": " ", "body": "Odd film."}], *flags)
    Path("in.jsonl").unlink()
    assert [row["text"] for row in export("a.csv")] == ["Dull\n\nA film.", "Odd film."]


def test_several_labels_and_abstentions(label, export):
    random_checkpoint(list("abcd"), multi_label=True).save("several")
    rows = label(records(12), "--min_confidence=0.7", models=["several"])
    assert any(len(row["labels"]) > 1 for row in rows)
    for row, flat in zip(rows, export("a.csv"), strict=True):
        assert flat["labels"] == "; ".join(row["labels"])
        others = [one["label"] for one in row["scores"] if one["label"] not in row["labels"]]
        assert flat["runner_up"] == [*others, ""][0]


def test_each_of_several_models_has_its_cells_and_its_sheet(label, export, han, tiny_model):
    scored = STORED / "model_format_2"
    rows = label(
        corpus := records(9), "--keep_all", models=[f"tone={tiny_model}", f"stars={scored}"]
    )
    assert export("a.parquet", "--where=stars_score > -9") == rows
    flat = export("a.csv")
    assert [
        (row["text"], row["tone_label"], row["stars_label"], row["input_label"]) for row in flat
    ] == [
        (one["text"], row["tone_label"], row["stars_label"], one["label"])
        for row, one in zip(rows, corpus, strict=True)
    ]
    assert all(row["stars_score"] and row["tone_reasons"] for row in flat)
    call = "--least_confident=3", "--model=stars"
    assert "--model takes one of tone, stars" in han("export", "out", "--to=b.csv", call[0])[2]
    guesses = {row["id"]: row["stars_label"] for row in rows}
    assert [row["predicted_label"] == guesses[row["id"]] for row in export("b.csv", *call)] == [
        True
    ] * 3


def test_a_model_that_came_later_has_empty_cells_in_earlier_rows(label, export, tiny_model):
    write_jsonl(Path("corpus/a.jsonl"), records(2, prefix="a"))
    label("corpus", "--attention=none")
    write_jsonl(Path("corpus/b.jsonl"), records(2, prefix="b"))
    label("corpus", "--relabel=none", "--keep=text", models=[f"x={tiny_model}", f"y={tiny_model}"])
    flat = export("a.csv")
    assert [(bool(row["label"]), bool(row["x_reasons"])) for row in flat] == [(1, 0)] * 2 + [
        (0, 1)
    ] * 2
    assert all(row["text"] for row in flat)
    assert [row["id"] for row in export("b.csv", "--least_confident=9", "--model=y")] == [
        "b0",
        "b1",
    ]


def test_a_trial_is_exported_with_its_text(label, export):
    label(corpus := records(9), "--limit=3")
    assert [row["text"] for row in export("a.csv")] == [row["text"] for row in corpus[:3]]
    assert "only a trial" in export.printed


def test_a_folder_of_format_1_opens(export, tmp_path):
    folder = STORED / "format_1/output"
    rows = read_rows(folder)
    assert export(tmp_path / "a.parquet", folder=folder) == rows
    flat = export(tmp_path / "a.xlsx", folder=folder)
    assert [row["text"] for row in flat] == [row["text"] for row in rows]
    assert flat[0]["reasons"].startswith(rows[0]["top_words"][0]["text"] + ", ")
    assert len(export(tmp_path / "b.csv", "--least_confident=2", folder=folder)) == 2
    assert export(tmp_path / "c.jsonl", folder=STORED / "format_1_unfinished/output")
    assert "has not finished" in export.printed


def test_files_with_differing_columns_get_one_schema(label, export):
    label([{"id": "a", "text": "Dull.", "n": 1}], "--keep=n", "--attention=none")
    shutil.move("out", "other")
    label([{"id": "b", "text": "Odd film.", "n": 2.5, "new": "x"}], "--keep=n", "--keep=new")
    for file in Path("other/labels").glob("2*.parquet"):
        shutil.copy(file, "out/labels")
    for name in ("a.jsonl", "a.xlsx"):
        found = export(name, "--where", "n > 0 AND (new IS NULL OR new = 'x')")
        assert [(row["n"], row["new"]) for row in found] == [(1.0, None), (2.5, "x")]


@pytest.mark.parametrize(
    "call, cause",
    [
        (["out", "--to=a.txt"], "gives no format"),
        (["out", "--to=a.xlsx.gz"], "gives no format"),
        (["out", "--to=in.jsonl"], "one of the folder's inputs"),
        (["out", "--to=out/labels/a.parquet"], "part of the folder"),
        (["in.jsonl", "--to=a.csv"], "no labels in"),
        (["out", "--to=a.csv", "--least_confident=0"], "a number of rows"),
        (["out", "--to=a.csv", '--where=label = "good"'], "single quotes"),
        (["out", "--to=a.csv", "--where=label ="], "--where cannot be applied"),
        (["out", "--to=a.csv", "--where=true; SELECT 1"], "--where cannot be applied"),
        (["out", "--to=a.csv", "--where=row_number() OVER () < 3"], "window"),
        (["out", "--to=a.csv", "--where=id IN (SELECT id FROM read_json('in.jsonl'))"], "disabled"),
    ],
)
def test_a_wrong_call_gets_one_line_and_writes_nothing(label, han, tmp_path, call, cause):
    label(records(2))
    before = sorted(tmp_path.rglob("*"))
    status, _, error = han("export", *call)
    assert (status, error.count("\n"), sorted(tmp_path.rglob("*"))) == (2, 1, before)
    assert cause in error


def test_duckdb_can_neither_fetch_an_extension_nor_be_told_to():
    connection = Condition("true", pa.schema([]))._connection
    for name in (
        "enable_external_access",
        "autoinstall_known_extensions",
        "autoload_known_extensions",
    ):
        assert connection.sql(f"SELECT current_setting('{name}')").fetchall() == [(False,)]
    assert connection.sql("SELECT current_setting('lock_configuration')").fetchall() == [(True,)]


@pytest.mark.parametrize("name", ["a.jsonl.gz", "a.parquet", "a.csv"])
def test_a_failure_half_way_leaves_the_earlier_file(label, export, han, monkeypatch, name):
    monkeypatch.setattr(rows_module, "_BATCH_ROWS", 2)
    label([{"id": id, "text": "A film."} for id in "12345x"], "--keep=text")
    expected, before = export(name), sorted(Path().iterdir())
    status, _, error = han("export", "out", "--to", name, "--where", "id::INT > 2")
    assert (status, "'x'" in error, sorted(Path().iterdir())) == (2, True, before)
    assert read_export(name) == expected


def test_an_export_never_overlaps_a_commit(label, han, monkeypatch):
    label(records(2))
    batches = rows_module.Rows._batches

    def then_a_commit_begins(*arguments):
        yield from batches(*arguments)
        write_jsonl(Path("out/_han/journals/run"), [])

    monkeypatch.setattr(rows_module.Rows, "_batches", then_a_commit_begins)
    status, _, error = han("export", "out", "--to", "a.jsonl")
    assert (status, "a run is changing" in error, Path("a.jsonl").exists()) == (2, True, False)
