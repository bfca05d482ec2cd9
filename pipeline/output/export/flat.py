"""Rows for people: a cell holds one value, and the reasons are plain text."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from han_model.display.words import describe_words
from pipeline.output.export.sheet import CORRECT, PREDICTED, RUNNER_UP, SEVERAL

Cells = dict[str, pa.Array]
_QUOTED = ("top_sentences", "opposing_sentences")
# The columns of a model that these functions read, where it has them.
USED = ("label", "confidence", "score", "labels", "scores", "top_words", *_QUOTED)


def model_cells(model: Mapping[str, pa.Array], texts: pa.Array | None) -> Cells:
    """One model's part of a row, from its columns by their plain names."""
    cells = {name: model[name] for name in ("label", "confidence", "score") if name in model}
    given = [[label] for label in model["label"].to_pylist()]
    if "labels" in model:
        several = [labels or [] for labels in model["labels"].to_pylist()]
        cells["labels"] = _strings(list(map(SEVERAL.join, several)))
        given = [one + more for one, more in zip(given, several, strict=True)]
    # Without a known word, a text has the confidence 0 and its scores mean nothing.
    ranked = zip(model["scores"].to_pylist(), given, model["confidence"].to_pylist(), strict=True)
    runners_up: list[dict[str, Any]] = [
        next((one for one in scores if one["label"] not in labels), {}) if confidence else {}
        for scores, labels, confidence in ranked
    ]
    cells[RUNNER_UP] = _strings([one.get("label") for one in runners_up])
    shares = [one.get("score") for one in runners_up]
    cells[f"{RUNNER_UP}_confidence"] = pa.array(shares, pa.float32())
    if "top_words" in model:
        shown = [None] * len(given) if texts is None else texts.to_pylist()
        quoted = [model[name].to_pylist() for name in _QUOTED if name in model]
        rows = zip(shown, model["top_words"].to_pylist(), *quoted, strict=True)
        cells["reasons"] = _strings([_reasons("score" in model, *row) for row in rows])
    return cells


def sheet_cells(ids: pa.Array, texts: pa.Array, model: Mapping[str, pa.Array]) -> Cells:
    """A row to review: the model's guess, and beside it an empty cell for the right label."""
    cells = model_cells(model, texts)
    best = cells.pop("label")
    guess = {PREDICTED: cells.pop("labels", best), CORRECT: pa.nulls(len(ids), pa.string())}
    return {"id": ids, "text": texts, **guess, **cells}


def _reasons(scored: bool, text: str | None, words: Any, *quoted: Any) -> str:
    """The decisive words, and a line for each sentence that is not simply the whole text."""
    lines = [describe_words(words, scored)]
    for sentence in (one for sentences in quoted for one in sentences or ()):
        if text is None or sentence["text"] != text.strip():
            whose = f"{sentence['label']}: " if sentence.get("label") else ""
            quote = " ".join(sentence["text"].split())
            lines.append(f"{whose}“{quote}” ({sentence['contribution']:+.2f})")
    return "\n".join(filter(None, dict.fromkeys(lines)))


def _strings(values: list[Any]) -> pa.Array:
    return pa.array(values, pa.string())
