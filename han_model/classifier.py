"""Text in, prediction out."""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import torch

from han_model.checkpoint import Checkpoint, load_checkpoint
from han_model.frozen import FrozenHan
from han_model.kernels.gpu.feeder import Feeder, words_at_once
from han_model.network import Han
from han_model.prediction import Prediction, predictions
from han_model.runtime.devices import choose_device, passed_over
from han_model.runtime.threads import on_every_core, use_one_core
from han_model.summary.labels import probabilities
from han_model.summary.options import SummaryOptions
from han_model.summary.predictor import Predictor
from han_model.summary.summariser import Inference, Summariser
from han_model.text.batch import Batch
from han_model.text.columns import column_batches, flattened, list_batches, to_arrow
from han_model.text.segmenter import Segmenter

_Result = TypeVar("_Result")


class Classifier:
    """A loaded model. It is safe to use from many threads, and on a CPU after a fork.

    `path` says what computes it, such as "cuda, Triton kernels".
    """

    def __init__(self, checkpoint: Checkpoint, device: str = "auto") -> None:
        self.checkpoint, self.device = checkpoint, choose_device(device)
        self.labels = checkpoint.labels
        self.segment = Segmenter(
            checkpoint.punkt, checkpoint.vocabulary, checkpoint.minds_unknown_words
        )
        with use_one_core():
            self.network = FrozenHan(Han.from_checkpoint(checkpoint).to(self.device))
        self.summarise = Summariser(checkpoint, self.infer)
        self.path = f"{self.device}, {self.network.path}"
        if (device, self.device) == ("auto", "cpu") and (reason := passed_over()):
            self.path += f" ({reason})"
        self._infer: Callable[..., Inference] = Predictor(self.network, checkpoint)
        if self.device == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info()
            self._infer = Feeder(self._infer, words_at_once(checkpoint.shape.hidden, free_bytes))

    @classmethod
    def load(cls, model: str | Path, device: str = "auto") -> "Classifier":
        """`model` is a folder made by `han train`, or the name of a shipped model."""
        return cls(load_checkpoint(model), device)

    def predict(self, texts: Iterable[str | None], **options: Any) -> list[Prediction]:
        """One prediction a text, in order. `options` are those of `SummaryOptions`.

        A text that is missing, or has no known word, gets the label None.
        """
        predict_batch = functools.partial(self.predict_batch, options=SummaryOptions(**options))
        return [one for many in _each(predict_batch, list(list_batches(texts))) for one in many]

    def predict_table(self, texts: Any, **options: Any) -> pa.Table:
        """The columns of `labels/` from `model` on, with a row a text.

        `texts` is a list, a pandas or Polars column, or an Arrow array.
        """
        summary = SummaryOptions(**options)
        results = _each(
            lambda batch: self.signed(self._results(flattened(batch), summary)),
            column_batches(texts),
        )
        return pa.Table.from_batches(results)

    def predict_proba(self, texts: Any) -> np.ndarray:
        """[texts, classes], in the order of `labels`. A text that has no words gets NaN."""

        def of_batch(texts: pa.ChunkedArray) -> np.ndarray:
            batch = self.segment(flattened(texts)).batch
            found = probabilities(self.infer(batch, False).logits, self.checkpoint.multi_label)
            found[np.diff(batch.document_offsets) == 0] = np.nan
            return found

        return np.concatenate(_each(of_batch, column_batches(texts)))

    def predict_batch(self, texts: list[str | None], options: SummaryOptions) -> list[Prediction]:
        return predictions(texts, self._results(to_arrow(texts), options))

    def signed(self, results: pa.RecordBatch) -> pa.RecordBatch:
        """With the column `model` first."""
        hashes = pa.repeat(pa.scalar(self.checkpoint.hash, pa.string()), len(results))
        return results.add_column(0, "model", hashes)

    def infer(self, batch: Batch, with_reasons: bool = True) -> Inference:
        """Run the network. A call uses one core, so call it from a thread for each."""
        # The feeder joins batches from callers with different options.
        return self._infer(batch) if self.device == "cuda" else self._infer(batch, with_reasons)

    def _results(self, texts: pa.StringArray, options: SummaryOptions) -> pa.RecordBatch:
        segments = self.segment(texts)
        inference = self.infer(segments.batch, options.attention != "none")
        return self.summarise(segments, inference, options)


def _each(work: Callable[[Any], _Result], batches: list[Any]) -> list[_Result]:
    """One batch needs no other thread."""
    return [work(batches[0])] if len(batches) == 1 else list(on_every_core(work, batches))
