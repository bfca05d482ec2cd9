import dataclasses
import os
import pty
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pandas
import pyarrow.parquet as pq
import pytest

from tests.support import (
    EXAMPLES,
    example_texts,
    random_checkpoint,
    read_ids,
    read_rows,
    records,
    run_records,
    unfinished_files,
    write_jsonl,
)

ROOT = Path(__file__).parents[2]
COLUMNS = ["id", "source", "model", "label", "confidence", "scores"]
COLUMNS += ["top_sentences", "opposing_sentences", "top_words"]
COUNTS = ["sentence_count", "word_count", "unknown_share"]


@pytest.fixture
def label_command(han, corpus, output, tiny_model):
    def run(*more):
        usual = [] if "--output" in more else ["--output", output]
        return han("label", "--input", corpus, "--model", tiny_model, *usual, *more)

    return run


def test_the_script_labels_the_examples_quietly_and_without_a_network(output, sentiment):
    script = """
import runpy, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(event, arguments, file=sys.stderr)
sys.addaudithook(refuse)
import grpc
grpc.server = None
runpy.run_path("run_pipeline.py", run_name="__main__")
"""
    call = [
        "--input",
        EXAMPLES,
        "--model",
        "sentiment",
        "--output",
        output,
        "--runner=DirectRunner",
    ]
    done = subprocess.run(
        [sys.executable, "-c", script, *call], cwd=ROOT, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Labelled 20 of 20 records")
    assert "device cpu, Numba kernels" in done.stdout or "device cuda" in done.stdout
    rows = read_rows(output)
    assert [row["id"] for row in rows] == [f"{n:03}" for n in range(1, 21)]
    assert list(rows[0]) == COLUMNS + COUNTS
    for row, expected in zip(rows, sentiment.predict(example_texts()), strict=True):
        assert (row["label"], row["source"]) == (expected.label, str(EXAMPLES.resolve()))
        assert row["confidence"] == pytest.approx(expected.confidence, abs=1e-4)
        for span in row["top_sentences"] + row["top_words"]:
            assert expected.text[span["start"] : span["end"]] == span["text"]
    assert (output / "_SUCCESS").exists()


@pytest.mark.parametrize(
    "attention, columns", [("none", COLUMNS[:-3]), ("full", [*COLUMNS, "sentences"])]
)
def test_attention_sets_the_columns(label_command, corpus, output, attention, columns):
    write_jsonl(corpus / "a.jsonl", records(3))
    assert label_command("--attention", attention)[0] == 0
    assert list(read_rows(output)[0]) == columns + COUNTS


def test_kept_fields_keep_their_types_and_give_way_to_our_names(label_command, corpus, output):
    write_jsonl(corpus / "a.jsonl", [{"body": "Dull.", "label": "x", "stars": 2, "Source": "web"}])
    flags = ["--text-field=body", "--keep", "label", "--keep", "stars", "--keep", "Source"]
    assert label_command(*flags)[0] == 0
    (row,) = read_rows(output)
    assert (row["input_label"], row["stars"], row["input_Source"]) == ("x", 2, "web")
    assert row["id"] == f"{row['source']}:0"


@pytest.mark.parametrize("scored", [False, True])
def test_a_kept_score_gives_way_only_to_a_models(label, han, corpus, output, tmp_path, scored):
    model = tmp_path / "model"
    dataclasses.replace(random_checkpoint(("1", "5")), scored=scored).save(model)
    for night, value in enumerate([7.5, 8]):
        write_jsonl(corpus / f"{night}.jsonl", [{"text": "Dull.", "score": value}, {"text": "好"}])
        label(model=model, keep=("score",))
    first, strange, second, _ = read_rows(output)
    assert [row["input_score" if scored else "score"] for row in (first, second)] == [7.5, 8]
    assert (1 < first["score"] < 5, strange["score"], strange["label"]) == (scored, None, None)
    assert han("report", output, "--by", "score")[0] == 0
    assert ("higher ▶" in (output / "report.html").read_text()) == scored


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--input", "missing/*.jsonl"], "no file matches missing/*.jsonl"),
        (["--text_field", "body"], "body"),
        (["--model", "nowhere"], "no model at nowhere"),
        (["--text_feild", "text"], "did you mean --text_field?"),
        (["--runer=DirectRunner"], "did you mean --runner?"),
        (["--runner=Sprinter"], "no runner Sprinter"),
        (["--min_confidence", "90"], "from 0 to 1"),
        (["--workers", "0"], "1 or more"),
        (["--attention", "some"], "summary"),
        (["--direct_num_workers", "many"], "invalid int"),
        (["--output", EXAMPLES / "out"], "cannot write"),
    ],
)
def test_a_wrong_call_gets_one_line_and_starts_nothing(label_command, corpus, output, flags, cause):
    write_jsonl(corpus / "a.jsonl", records(3))
    status, printed, error = label_command(*flags)
    assert (status, printed, error.count("\n")) == (2, "", 1)
    assert cause in error
    assert not output.exists()


def test_a_misspelt_required_flag_is_named(han):
    status, _, error = han("label", "--imput", "a", "--model", "m", "--output", "o")
    assert (status, error) == (2, "han: there is no flag --imput: did you mean --input?\n")


def test_bad_records_become_rejects_and_the_counts_reconcile(label_command, corpus, output):
    file = write_jsonl(corpus / "a.jsonl", records(40))
    bad = [b'{"id": "x", "text": ', b'{"id": "y", "text": null}', b'{"id": "z", "text": "<br />"}']
    size = file.stat().st_size
    file.write_bytes(file.read_bytes() + b"\n".join(bad))
    status, printed, _ = label_command()
    assert status == 0
    assert "Labelled 40 of 43" in printed
    rejects = [
        (row["id"], row["reason"], row["position"] - size) for row in read_rows(output, "rejects")
    ]
    assert rejects == [(None, "bad_json", 0), ("y", "empty_text", 21), ("z", "empty_text", 47)]
    (record,) = run_records(output)
    assert record["counts"] == {
        "read": 43,
        "labelled": 40,
        "abstained": 0,
        "rejected": 3,
        "units": 1,
    }
    assert record["rejected_by_reason"] == {"bad_json": 1, "empty_text": 2}
    assert sum(record["label_shares"].values()) == pytest.approx(1)


def test_many_rejects_give_status_3_and_keep_the_good_rows(label_command, corpus, output):
    write_jsonl(corpus / "a.jsonl", [*records(5), {"text": ""}])
    status, printed, _ = label_command()
    assert (status, len(read_ids(output))) == (3, 5)
    assert "over a tenth" in printed


@pytest.mark.parametrize("count, status", [(0, 3), (30, 0)])
def test_three_readers_open_the_output_even_when_it_is_empty(
    label_command, corpus, output, count, status
):
    write_jsonl(corpus / "a.jsonl", records(count))
    assert label_command()[0] == status
    for subfolder, rows in [("labels", count), ("rejects", 0)]:
        folder = output / subfolder
        assert len(pq.read_table(folder)["source"]) == rows
        assert len(pandas.read_parquet(folder)["source"]) == rows
        assert duckdb.sql(f"select count(source) from '{folder}/*.parquet'").fetchall() == [(rows,)]


def test_folders_are_walked_and_unknown_files_are_named(label_command, corpus, output):
    write_jsonl(corpus / "deep" / "x [1].jsonl.gz", records(2, prefix="a"))
    for hidden in (".hidden.jsonl", "_temporary/b.jsonl", ".git/c.jsonl"):
        write_jsonl(corpus / hidden, records(2, prefix="hidden"))
    (corpus / "b.csv").write_text("id;text\nb0;Superb.\n")
    (corpus / "photo\x1b[31m.png").write_bytes(b"\x89PNG")
    (corpus / "link.csv").symlink_to(corpus / "b.csv")
    (corpus / "deep" / "circle").symlink_to(corpus)
    status, printed, _ = label_command("--input", corpus / "deep" / "x [1].jsonl.gz", corpus / "**")
    assert (status, read_ids(output)) == (0, ["a0", "a1", "b0"])
    assert r"photo\x1b[31m.png" in printed
    assert "\x1b" not in printed


def test_an_output_folder_inside_the_input_is_not_read(han, corpus, tiny_model):
    write_jsonl(corpus / "a.jsonl", records(3))
    for _ in range(2):
        assert (
            han("label", "--input", corpus, "--model", tiny_model, "--output", corpus / "out")[0]
            == 0
        )
    assert len(read_ids(corpus / "out")) == 3


def test_a_terminal_shows_progress_and_ctrl_c_stops_cleanly(corpus, output):
    file = write_jsonl(corpus / "a.jsonl", [{"text": text} for text in example_texts()])
    file.write_bytes(file.read_bytes() * 15_000)
    terminal, device = pty.openpty()
    call = ["run_pipeline.py", "--input", corpus, "--model", "sentiment", "--output", output]
    environment = os.environ | {"TERM": "xterm"}
    # A background job ignores SIGINT, and a child would inherit that. It resets a handled signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([sys.executable, *call], cwd=ROOT, stderr=device, env=environment)
    signal.signal(signal.SIGINT, before)
    shown, deadline = b"", time.monotonic() + 120
    while b"records" not in shown and time.monotonic() < deadline:
        shown += os.read(terminal, 4096)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    while select.select([terminal], [], [], 0.5)[0]:
        shown += os.read(terminal, 65536)
    assert b"interrupted" in shown
    assert b"Traceback" not in shown
    assert not (output / "_SUCCESS").exists()
    assert unfinished_files(output) == 0
