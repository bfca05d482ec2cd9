"""Text in, prediction out."""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from han_model.checkpoint import Checkpoint, load_checkpoint
from han_model.frozen import FrozenHan
from han_model.kernels.gpu.feeder import Feeder, words_at_once
from han_model.network import Han
from han_model.prediction import Prediction, predictions
from han_model.runtime.devices import choose_device
from han_model.runtime.threads import on_every_core, use_one_core
from han_model.summary.columns import strings
from han_model.summary.options import SummaryOptions
from han_model.summary.predictor import Predictor
from han_model.summary.summariser import Inference, Summariser
from han_model.text.batch import Batch, offsets_of
from han_model.text.segmenter import Segmenter

# Large enough that Python's share of the time is small, and small enough to stay in the cache.
BATCH_CHARACTERS = 1_000_000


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
        self._infer: Callable[..., Inference] = Predictor(self.network, checkpoint)
        if self.device == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info()
            self._infer = Feeder(self._infer, words_at_once(checkpoint.shape.hidden, free_bytes))

    @classmethod
    def load(cls, model: str | Path, device: str = "auto") -> "Classifier":
        """`model` is a folder made by `han train`, or the name of a shipped model."""
        return cls(load_checkpoint(model), device)

    def predict(self, texts: Iterable[str], **options: Any) -> list[Prediction]:
        """One prediction a text, in order. `options` are those of `SummaryOptions`.

        A text without a known word gets the label None.
        """
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts: write predict([text])")
        predict_batch = functools.partial(self.predict_batch, options=SummaryOptions(**options))
        batches = list(_batches(texts))
        if len(batches) == 1:
            return predict_batch(batches[0])
        return [one for many in on_every_core(predict_batch, batches) for one in many]

    def predict_batch(self, texts: list[str], options: SummaryOptions) -> list[Prediction]:
        segments = self.segment(to_arrow(texts))
        inference = self.infer(segments.batch, options.attention != "none")
        return predictions(texts, self.summarise(segments, inference, options))

    def infer(self, batch: Batch, with_reasons: bool = True) -> Inference:
        """Run the network. A call uses one core, so call it from a thread for each."""
        # The feeder joins batches from callers with different options.
        return self._infer(batch) if self.device == "cuda" else self._infer(batch, with_reasons)


def to_arrow(texts: list[str]) -> pa.StringArray:
    """A lone surrogate becomes one "?", so that offsets still hold."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = offsets_of(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    if offsets[-1] >= 2**31:
        raise ValueError("a text is over 2 GB: split it")
    return strings(offsets.astype(np.int32), np.frombuffer(b"".join(encoded), np.uint8))


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"a text must be a string, not {type(text).__name__}")
        batch.append(text)
        size += len(text) + 1
        if size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
