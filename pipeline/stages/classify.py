"""Segment, run the network through RunInference, and summarise."""

import dataclasses
import functools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.ml.inference.base import ModelHandler, PredictionResult, RunInference

from han_model.classifier import BATCH_CHARACTERS, Classifier, to_arrow
from han_model.errors import UsageError
from han_model.prediction import Prediction, predictions
from han_model.summary.options import SummaryOptions
from han_model.summary.summariser import Inference
from han_model.text.segmenter import Segments
from pipeline.formats.records import reject_wordless
from pipeline.planning.ledger import labelling_of
from pipeline.stages.batch import BatchCoder, DocumentBatch
from pipeline.storage.models import ModelReference, open_model

_Model = str | os.PathLike[str] | ModelReference
_LOADING = threading.Lock()


@dataclasses.dataclass(frozen=True)
class _Segmented:
    """Documents on their way through. With a length, they suit RunInference's metrics."""

    documents: DocumentBatch | list[Any]  # or strings and (key, string) pairs
    segments: Segments
    inference: Inference | None = None

    def __len__(self) -> int:
        return self.segments.batch.documents

    @property
    def nbytes(self) -> int:
        return self.segments.text.nbytes


beam.coders.registry.register_coder(_Segmented, BatchCoder)


class HanModelHandler(ModelHandler[str, PredictionResult, Classifier]):
    """For RunInference over strings: each result's `inference` is a `Prediction`.

    `options` are those of `SummaryOptions`.
    """

    def __init__(self, model: _Model, device: str = "auto", **options: Any) -> None:
        super().__init__()
        self.model = model if isinstance(model, ModelReference) else open_model(model)[0]
        self.device, self.options = device, SummaryOptions(**options)

    def load_model(self) -> Classifier:
        """Once a process, however many stages and threads ask."""
        with _LOADING:
            return _load(self.model, self.device)

    def run_inference(
        self, batch: Sequence[str] | _Segmented, model: Classifier, inference_args: Any = None
    ) -> list[Any]:
        if isinstance(batch, _Segmented):  # ClassifyDocuments has stages of its own for the rest
            inference = model.infer(batch.segments.batch, self.options.attention != "none")
            return [dataclasses.replace(batch, inference=inference)]
        results = model.predict_batch(list(batch), self.options)
        return [PredictionResult(one.text, one, self.model.hash) for one in results]

    def batch_elements_kwargs(self) -> dict[str, Any]:
        size = {"min_batch_size": BATCH_CHARACTERS, "max_batch_size": BATCH_CHARACTERS}
        return {**size, "element_size_fn": _characters}

    def get_num_bytes(self, batch: Sequence[str] | _Segmented) -> int:
        return batch.nbytes if isinstance(batch, _Segmented) else sum(map(_characters, batch))


class ClassifyDocuments(beam.PTransform):
    """Label batches from `ReadDocuments`; or strings, or (key, string) pairs, as `Prediction`s.

    The arguments are those of `HanModelHandler`.
    """

    def __init__(self, model: _Model, device: str = "auto", **options: Any) -> None:
        super().__init__()
        self.handler = HanModelHandler(model, device, **options)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        # Only a hint, which saves pickling: the stages look at the elements themselves.
        hint = {DocumentBatch: DocumentBatch, str: Prediction}.get(documents.element_type, Any)
        return (
            documents
            | beam.BatchElements(**self.handler.batch_elements_kwargs())
            | "Segment" >> beam.Map(_segment, self.handler)
            | RunInference(self.handler.with_no_batching()).with_output_types(_Segmented)
            | "Summarise" >> beam.FlatMap(_summarise, self.handler).with_output_types(hint)
        )


@functools.lru_cache(maxsize=8)
def _load(model: ModelReference, device: str) -> Classifier:
    found, checkpoint = open_model(model.path)
    if found != model:
        raise UsageError(f"the model at {model.path} has changed since the job was launched")
    return Classifier(checkpoint, device)


def _text(element: Any) -> str:
    text = element[1] if isinstance(element, tuple) else element
    if not isinstance(text, str):
        raise TypeError(f"expected a string or a (key, string) pair, not {type(text).__name__}")
    return text


def _characters(element: Any) -> int:
    """A batch from the reader is full already, so it goes on alone."""
    return BATCH_CHARACTERS if isinstance(element, DocumentBatch) else len(_text(element)) + 1


def _segment(elements: list[Any], handler: HanModelHandler) -> _Segmented:
    segment, batch = handler.load_model().segment, elements[0]
    if not isinstance(batch, DocumentBatch):
        return _Segmented(elements, segment(to_arrow(list(map(_text, elements)))))
    segments = segment(batch.records.documents["text"])
    if (wordless := np.diff(segments.batch.document_offsets) == 0).any():
        batch = dataclasses.replace(batch, records=reject_wordless(batch.records, wordless))
        segments = segments.without_wordless()
    return _Segmented(batch, segments)


def _summarise(work: _Segmented, handler: HanModelHandler) -> Iterator[Any]:
    assert work.inference
    results = handler.load_model().summarise(work.segments, work.inference, handler.options)
    if isinstance(documents := work.documents, DocumentBatch):
        model = pa.repeat(pa.scalar(handler.model.hash, pa.string()), len(results))
        labelling = labelling_of(handler.model.hash, documents.options, handler.options)
        yield dataclasses.replace(
            documents, results=results.add_column(0, "model", model), labelling=labelling
        )
        return
    found = predictions(list(map(_text, documents)), results)
    for element, prediction in zip(documents, found, strict=True):
        yield (element[0], prediction) if isinstance(element, tuple) else prediction
