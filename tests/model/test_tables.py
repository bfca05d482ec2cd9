"""Whole columns in, and a table out."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from han_model import Classifier
from tests.support import random_checkpoint, records

TEXTS = [None, *(row["text"] for row in records(30)), "", "Café, dull.", None]


@pytest.fixture(scope="module")
def model():
    return Classifier(random_checkpoint("abcdefg"), "cpu")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("han_model.text.columns.BATCH_CHARACTERS", 900)


def polars_column(texts, kind="String"):
    polars = pytest.importorskip("polars")
    return polars.Series(texts, dtype=getattr(polars, kind))


HOLDERS = {
    "list": list,
    "generator": iter,
    "numpy": lambda texts: np.array(texts, object),
    "pandas": pd.Series,
    "pandas objects": lambda texts: pd.Series(texts, dtype=object).fillna(np.nan),
    "pandas NA": lambda texts: pd.Series(texts, dtype="string"),
    "pandas categories": lambda texts: pd.Series(texts, dtype="category"),
    "polars": polars_column,
    "polars categories": lambda texts: polars_column(texts, "Categorical"),
    "a slice": lambda texts: pa.array(["not this", *texts], pa.large_string())[1:],
    "chunks": lambda texts: pa.chunked_array([texts[:3], [], texts[3:]], pa.string_view()),
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_any_column_gives_what_predict_gives(model, holder):
    expected = model.predict(TEXTS, top_words=2)
    table = model.predict_table(holder(TEXTS), top_words=2)
    assert table.column_names == ["model", *expected[0].to_dict()]
    assert table["label"].to_pylist() == [one.label for one in expected]
    assert table["word_count"].to_pylist() == [one.word_count for one in expected]
    assert table["confidence"].to_pylist() == pytest.approx(
        [one.confidence for one in expected], abs=1e-4
    )
    assert [one.label for one in model.predict(holder(TEXTS))] == table["label"].to_pylist()
    assert [one.label is None for one in expected] == [not text for text in TEXTS]


def test_columns_with_nothing_in_them(model):
    schema = model.predict_table(["Dull."]).schema
    assert model.predict_table([]) == schema.empty_table()
    assert model.predict_table(pd.Series([np.nan] * 2))["label"].to_pylist() == [None] * 2
    assert model.predict_proba([]).shape == (0, 7)


def test_every_class_has_its_probability(model):
    found = model.predict_proba(TEXTS)
    for row, prediction in zip(found, model.predict(TEXTS), strict=True):
        assert np.isnan(row).all() if not prediction.text else row.sum() == pytest.approx(1)
        for one in prediction.scores:
            assert row[model.labels.index(one.label)] == pytest.approx(one.score, abs=1e-4)


@pytest.mark.parametrize("method", ["predict", "predict_table", "predict_proba"])
def test_what_is_no_column_of_texts_is_refused(model, method):
    table = {"text": ["Dull."]}
    for frame in table, pd.DataFrame(table), pa.table(table), pa.record_batch(table):
        with pytest.raises(TypeError, match=r'frame\["text"\]'):
            getattr(model, method)(frame)
    for wrong in "Dull.", [1], pd.Series([1.5]), pa.array([b"Dull."]):
        with pytest.raises(TypeError, match=r"list of texts|must be"):
            getattr(model, method)(wrong)
