"""Several models in one pass."""

import dataclasses
import itertools

import pyarrow.parquet as pq
import pytest

from han_model import Classifier, UsageError, checkpoint
from pipeline.output.record import by_model
from pipeline.output.schema import columns_of
from pipeline.planning.models import name_models
from tests.job.inline import run_without_beam
from tests.support import random_checkpoint, read_rows, records, run_records, write_jsonl


@pytest.fixture
def scorer(tmp_path):
    dataclasses.replace(random_checkpoint("15", seed=3), scored=True).save(tmp_path / "quality")
    return tmp_path / "quality"


@pytest.fixture
def inline(monkeypatch):
    run_without_beam(monkeypatch)


def test_each_model_gives_what_it_gives_alone(han, label, corpus, output, tiny_model, scorer):
    rows = [{**row, "score": 7, "tone_label": "mine"} for row in records(40)]
    write_jsonl(corpus / "a.jsonl", [*rows, {"text": "\u200b"}, {"text": None}])
    models = ["--model", scorer, "--model", f"tone={tiny_model}"]
    kept = ["--keep", "score", "--keep", "tone_label", "--keep", "label"]
    status, printed, _ = han("label", "--input", corpus, "--output", output, *models, *kept)
    assert status == 0
    assert "Labelled 40 of 42" in printed
    assert "Labels (quality):" in printed

    columns = columns_of(pq.read_table(output / "labels").schema)
    assert columns.kept == {
        "score": "score",
        "tone_label": "input_tone_label",
        "label": "input_label",
    }
    assert [(name, "score" in own) for name, own in columns.models.items()] == [
        ("quality", True),
        ("tone", False),
    ]
    for name, model in ("quality", scorer), ("tone", tiny_model):
        label(model=model, output=output.with_name(name))
        plain = {"id": "id", "source": "source", **columns.models[name]}
        together = [{one: row[plain[one]] for one in plain} for row in read_rows(output)]
        assert together == read_rows(output.with_name(name))


def test_reruns_and_changes_of_one_model(inline, label, corpus, output, tiny_model, scorer):
    write_jsonl(corpus / "a.jsonl", records(5))
    label(model={"a": tiny_model, "b": scorer})
    write_jsonl(corpus / "b.jsonl", records(2, prefix="new"))
    assert label(model=[f"b={scorer}", f"a={tiny_model}"])["counts"]["read"] == 2
    assert label(model={"a": tiny_model, "b": scorer})["counts"]["read"] == 0
    for other in {"a": scorer, "b": tiny_model}, {"a": tiny_model, "c": scorer}, tiny_model:
        with pytest.raises(UsageError, match="relabel"):
            label(model=other)

    (corpus / "b.jsonl").unlink()
    label(model={"a": tiny_model, "c": scorer}, relabel="all")
    labelled = [[bool(row[f"{name}_model"]) for name in "abc"] for row in read_rows(output)]
    assert labelled == [[True, False, True]] * 5 + [[True, True, False]] * 2


def test_a_kept_field_gives_way_to_a_later_model(inline, label, corpus, output, tiny_model, scorer):
    write_jsonl(corpus / "a.jsonl", [{"id": 1, "text": "Dull.", "b_label": "mine"}])
    label(keep=("b_label",))
    write_jsonl(corpus / "b.jsonl", [{"id": 2, "text": "Dull.", "b_label": "also mine"}])
    label(model={"a": tiny_model, "b": scorer}, keep=("b_label",), relabel="none")
    rows = read_rows(output)
    assert [row["input_b_label"] for row in rows] == ["mine", "also mine"]
    assert [(bool(row["label"]), bool(row["b_label"])) for row in rows] == [(1, 0), (0, 1)]


def test_drift_is_judged_for_each_model(inline, label, corpus, tiny_model, scorer):
    write_jsonl(corpus / "a.jsonl", records(200))
    label()  # its runs alone are its baseline too
    write_jsonl(corpus / "b.jsonl", [{"text": "Zxqv wqkj the film."}] * 200)
    record = label(model={"tone": tiny_model, "new": scorer}, relabel="none")
    each = by_model(record)
    assert (each["tone"]["drift"]["found"], each["new"]["drift"]["judged"]) == (True, False)
    assert (each["tone"]["model"], each["tone"]["counts"]["labelled"]) == (str(tiny_model), 200)
    assert record["drift"]["found"]
    assert record["drift"]["shifts"][0]["message"].startswith("for tone, the share of")


def test_a_shipped_model_may_be_new(inline, label, corpus, scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_PRETRAINED", tmp_path / "shipped")
    for release in range(2):
        random_checkpoint(seed=release).save(tmp_path / "shipped" / "sentiment")
        write_jsonl(corpus / f"{release}.jsonl", records(3, prefix=str(release)))
        record = label(model=["sentiment", scorer])
        assert (record["new_releases"], record["counts"]["read"]) == (["sentiment"] * release, 3)
    random_checkpoint(seed=9).save(scorer)
    with pytest.raises(UsageError, match="relabel"):
        label(model=["sentiment", scorer])


def test_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rate=0.1").mkdir()
    given = ["a=x=y", "runs/n=2/tone-v2/", "rate=0.1", "gs://b/2027", "top"]
    assert name_models(given) == {
        "a": "x=y",
        "tone_v2": "runs/n=2/tone-v2/",
        "rate_0_1": "rate=0.1",
        "model_2027": "gs://b/2027",
        "model_top": "top",
    }
    assert name_models("a=m") == name_models({"a": "m"}) == name_models(["m"]) == {"": "m"}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (["a/model", "b/model"], "would share names"),
        (["a=x", "A=y"], "would share names"),
        (["a=x", "a_top=y"], "would share names"),
        (["input=x", "b=y"], "cannot name"),
        (["a b=x", "b=y"], "cannot name"),
        (["a=", "b=y"], "needs a folder"),
        ([], "needs a folder"),
    ],
)
def test_wrong_names(given, said):
    with pytest.raises(UsageError, match=said):
        name_models(given)


def test_the_record_names_the_paths_that_the_workers_took(
    inline, small_units, han, corpus, output, tiny_model, monkeypatch
):
    write_jsonl(corpus / "a.jsonl", records(200))
    paths = itertools.chain(["cuda, Triton kernels"], itertools.repeat("cpu, fell back"))
    taken = property(lambda _: next(paths), lambda *_: None)
    monkeypatch.setattr(Classifier, "path", taken, raising=False)
    _, printed, _ = han("label", "--input", corpus, "--model", tiny_model, "--output", output)
    (record,) = run_records(output)
    assert record["device"] == "cpu, fell back; cuda, Triton kernels"
    assert sum(record["paths"].values()) == 200
    assert f"The workers differed: {record['paths']['cpu, fell back']} on cpu, fell back" in printed


def test_a_card_that_is_passed_over_shows_in_the_path(tiny_model, monkeypatch):
    monkeypatch.setattr("han_model.classifier.choose_device", lambda device: "cpu")
    monkeypatch.setattr("han_model.classifier.passed_over", lambda: "the GPU failed")
    assert Classifier.load(tiny_model).path.endswith("(the GPU failed)")
    assert "GPU" not in Classifier.load(tiny_model, "cpu").path
