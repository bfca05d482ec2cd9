"""Ordinary nights on which a row could be lost or doubled, or work done twice."""

import dataclasses
import datetime
import errno
import gzip
import json
import os
import shutil

import apache_beam as beam
import duckdb
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from han_model import UsageError, checkpoint
from pipeline.output.run import Run
from pipeline.output.writer import UnitWriter
from pipeline.report import make_report
from pipeline.storage.local import LocalStore
from tests.job.inline import run_without_beam
from tests.support import (
    random_checkpoint,
    read_ids,
    read_rows,
    records,
    run_records,
    snapshot,
    write_jsonl,
)

A, B = records(20, prefix="a"), records(20, prefix="b")


@pytest.fixture(autouse=True)
def quickly(request, monkeypatch):
    if "with_beam" not in request.node.name:
        run_without_beam(monkeypatch)


@pytest.fixture
def night(han, corpus, output, tiny_model):
    def run(*flags, model=tiny_model, input=corpus):
        return han("label", "--input", input, "--model", model, "--output", output, *flags)

    return run


@pytest.fixture
def first_night(label, corpus):
    write_jsonl(corpus / "a.jsonl.gz", A)
    write_jsonl(corpus / "b.jsonl", B)
    return label()


@pytest.fixture
def other_model(tmp_path):
    random_checkpoint(seed=1).save(tmp_path / "other")
    return tmp_path / "other"


def ids(*groups):
    return sorted(row["id"] for group in groups for row in group)


def append(path, rows):
    with path.open("a") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def killed(job, monkeypatch, after_units):
    """Run the job until so many units are done."""
    finish, left = UnitWriter.finish, iter(range(after_units))

    def finish_or_die(*arguments):
        return finish(*arguments) if next(left, None) is not None else 1 / 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(UnitWriter, "finish", finish_or_die)
        job()


def deny(monkeypatch, owner, name, path):
    """As file modes would, for a user who is not root."""
    real = getattr(owner, name)

    def denied(*arguments):
        if str(arguments[-1]) == str(path):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(*arguments)

    monkeypatch.setattr(owner, name, denied)


@pytest.mark.parametrize("fault", ["empty", "no records", "error page", "cut", "link", "denied"])
def test_a_bad_new_version_leaves_the_old_rows(
    first_night, night, corpus, output, fault, monkeypatch
):
    before, file = read_rows(output), corpus / "a.jsonl.gz"
    contents = {
        "empty": b"",
        "no records": gzip.compress(b""),
        "error page": b"<html>Bad gateway</html>",
        "cut": write_jsonl(file, records(900)).read_bytes()[:-500],
    }
    file.write_bytes(contents.get(fault, file.read_bytes()))
    if fault == "link":
        file.unlink()
        file.symlink_to(corpus / "a.jsonl.gz.away")
    with monkeypatch.context() as patch:
        if fault == "denied":
            deny(patch, LocalStore, "open", file)
        # Only an empty file is one to prune.
        for flags in [], ["--prune"] * (fault not in ("empty", "no records")):
            status, printed, _ = night(*flags)
            assert (status, "a.jsonl.gz" in printed, read_rows(output)) == (3, True, before)

    file.unlink()
    write_jsonl(file, mended := records(3, prefix="mended"))
    assert night()[0] == 0
    assert read_ids(output) == ids(mended, B)
    assert run_records(output)[-1]["rows"] == {
        "before": 40,
        "added": 3,
        "removed": 20,
        "total": 23,
        "found": 0,
    }


def test_only_prune_removes_the_rows_of_files_that_are_gone_or_empty_with_beam(
    first_night, night, label, corpus, output, tmp_path
):
    label(write_jsonl(tmp_path / "elsewhere.jsonl", elsewhere := records(2, prefix="e")))
    write_jsonl(corpus / "c.jsonl", C := records(2, prefix="c"))
    label()
    (corpus / "a.jsonl.gz").unlink()
    (corpus / "b.jsonl").write_text("")
    (corpus / "c.jsonl").write_text("<html>Bad gateway</html>\n")
    assert (night()[0], read_ids(output)) == (3, ids(A, B, C, elsewhere))
    assert "0 added, 40 removed, 4 in all" in night("--prune")[1]
    assert read_ids(output) == ids(C, elsewhere)


