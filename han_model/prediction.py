"""One document's result, for Python callers."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import pyarrow as pa

from han_model.display.figure import draw


class Item(SimpleNamespace):
    """A score, a sentence or a word, with the fields that it has in the Parquet output."""


class _Columns(dict[str, list[Any]]):
    """A batch's columns, each turned into Python objects when it is first read."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self._batch = batch
        self.names = batch.schema.names

    def __missing__(self, name: str) -> list[Any]:
        if name not in self.names:
            raise KeyError(name)
        return self.setdefault(name, self._batch.column(name).to_pylist())


class Prediction:
    """The columns of `labels/` as attributes, and the document's `text`.

    A column that the model or the options do not make is None.
    """

    __slots__ = ("_columns", "_names", "_row", "text")

    label: str | None
    confidence: float | None
    score: float | None
    labels: list[str] | None
    scores: list[Item]
    top_sentences: list[Item] | None
    opposing_sentences: list[Item] | None
    top_words: list[Item] | None
    sentences: list[Item] | None
    sentence_count: int
    word_count: int
    unknown_share: float

    def __init__(self, text: str | None, columns: dict[str, list[Any]], names: list[str], row: int):
        self.text, self._columns, self._names, self._row = text, columns, names, row

    def __getattr__(self, name: str) -> Any:
        if name not in Prediction.__annotations__:
            raise AttributeError(f"a Prediction has no {name!r}")
        return _with_attributes(self._columns[name][self._row]) if name in self._names else None

    def to_dict(self) -> dict[str, Any]:
        """Plain lists and dicts, ready for JSON or BigQuery."""
        return {name: self._columns[name][self._row] for name in self._names}

    def to_html(self) -> str:
        """A page that shows the reasons: every sentence's, if `attention` was "full"."""
        from han_model.display.page import page

        return page([draw(self.to_dict(), self.text or "")])

    def _repr_html_(self) -> str:
        """For a notebook: the fragment's styles reach nothing outside it."""
        from han_model.display.page import render

        return render("fragment.html", figures=[draw(self.to_dict(), self.text or "")])

    def __reduce__(self) -> tuple[Callable[..., "Prediction"], tuple[Any, ...]]:
        # A pickle holds this row alone, not the batch that it came from.
        columns = {name: [value] for name, value in self.to_dict().items()}
        return Prediction, (self.text, columns, self._names, 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prediction) and self.__reduce__() == other.__reduce__()

    def __repr__(self) -> str:
        score = f", score={self.score!r}" if "score" in self._names else ""
        return f"Prediction(label={self.label!r}, confidence={self.confidence!r}{score})"


def predictions(texts: Sequence[str | None], batch: pa.RecordBatch) -> list[Prediction]:
    columns = _Columns(batch)
    return [Prediction(text, columns, columns.names, row) for row, text in enumerate(texts)]


def _with_attributes(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_attributes(item) for item in value]
    if isinstance(value, dict):
        return Item(**{name: _with_attributes(field) for name, field in value.items()})
    return value
