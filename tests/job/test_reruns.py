import os
from unittest import mock

import pyarrow.parquet as pq
import pytest

from han_model import UsageError
from pipeline.output.folder import LOCK, Folder
from pipeline.planning.changes import Changes
from pipeline.planning.ledger import Ledger
from tests.support import random_checkpoint, read_ids, read_rows, records, run_records, write_jsonl


def ids(*groups):
    return sorted(row["id"] for group in groups for row in group)


def label_files(output):
    return {file.name: file.stat().st_mtime_ns for file in (output / "labels").iterdir()}


@pytest.mark.parametrize("name", ["big.jsonl", "big.jsonl.gz"])
def test_one_large_file_is_shared_between_the_workers(small_units, label, corpus, output, name):
    write_jsonl(corpus / name, rows := records(600))
    assert label()["counts"]["units"] >= 2
    assert read_ids(output) == ids(rows)
    assert len({pq.read_schema(file).to_string() for file in (output / "labels").iterdir()}) == 1


def test_many_small_files_make_one_output(label, corpus, output):
    corpus.mkdir()
    for row in records(300):
        (corpus / f"{row['id']}.txt").write_text(row["text"])
    assert label()["counts"]["labelled"] == 300
    assert len(label_files(output)) == 1


def test_nothing_new_rewrites_nothing(label, corpus, output):
    write_jsonl(corpus / "a.jsonl", records(5))
    label()
    before = label_files(output)
    record = label(workers=1, inputs=os.path.relpath(corpus / "a.jsonl"))
    assert (record["counts"]["read"], record["problems"]) == (0, [])
    assert label_files(output) == before
    assert (output / "_SUCCESS").exists()
    assert len(run_records(output)) == 2


def test_a_night_with_new_changed_and_vanished_files(label, corpus, output):
    nights = {name: records(4, prefix=name) for name in ("same", "changed", "gone")}
    for name, rows in nights.items():
        write_jsonl(corpus / f"{name}.jsonl", [*rows, {"id": f"{name}-bad", "text": ""}])
    label()
    assert len(label_files(output)) == 1  # so the three share a file

    (corpus / "gone.jsonl").unlink()
    write_jsonl(corpus / "changed.jsonl", changed := records(2, seed=1, prefix="changed"))
    write_jsonl(corpus / "new.jsonl", new := records(3, prefix="new"))
    assert label()["counts"]["read"] == 5
    assert read_ids(output) == ids(nights["same"], nights["gone"], changed, new)
    assert [row["id"] for row in read_rows(output, "rejects")] == ["gone-bad", "same-bad"]

    before = label_files(output)
    assert label()["counts"]["read"] == 0
    assert label_files(output) == before


def test_a_change_that_keeps_the_size_is_seen(label, corpus, output):
    write_jsonl(corpus / "a.jsonl", [{"id": "1", "text": "dull"}])
    label()
    write_jsonl(corpus / "a.jsonl", [{"id": "2", "text": "dull"}])
    label()
    assert read_ids(output) == ["2"]


