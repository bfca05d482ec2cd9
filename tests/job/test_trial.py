"""A trial on the first few records, and the full run that follows it."""

import pytest

from han_model import UsageError
from pipeline.storage.local import LocalStore
from tests.job.inline import run_without_beam
from tests.support import read_ids, read_rows, records, run_records, snapshot, write_jsonl


@pytest.fixture
def inline(monkeypatch):
    run_without_beam(monkeypatch)


def test_the_full_command_follows_a_trial(small_units, han, label, corpus, output, tiny_model):
    write_jsonl(corpus / "a.jsonl.gz", [*records(3), {"text": None}, *records(200, prefix="e")])
    write_jsonl(corpus / "b.jsonl", records(100, prefix="f"))
    command = ["label", "--input", corpus, "--model", tiny_model, "--output", output]
    status, printed, _ = han(*command, "--limit", 50, "--attention", "full", "--keep", "label")
    assert (status, "Labelled 49 of 50" in printed, "A trial" in printed) == (0, True, True)
    assert read_ids(output) == sorted(["d0", "d1", "d2", *(f"e{n}" for n in range(46))])

    record = label()  # with other settings, which is what a trial is for
    label(output=output.with_name("fresh"))
    for subfolder in ("labels", "rejects"):
        assert read_rows(output, subfolder) == read_rows(output.with_name("fresh"), subfolder)
    assert record["rows"] == {"before": 49, "added": 303, "removed": 49, "total": 303, "found": 0}
    assert "earlier_runs" not in record["drift"]["baselines"]


def test_a_trial_replaces_a_trial(inline, label, corpus, output):
    write_jsonl(corpus / "a.jsonl", records(9))
    for limit, rows in (5, 5), (2, 2), (100, 9), (100, 9):
        label(limit=limit)
        assert read_ids(output) == [f"d{n}" for n in range(rows)]
    assert len(run_records(output)) == 4


def test_a_trial_reads_no_more_than_it_needs(inline, small_units, label, corpus, monkeypatch):
    for number in range(100):
        write_jsonl(corpus / f"{number:03}.jsonl", records(50, prefix=f"{number}-"))
    opened, real = set(), LocalStore.open
    monkeypatch.setattr(LocalStore, "open", lambda s, path: opened.add(path) or real(s, path))
    assert label(limit=60)["counts"]["read"] == 60
    assert len([path for path in opened if path.endswith(".jsonl")]) <= 8  # five are the check's


def test_a_trial_names_a_damaged_file(inline, label, corpus):
    path = write_jsonl(corpus / "a.jsonl.gz", records(100))
    path.write_bytes(path.read_bytes()[:-500])
    assert list(label(limit=1000)["damaged_files"]) == [str(path)]


@pytest.mark.parametrize("flags", [{}, {"overwrite": True}, {"relabel": "all"}])
def test_a_trial_leaves_a_full_run_alone(inline, label, corpus, output, flags):
    write_jsonl(corpus / "a.jsonl", records(3))
    label()
    before = snapshot(output)
    with pytest.raises(UsageError, match="holds a full run"):
        label(limit=1, **flags)
    assert snapshot(output) == before


@pytest.mark.parametrize("name", ["result.csv", "Result.XLSX", "result.jsonl.gz", "result.parquet"])
def test_a_file_as_the_output_points_to_export(han, corpus, tmp_path, tiny_model, name):
    write_jsonl(corpus / "a.jsonl", records(1))
    status, _, said = han(
        "label", "--input", corpus, "--model", tiny_model, "--output", tmp_path / name
    )
    assert (status, (tmp_path / name).exists()) == (2, False)
    assert f"han export {tmp_path / name[:6]} --to {tmp_path / name}" in said


def test_a_folder_that_is_named_like_a_file_carries_on(inline, han, label, corpus, tiny_model):
    write_jsonl(corpus / "a.jsonl", records(1))
    label(output=(output := corpus.with_name("labels.parquet")))
    assert han("label", "--input", corpus, "--model", tiny_model, "--output", output)[0] == 0