def test_a_folder_that_cannot_be_read_is_named_and_never_pruned(night, corpus, output, monkeypatch):
    write_jsonl(corpus / "open" / "a.jsonl", A)
    write_jsonl(corpus / "closed" / "b.jsonl", B)
    night()
    deny(monkeypatch, os, "scandir", corpus / "closed")
    for input, flag in [(corpus / "*" / "*.jsonl", "--prune"), (corpus, "--overwrite")]:
        status, printed, _ = night(flag, input=input)
        assert (status, "closed (Permission denied)" in printed) == (3, True)
        assert read_ids(output) == ids(A, B)


@pytest.mark.parametrize("name", ["c.jsonl", "b.jsonl"])
def test_a_backfill_stays(first_night, label, corpus, output, tmp_path, name):
    """Even one that was made from an older file of a name that we know."""
    saved = snapshot(corpus)
    label(write_jsonl(corpus / name, backfill := records(5, prefix="old")), tmp_path / "other")
    (corpus / name).unlink()
    write_jsonl(corpus / "b.jsonl", B)
    assert snapshot(corpus) == saved
    shutil.copytree(tmp_path / "other" / "labels", output / "labels", dirs_exist_ok=True)
    assert label()["rows"] == {"before": 40, "added": 5, "removed": 0, "total": 45, "found": 5}
    write_jsonl(corpus / "b.jsonl", changed := records(2, prefix="changed"))
    label()
    assert read_ids(output) == ids(A, changed, backfill)


def test_an_older_ledger_loses_and_doubles_nothing(first_night, label, corpus, output):
    older = (output / "_han/ledger").read_bytes()
    append(corpus / "b.jsonl", more := records(3, prefix="more"))
    write_jsonl(corpus / "a.jsonl.gz", changed := records(4, prefix="changed"))
    write_jsonl(corpus / "archived.jsonl", archived := records(2, prefix="archived"))
    label()
    (corpus / "archived.jsonl").unlink()
    (output / "_han/ledger").write_bytes(older)
    rows = label()["rows"]
    assert read_ids(output) == ids(changed, B, more, archived)
    assert (rows["before"], rows["total"]) == (29, 29)


def test_a_labels_file_that_was_cut_is_named_and_made_again(first_night, night, corpus, output):
    (file := next(output.glob("labels/*"))).write_bytes(b"")
    status, printed, _ = night()
    assert (status, file.name in printed, read_ids(output)) == (3, True, ids(A, B))
    assert (output / "_han/set_aside/labels" / file.name).exists()
    assert night()[0] == 0


def test_a_refused_job_removes_nothing_with_beam(
    first_night, label, output, other_model, monkeypatch
):
    before = snapshot(output / "labels"), run_records(output)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(beam.Pipeline, "run", lambda _: 1 / 0)
        label(model=other_model, overwrite=True)
    assert (snapshot(output / "labels"), run_records(output)) == before
    assert label()["counts"]["read"] == 0


@pytest.mark.parametrize("flag", [{"overwrite": True}, {"relabel": "all"}])
def test_a_killed_replacement_shows_the_old_rows_and_resumes(
    small_units, label, corpus, output, other_model, monkeypatch, flag
):
    write_jsonl(corpus / "large.jsonl", large := records(400))
    label(write_jsonl(corpus / "archived.jsonl", A).parent)
    (corpus / "archived.jsonl").unlink()
    before = read_rows(output)
    killed(lambda: label(model=other_model, **flag), monkeypatch, after_units=2)
    assert read_rows(output) == before

    record = label(model=other_model, **flag)
    assert 0 < record["counts"]["read"] < record["rows"]["added"] == 400
    rows = read_rows(output)
    assert ids([row for row in rows if row["model"] == record["settings"]["model"]]) == ids(large)
    kept_the_rest = "relabel" in flag
    assert (len(rows), len(run_records(output))) == ((420, 2) if kept_the_rest else (400, 1))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_kill_loses_only_a_lap_of_one_long_file_with_beam(
    small_units, label, corpus, output, monkeypatch, name, workers
):
    corpus.mkdir()
    pandas.DataFrame(large := records(800)).to_csv(corpus / name, index=False)
    killed(lambda: label(workers=workers), monkeypatch, after_units=2)
    assert 0 < label(workers=3)["counts"]["read"] < 800
    assert read_ids(output) == ids(large)
    assert label()["counts"]["read"] == 0


