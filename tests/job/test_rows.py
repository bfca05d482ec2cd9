"""ClassifyDocuments on a caller's own rows."""

import apache_beam as beam
import pytest
from apache_beam.testing.util import assert_that, equal_to
from apache_beam.typehints.schemas import named_fields_from_element_type

from han_model import UsageError
from pipeline import ClassifyDocuments, ReadDocuments, WriteLabels
from tests.support import read_rows, records, write_jsonl

UNTRAINED = "good"  # what the untrained model says of these texts
ROWS = [
    {"n": 1, "body": "A wonderful, superb film.", "label": "mine"},
    {"n": 2, "body": "Awful and tedious and dull.", "label": "mine"},
    {"n": 3, "body": None, "label": "mine"},
]


def picked(*names):
    return beam.Map(lambda row: tuple(row[name] for name in names))


def test_dict_rows_keep_their_fields_through_three_models(tiny_model):
    with beam.Pipeline("FnApiRunner") as pipeline:
        rows = (
            pipeline
            | beam.Create(ROWS)
            | ClassifyDocuments(tiny_model, text_field="body")
            | ClassifyDocuments("sentiment", text_field="body")
            | ClassifyDocuments("sentiment", text_field="body", name="tone", attention="none")
            | picked("n", "input_label", "label", "sentiment_label", "tone_label")
        )
        expected = [(1, "mine", UNTRAINED, "pos", "pos"), (2, "mine", UNTRAINED, "neg", "neg")]
        assert_that(rows, equal_to([*expected, (3, "mine", None, None, None)]))


def test_beam_rows_come_back_with_a_schema():
    def as_row(row):
        return beam.Row(n=int(row["n"]), body=row["body"])

    with beam.Pipeline("FnApiRunner") as pipeline:
        given = pipeline | beam.Create(ROWS) | beam.Map(as_row)
        rows = given | ClassifyDocuments("sentiment", text_field="body", name="tone")
        names = [name for name, _ in named_fields_from_element_type(rows.element_type)]
        assert names[:4] == ["n", "body", "tone_model", "tone_label"]
        found = (
            rows
            | beam.Reshuffle()  # so that the schema's coder is used
            | beam.Map(lambda row: (row.n, row.tone_label, [s.label for s in row.tone_scores][:1]))
        )
        assert_that(found, equal_to([(1, "pos", ["pos"]), (2, "neg", ["neg"]), (3, None, [])]))
        with pytest.raises(UsageError, match="no field 'text', only n, body"):
            _ = given | ClassifyDocuments("sentiment", text_field="text")


def test_null_strings_and_two_models_side_by_side(tiny_model):
    with beam.Pipeline("FnApiRunner") as pipeline:
        pairs = pipeline | beam.Create([(row["n"], row["body"]) for row in ROWS[1:]])
        both = [pairs | ClassifyDocuments(model) for model in ("sentiment", tiny_model)]
        labels = both | beam.Flatten() | beam.MapTuple(lambda n, one: (n, one.label))
        assert_that(labels, equal_to([(2, "neg"), (2, UNTRAINED), (3, None), (3, None)]))


def test_rows_need_a_text_field():
    with pytest.raises(TypeError, match="text_field"), beam.Pipeline("FnApiRunner") as pipeline:
        _ = pipeline | beam.Create(ROWS) | ClassifyDocuments("sentiment")


def test_named_models_make_a_folder_that_the_job_carries_on(label, corpus, output, tiny_model):
    write_jsonl(corpus / "a.jsonl", records(2))
    with beam.Pipeline("FnApiRunner") as pipeline:
        _ = (
            pipeline
            | ReadDocuments(corpus)
            | ClassifyDocuments(tiny_model, name="a")
            | ClassifyDocuments("sentiment", name="b")
            | WriteLabels(output)
        )
    assert [row["a_label"] for row in read_rows(output)] == [UNTRAINED, UNTRAINED]
    assert label(model={"a": tiny_model, "b": "sentiment"})["counts"]["read"] == 0
