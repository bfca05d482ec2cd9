import copy

import apache_beam as beam
import pytest
from apache_beam.metrics import MetricsFilter
from apache_beam.ml.inference.base import KeyedModelHandler, RunInference
from apache_beam.testing.util import assert_that, equal_to

from han_model import UsageError
from pipeline import ClassifyDocuments, HanModelHandler, ReadDocuments, WriteLabels
from tests.support import (
    random_checkpoint,
    read_ids,
    read_rows,
    records,
    run_records,
    snapshot,
    write_jsonl,
)

TEXTS = {"a": "A wonderful, moving film.", "b": "Dull and awful.", "c": ""}
LABELS = {"a": "pos", "b": "neg", "c": None}


def new_pipeline():
    return beam.Pipeline("FnApiRunner")


def test_the_three_transforms_give_the_commands_rows_and_metrics(
    small_units, label, corpus, output, tmp_path, tiny_model
):
    write_jsonl(corpus / "a.jsonl", [*records(200), {"text": None}])
    label(output=tmp_path / "expected", keep=("label",))
    pipeline = new_pipeline()
    _ = (
        pipeline
        | ReadDocuments(corpus, keep=("label",))
        | ClassifyDocuments(tiny_model, "cpu")
        | WriteLabels(output)
    )
    counters = pipeline.run().metrics().query(MetricsFilter().with_namespace("han"))["counters"]
    found = {counter.key.metric.name: counter.committed for counter in counters}
    assert found == {**run_records(output)[0]["counts"], "rejected_empty_text": 1}
    assert (found["read"], found["labelled"]) == (201, 200)
    for row, expected in zip(read_rows(output), read_rows(tmp_path / "expected"), strict=True):
        assert row.keys() == expected.keys()
        assert (row["id"], row["input_label"]) == (expected["id"], expected["input_label"])
        assert row["confidence"] == pytest.approx(expected["confidence"], abs=1e-4)

    with pytest.raises(UsageError, match="overwrite"):
        _ = (
            new_pipeline()
            | ReadDocuments(corpus)
            | ClassifyDocuments(tiny_model)
            | WriteLabels(output)
        )


def test_dropping_a_batch_fails_instead_of_losing_rows(small_units, corpus, output, tiny_model):
    write_jsonl(corpus / "a.jsonl", records(200))
    with pytest.raises(RuntimeError, match="came apart"), new_pipeline() as pipeline:
        batches = pipeline | ReadDocuments(corpus) | ClassifyDocuments(tiny_model)
        _ = batches | beam.Filter(lambda batch: batch.index != 1) | WriteLabels(output)


def test_plain_and_keyed_strings():
    with new_pipeline() as pipeline:
        pairs = pipeline | beam.Create(TEXTS.items())
        keyed = pairs | "Keyed" >> ClassifyDocuments("sentiment") | beam.Reshuffle()
        plain = pairs | beam.Values() | "Plain" >> ClassifyDocuments("sentiment")
        keyed_labels = keyed | beam.MapTuple(lambda key, one: (key, one.label))
        assert_that(keyed_labels, equal_to(LABELS.items()), "keyed")
        assert_that(plain | beam.Map(lambda one: one.label), equal_to(LABELS.values()), "plain")


def test_the_handler_alone_and_keyed():
    handler = HanModelHandler("sentiment", attention="none")
    with new_pipeline() as pipeline:
        pairs = pipeline | beam.Create(TEXTS.items())
        keyed = pairs | "Keyed" >> RunInference(KeyedModelHandler(handler))
        plain = pairs | beam.Values() | "Plain" >> RunInference(handler)
        keyed_labels = keyed | beam.MapTuple(lambda key, result: (key, result.inference.label))
        assert_that(keyed_labels, equal_to(LABELS.items()), "keyed")
        assert_that(plain | beam.Map(lambda result: result.example), equal_to(TEXTS.values()))


def test_wrong_calls_fail_before_launch(output):
    with pytest.raises(UsageError, match="no model"):
        ClassifyDocuments("nowhere")
    with pytest.raises(UsageError, match="no file matches"):
        ReadDocuments("nothing/*.csv")
    with pytest.raises(TypeError, match="to_dict"):
        _ = (
            new_pipeline()
            | beam.Create(["a"])
            | ClassifyDocuments("sentiment")
            | WriteLabels(output)
        )


def test_a_worker_loads_a_model_once_and_notices_a_swap(tmp_path):
    random_checkpoint().save(tmp_path)
    first = HanModelHandler(tmp_path, "cpu")
    random_checkpoint(seed=1).save(tmp_path)
    with pytest.raises(UsageError, match="has changed"):
        first.load_model()
    assert (
        HanModelHandler(tmp_path, "cpu").load_model()
        is HanModelHandler(tmp_path, "cpu").load_model()
    )


def test_building_a_pipeline_changes_nothing(label, corpus, output, tiny_model):
    write_jsonl(corpus / "a.jsonl", records(3))
    label()
    before = snapshot(output)
    write_jsonl(corpus / "a.jsonl", records(2, prefix="new"))
    pipeline = new_pipeline()
    batches = pipeline | ReadDocuments(corpus) | ClassifyDocuments(tiny_model)
    _ = batches | WriteLabels(output, overwrite=True)
    assert snapshot(output) == before
    pipeline.run()
    assert read_ids(output) == ["new0", "new1"]


def test_two_readers_share_a_folder_and_name_what_they_cannot_read(corpus, output, tiny_model):
    write_jsonl(corpus / "a.jsonl", records(2))
    (corpus / "link.jsonl").symlink_to(corpus / "away.jsonl")
    with new_pipeline() as pipeline:
        readers = [
            pipeline | name >> ReadDocuments(corpus, text_fields=(name,))
            for name in ("text", "label")
        ]
        _ = readers | beam.Flatten() | ClassifyDocuments(tiny_model) | WriteLabels(output, True)
    assert read_ids(output) == ["d0", "d0", "d1", "d1"]
    assert list(run_records(output)[0]["damaged_files"]) == [
        str(corpus / f"{n}.jsonl") for n in ("away", "link")
    ]


def test_the_command_carries_on_where_the_transforms_ended(label, corpus, output, tiny_model):
    write_jsonl(corpus / "a.jsonl", records(2))
    with new_pipeline() as pipeline:
        _ = pipeline | ReadDocuments(corpus) | ClassifyDocuments(tiny_model) | WriteLabels(output)
    write_jsonl(corpus / "a.jsonl", [*records(2), *records(1, prefix="new")])
    assert (label()["counts"]["read"], read_ids(output)) == (1, ["d0", "d1", "new0"])


def test_no_stage_depends_on_an_inferred_type(label, corpus, output, tmp_path, tiny_model):
    write_jsonl(corpus / "a.jsonl", records(3))
    label(beam_options=["--no_pipeline_type_check"])
    with new_pipeline() as pipeline:
        untyped = pipeline | ReadDocuments(corpus) | beam.Map(lambda batch: copy.copy(batch))
        _ = untyped | ClassifyDocuments(tiny_model) | WriteLabels(tmp_path / "other")
    assert read_ids(output) == read_ids(tmp_path / "other") == ["d0", "d1", "d2"]