def test_relabel_none_takes_new_settings_for_new_files_only(
    first_night, label, corpus, output, tmp_path
):
    before = read_rows(output)
    random_checkpoint("xyz", multi_label=True).save(tmp_path / "several")
    settings = {"model": tmp_path / "several", "keep": ("label",), "attention": "none"}
    write_jsonl(corpus / "c.jsonl", records(2, prefix="c"))
    assert label(relabel="none", **settings)["counts"]["read"] == 2
    rows = read_rows(output)
    assert [{**row, "labels": None, "input_label": None} for row in before] == rows[:40]
    assert [(row["input_label"], row["top_words"]) for row in rows[40:]] == [
        ("good", None),
        ("bad", None),
    ]
    assert label(**settings)["counts"]["read"] == 0
    assert make_report(output).count("<article") == 42
    assert label(relabel="all", **settings)["counts"]["read"] == 40


@pytest.mark.parametrize("first_is_scored", [False, True])
def test_a_kept_score_and_a_models_score_never_share_a_column(
    label, corpus, tiny_model, tmp_path, first_is_scored
):
    dataclasses.replace(random_checkpoint("15"), scored=True).save(tmp_path / "scored")
    models = [tiny_model, tmp_path / "scored"]
    write_jsonl(corpus / "a.jsonl", [{"text": "Dull.", "score": 9}])
    label(model=models[first_is_scored], keep=("score",))
    label(model=models[first_is_scored], keep=("score",), relabel="all", top_words=2)
    with pytest.raises(UsageError, match="would hold both"):
        label(model=models[not first_is_scored], keep=("score",), relabel="none")