def test_a_truncated_file_is_reported_and_tried_again(label, corpus, output):
    whole = write_jsonl(corpus / "cut.jsonl.gz", rows := records(400)).read_bytes()
    write_jsonl(corpus / "fine.jsonl", fine := records(3, prefix="fine"))
    (corpus / "cut.jsonl.gz").write_bytes(whole[: len(whole) // 2])
    for _ in range(3):
        record = label()
        assert list(record["damaged_files"]) == [str(corpus / "cut.jsonl.gz")]
        assert record["problems"]
        assert [row["reason"] for row in read_rows(output, "rejects")] == ["damaged_file"]
        found = read_ids(output)
        assert 3 < len(found) == len(set(found)) < 403

    (corpus / "cut.jsonl.gz").write_bytes(whole)
    assert label()["problems"] == []
    assert (read_ids(output), read_rows(output, "rejects")) == (ids(rows, fine), [])


def test_a_file_that_changes_under_the_run_is_read_again(small_units, label, corpus, output):
    write_jsonl(corpus / "a.jsonl", records(300))
    later = records(280, seed=1, prefix="later")
    changes = iter([lambda: write_jsonl(corpus / "a.jsonl", later)])
    record = label(workers=1, on_progress=lambda *_: next(changes, lambda: None)())
    assert record["damaged_files"]
    label()
    assert read_ids(output) == ids(later)


def test_a_deleted_output_file_is_made_again_with_other_workers(small_units, label, corpus, output):
    write_jsonl(corpus / "a.jsonl.gz", rows := records(600))
    label(workers=3)
    next((output / "labels").iterdir()).unlink()
    assert label(workers=1)["counts"]["units"] == 1
    assert read_ids(output) == ids(rows)


def test_a_name_that_is_not_utf8(label, corpus, output):
    file = corpus / os.fsdecode(b"caf\xe9.jsonl")
    write_jsonl(corpus / "other.jsonl", other := records(1, prefix="other"))
    for count in (3, 2):
        write_jsonl(file, rows := records(count))
        label()
        assert read_ids(output) == ids(rows, other)


def test_a_kept_field_has_one_type_on_every_night(label, corpus, output):
    write_jsonl(corpus / "1.jsonl", [{"id": "a", "text": "Dull.", "stars": 1.5}])
    label(keep=("stars",))
    write_jsonl(corpus / "2.jsonl", [{"id": "b", "text": "Dull.", "stars": 2}])
    label(corpus / "2.jsonl", keep=("stars",))
    assert len({pq.read_schema(file).to_string() for file in (output / "labels").iterdir()}) == 1
    assert [row["stars"] for row in read_rows(output)] == [1.5, 2.0]


def test_other_settings_are_refused_until_overwritten(label, corpus, output, tmp_path):
    write_jsonl(corpus / "a.jsonl", records(3))
    label()
    random_checkpoint(seed=1).save(other := tmp_path / "other")
    before = label_files(output)
    for change, named in [({"model": other}, "model"), ({"attention": "none"}, "attention")]:
        with pytest.raises(UsageError, match=f"made with {named}.*relabel='all'"):
            label(**change)
    assert label_files(output) == before
    assert (output / "_SUCCESS").exists()

    theirs = [output / "notes.txt", output / "labels" / "_mine.parquet", output / "runs" / "_a.txt"]
    for file in theirs:
        file.write_text("not ours")
    record = label(model=other, overwrite=True)
    assert [row["model"] for row in read_rows(output)] == [record["settings"]["model"]] * 3
    assert run_records(output) == [record]
    assert all(file.exists() for file in theirs)


@pytest.mark.parametrize("content", [None, b"junk"])
def test_labels_without_a_ledger_are_not_added_to(label, corpus, output, content):
    write_jsonl(corpus / "a.jsonl", records(3))
    label()
    ledger = output / "_han" / "ledger"
    ledger.write_bytes(content) if content else ledger.unlink()
    with pytest.raises(UsageError, match="overwrite=True"):
        label()
    label(overwrite=True)
    assert len(read_ids(output)) == 3

    ledger.unlink()
    (corpus / "a.jsonl").unlink()
    write_jsonl(corpus / "b.jsonl", records(2, prefix="b"))
    label(relabel="all")
    assert read_ids(output) == ["b0", "b1", "d0", "d1", "d2"]


def test_a_second_run_at_once_is_refused(label, corpus, output):
    write_jsonl(corpus / "a.jsonl", records(3))
    folder = Folder(str(output))
    with folder.store.lock(folder / LOCK), pytest.raises(UsageError, match="another run"):
        label()
    assert label()["counts"]["labelled"] == 3


def test_a_night_with_nothing_new_goes_through_the_ledger_once(label, corpus):
    write_jsonl(corpus / "a.jsonl", records(2))
    label()
    with (
        mock.patch.object(Ledger, "from_bytes", wraps=Ledger.from_bytes) as parse,
        mock.patch.object(
            Changes, "__init__", autospec=True, side_effect=Changes.__init__
        ) as compare,
    ):
        assert label()["counts"]["read"] == 0
    assert (parse.call_count, compare.call_count) == (1, 1)
