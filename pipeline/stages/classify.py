"""Segment, run the network through RunInference, and summarise."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.ml.inference.base import ModelHandler, PredictionResult, RunInference

from han_model.classifier import BATCH_CHARACTERS, Classifier, use_one_core
from han_model.prediction import Prediction
from han_model.summary.options import SummaryOptions
from han_model.summary.summariser import Reading
from han_model.text.segmenter import Segments
from pipeline.formats.records import reject_wordless
from pipeline.stages.batch import BatchCoder, DocumentBatch
from pipeline.storage.models import open_model, shared_classifier


class HanModelHandler(ModelHandler[str, PredictionResult, Classifier]):
    """For RunInference over strings: each result's `inference` is a `Prediction`.

    `options` are those of `SummaryOptions`.
    """

    def __init__(self, model: str | os.PathLike[str], device: str = "auto", **options: Any) -> None:
        super().__init__()
        self.model, checkpoint = open_model(model)
        self.device, self.validation = device, checkpoint.training.get("validation")
        self.options = SummaryOptions(**options)

    def load_model(self) -> Classifier:
        return shared_classifier(self.model, self.device)

    def run_inference(
        self, batch: Sequence[str], model: Classifier, inference_args: Any = None
    ) -> list[PredictionResult]:
        use_one_core()
        results = model.predict_batch(list(batch), self.options)
        return [PredictionResult(one.text, one, self.model.hash) for one in results]

    def batch_elements_kwargs(self) -> dict[str, Any]:
        size = {"min_batch_size": BATCH_CHARACTERS, "max_batch_size": BATCH_CHARACTERS}
        return {**size, "element_size_fn": _characters}

    def get_num_bytes(self, batch: Sequence[str]) -> int:
        return sum(map(_characters, batch))


class ClassifyDocuments(beam.PTransform):
    """Label batches from `ReadDocuments`; or strings, or (key, string) pairs, as `Prediction`s.

    The arguments are those of `HanModelHandler`.
    """

    def __init__(self, model: str | os.PathLike[str], device: str = "auto", **options: Any) -> None:
        super().__init__()
        self.handler = HanModelHandler(model, device, **options)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        if documents.element_type != DocumentBatch:
            batches = documents | beam.BatchElements(**self.handler.batch_elements_kwargs())
            return batches | RunInference(_TextHandler(self.handler))
        return (
            documents
            | "Segment" >> beam.ParDo(_Segment(self.handler))
            | RunInference(_SegmentsHandler(self.handler)).with_output_types(_Work)
            | "Summarise" >> beam.ParDo(_Summarise(self.handler))
        )


def _characters(element: str | tuple[Any, str]) -> int:
    text = element[1] if isinstance(element, tuple) else element
    if not isinstance(text, str):
        raise TypeError(f"expected a string or a (key, string) pair, not {type(text).__name__}")
    return len(text) + 1


@dataclasses.dataclass(frozen=True)
class _Work:
    """A batch on its way through. As a sequence of documents, it suits RunInference's metrics."""

    batch: DocumentBatch
    segments: Segments
    reading: Reading | None = None

    def __len__(self) -> int:
        return len(self.batch.records.documents)


class _WorkCoder(BatchCoder):
    def estimate_size(self, value: Any) -> int:
        return super().estimate_size(value.batch)


beam.coders.registry.register_coder(_Work, _WorkCoder)


class _BatchedHandler(ModelHandler):
    def __init__(self, handler: HanModelHandler) -> None:
        super().__init__()
        self._handler = handler

    def load_model(self) -> Classifier:
        return self._handler.load_model()

    def should_skip_batching(self) -> bool:
        return True


class _TextHandler(_BatchedHandler):
    def run_inference(
        self, batch: list[Any], model: Classifier, inference_args: Any = None
    ) -> list[Prediction | tuple[Any, Prediction]]:
        texts = [element[1] if isinstance(element, tuple) else element for element in batch]
        results = self._handler.run_inference(texts, model)
        return [
            (element[0], result.inference) if isinstance(element, tuple) else result.inference
            for element, result in zip(batch, results, strict=True)
        ]

    def get_num_bytes(self, batch: list[Any]) -> int:
        return self._handler.get_num_bytes(batch)


class _SegmentsHandler(_BatchedHandler):
    def run_inference(
        self, batch: _Work, model: Classifier, inference_args: Any = None
    ) -> list[_Work]:
        use_one_core()
        return [dataclasses.replace(batch, reading=model.read(batch.segments.batch))]

    def get_num_bytes(self, batch: _Work) -> int:
        return int(batch.segments.batch.ids.nbytes)


class _WithModel(beam.DoFn):
    def __init__(self, handler: HanModelHandler) -> None:
        self._handler = handler

    def setup(self) -> None:
        self._model = self._handler.load_model()


class _Segment(_WithModel):
    def process(self, batch: DocumentBatch) -> Iterator[_Work]:
        segments = self._model.segment(batch.records.documents["text"])
        wordless = np.diff(segments.batch.document_offsets) == 0
        if wordless.any():
            batch = dataclasses.replace(batch, records=reject_wordless(batch.records, wordless))
            segments = segments.without_wordless()
        yield _Work(batch, segments)


class _Summarise(_WithModel):
    def process(self, work: _Work) -> Iterator[DocumentBatch]:
        assert work.reading
        results = self._model.summarise(work.segments, work.reading, self._handler.options)
        model = pa.repeat(pa.scalar(self._handler.model.hash, pa.string()), len(results))
        yield dataclasses.replace(work.batch, results=results.add_column(0, "model", model))