def test_a_new_release_of_a_shipped_model_carries_on(night, corpus, output, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_PRETRAINED", tmp_path / "shipped")
    for release, rows in enumerate([A, B]):
        random_checkpoint(seed=release).save(tmp_path / "shipped" / "sentiment")
        write_jsonl(corpus / f"{release}.jsonl", rows)
        status, printed, _ = night(model="sentiment")
        assert (status, "is a new model now" in printed, "Labelled 20" in printed) == (
            0,
            release,
            True,
        )
    assert len({row["model"] for row in read_rows(output)}) == 2
    assert night("--attention", "none", model="sentiment")[0] == 2


@pytest.mark.parametrize("files", [1, 6])
def test_a_killed_run_whose_input_then_goes_is_no_success(
    small_units, label, night, corpus, output, monkeypatch, files
):
    for number in range(files):
        write_jsonl(corpus / f"{number}.jsonl", records(360 // files, prefix=f"{number}-"))
    killed(label, monkeypatch, after_units=1)
    for file in list(corpus.iterdir()):
        file.unlink()
    status, printed, _ = night()
    assert (status, "unfinished" in printed) == (3, True)
    assert 0 < len(read_ids(output)) < 360


def test_a_touched_moved_or_compressed_file_costs_no_label_with_beam(
    small_units, label, corpus, output
):
    write_jsonl(corpus / "a.jsonl", records(300, prefix="a"))
    pq.write_table(pa.Table.from_pylist(records(900, prefix="p")), corpus / "p.parquet")
    (corpus / "small.txt").write_text("Dull.")
    label()
    before = snapshot(output / "labels")
    for file in corpus.iterdir():
        os.utime(file)
    assert label()["counts"]["read"] == 0

    (corpus / "old").mkdir()
    (corpus / "old/b.jsonl.gz").write_bytes(gzip.compress((corpus / "a.jsonl").read_bytes()))
    pq.write_table(
        pq.read_table(corpus / "p.parquet"), corpus / "q.parquet", 50, compression="zstd"
    )
    (corpus / "small.txt").rename(corpus / "old/tiny.txt")
    for name in ("a.jsonl", "p.parquet"):
        (corpus / name).unlink()
    record = label()
    assert (record["counts"]["read"], record["files"]["moved"]) == (0, 3)
    assert snapshot(output / "labels") == before


def test_a_copy_is_labelled_and_a_small_twin_is_labelled_and_named(
    first_night, night, corpus, output
):
    (corpus / "monday.txt").write_text("Thanks, superb.")
    night()
    (corpus / "monday.txt").unlink()
    (corpus / "tuesday.txt").write_text("Thanks, superb.")
    shutil.copy(corpus / "b.jsonl", corpus / "copy.jsonl")
    status, printed, _ = night()
    assert (status, len(read_ids(output))) == (0, 62)
    assert f"tuesday.txt (like {corpus}/monday.txt)" in printed


@pytest.mark.parametrize(
    "name, whole",
    [
        ("a.jsonl", "".join(json.dumps({"text": f"Dull {n}."}) + "\r\n" for n in range(4))),
        ("a.csv", '\ufeffn,text\n1,Dull.\n2,"Superb,\n3,and\nmoving."\n4,Odd é.\n'),
        ("a.csv.gz", 'n,text\n1,"Dull."\n2,Odd.'),
        ("a.log", "Dull.\nSuperb é.\n\nOdd."),
    ],
)
def test_a_file_that_grows_by_any_bytes_gives_the_rows_of_one_reading(
    label, corpus, tmp_path, name, whole
):
    file, whole = corpus / name, whole.encode()
    options = {"format": "lines" if name == "a.log" else None}
    corpus.mkdir()
    for size in [*range(12, len(whole), 3), len(whole)]:
        file.write_bytes(gzip.compress(whole[:size]) if name.endswith(".gz") else whole[:size])
        record = label(**options)
    assert record["counts"]["read"] <= 2
    label(output=tmp_path / "at once", **options)
    for subfolder in ("labels", "rejects"):
        grown, at_once = (read_rows(tmp_path / one, subfolder) for one in ("out", "at once"))
        assert [(one["id"], one.get("word_count")) for one in grown] == [
            (one["id"], one.get("word_count")) for one in at_once
        ]


def test_rotated_logs_share_no_source_and_no_id(label, corpus, output):
    def rows(prefix):
        return [{"text": row["text"]} for row in records(20, prefix=prefix)]

    write_jsonl(corpus / "log.jsonl", rows("first"))
    label()
    (corpus / "log.jsonl").rename(corpus / "log.1.jsonl")
    write_jsonl(corpus / "log.jsonl", rows("second"))
    assert label()["counts"]["read"] == 20
    found = read_rows(output)
    assert len({row["id"] for row in found}) == 40
    assert [row["source"] for row in found] == [
        str(corpus / one) for one in ("log.1.jsonl", "log.jsonl") for _ in range(20)
    ]
    assert all(row["id"].startswith(f"{row['source']}:") for row in found)


@pytest.mark.parametrize("grows", [False, True])
def test_an_unsplit_file_that_changes_as_it_is_read_with_beam(
    label, corpus, output, monkeypatch, grows
):
    monkeypatch.setattr("pipeline.formats.streams.BLOCK_BYTES", 2048)
    monkeypatch.setattr("pipeline.formats.records.BATCH_BYTES", 4000)
    file = write_jsonl(corpus / "a.jsonl", rows := records(1500))
    later = [*rows, *A] if grows else [*A, *rows]
    changes = iter([lambda: write_jsonl(file, later)])
    record = label(workers=1, on_progress=lambda *_: next(changes, lambda: None)())
    assert record["counts"]["units"] == 1
    assert (read_ids(output), bool(record["problems"])) == (
        (ids(rows), False) if grows else ([], True)
    )
    assert label()["counts"]["read"] == (20 if grows else 1520)
    assert read_ids(output) == ids(later)


def test_another_output_inside_the_input_is_not_read_unless_named(label, corpus, output):
    label(write_jsonl(corpus / "a.jsonl", A), corpus / "other", keep=("text",))
    assert (label()["problems"], read_ids(output)) == ([], ids(A))
    assert label(corpus / "other" / "labels")["counts"]["labelled"] == 20


def nested(levels, wrap):
    return wrap(nested(levels - 1, wrap)) if levels else 1


NOON = datetime.datetime(2026, 1, 1, 12)


@pytest.mark.parametrize(
    "first, later, kept",
    [
        ([4], [4.5], [4.0, 4.5]),
        ([2**53 + 1], [0.5], [str(2**53 + 1), "0.5"]),
        ([{"a": 1}], [{"a": 2, "b": "x"}], [{"a": 1, "b": None}, {"a": 2, "b": "x"}]),
        (pa.array([0.5], pa.float32()), pa.array([0.1]), [0.5, 0.1]),
        (
            pa.array([NOON], pa.timestamp("ms")),
            pa.array([NOON.replace(microsecond=1)]),
            [NOON, NOON.replace(microsecond=1)],
        ),
        (pa.array([NOON]), ["soon"], [str(NOON), "soon"]),
        ([nested(98, lambda inner: [inner])], [nested(98, lambda inner: [inner])], None),
        ([nested(98, lambda inner: {"k": inner})], [nested(70, lambda inner: {"k": inner})], None),
    ],
)
def test_a_kept_column_widens_and_the_folder_stays_one_table(
    label, corpus, output, first, later, kept
):
    corpus.mkdir()
    for name, values in ("a", first), ("b", later):
        if isinstance(values, pa.Array):
            pq.write_table(
                pa.table({"id": [name], "text": ["Dull."], "x": values}), corpus / f"{name}.parquet"
            )
        else:
            write_jsonl(corpus / f"{name}.jsonl", [{"id": name, "text": "Dull.", "x": values[0]}])
        assert label(keep=("x",))["counts"]["labelled"] == 1
    found = [row["x"] for row in read_rows(output)]
    assert found == kept if kept else all(found)
    assert len({pq.read_schema(file).to_string() for file in output.glob("labels/*")}) == 1
    assert len(pandas.read_parquet(output / "labels")) == 2
    assert duckdb.sql(f"select count(x) from '{output}/labels/*.parquet'").fetchall() == [(2,)]


def test_a_column_widens_within_a_unit(small_units, label, corpus, output, monkeypatch):
    monkeypatch.setattr("pipeline.formats.jsonl.BLOCK_BYTES", 2048)
    stars = [4] * 150 + [4.5] * 150 + ["five"]
    write_jsonl(
        corpus / "a.jsonl.gz",
        [{**row, "stars": n} for row, n in zip(records(301), stars, strict=True)],
    )
    assert label(keep=("stars",), workers=1)["counts"]["labelled"] == 301
    assert {row["stars"] for row in read_rows(output)} - {"4.0"} == {"4", "4.5", "five"}


def test_an_empty_inbox_and_a_sparse_kept_field_are_no_error_on_a_later_night(
    night, corpus, output
):
    corpus.mkdir()
    assert night("--keep", "label")[0] == 2
    file = write_jsonl(corpus / "a.jsonl", A)
    night("--keep", "label")
    file.unlink()
    for input, status in [
        (corpus, 0),
        (corpus / "*.jsonl", 0),
        (file, 0),
        (corpus / "*.jsonll", 2),
        (corpus / "typo", 2),
    ]:
        assert night("--keep", "label", input=input)[0] == status, input
    write_jsonl(corpus / "b.jsonl", [{"id": "b", "text": "Dull."}])
    assert night("--keep", "label")[0] == 0
    assert read_rows(output)[-1]["input_label"] is None


def test_no_readable_file_at_launch_is_a_wrong_call(night, corpus, output):
    corpus.mkdir()
    for number in range(9):
        (corpus / f"{number}.jsonl.gz").write_text("<html>Bad gateway</html>")
    status, _, error = night()
    assert (status, "no input file can be read" in error, output.exists()) == (2, True, False)
    write_jsonl(corpus / "1.jsonl.gz", A)
    assert (night()[0], read_ids(output)) == (3, ids(A))


def test_any_step_may_be_retried_after_the_commit(label, corpus, output, monkeypatch):
    """As when Flink starts a whole job again."""
    runs, begin = [], Run.begin
    monkeypatch.setattr(Run, "begin", lambda run, seen: runs.append(run) or begin(run, seen))
    write_jsonl(corpus / "a.jsonl", A)
    record, before = label(), snapshot(output)
    (run,) = runs
    assert (list(run.suspects()), list(run.plan([])), run.settle(None), run.commit([])) == (
        [],
        [],
        [],
        record,
    )
    assert snapshot(output) == before
