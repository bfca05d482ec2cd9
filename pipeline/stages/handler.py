"""The model, as RunInference runs it."""

import functools
import os
import threading
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
from apache_beam.ml.inference.base import ModelHandler, PredictionResult

from han_model.classifier import Classifier
from han_model.errors import UsageError
from han_model.summary.options import SummaryOptions
from han_model.summary.summariser import Inference
from han_model.text.columns import BATCH_CHARACTERS, checked_text, weight_of
from han_model.text.segmenter import Segments
from pipeline.planning.models import MOST_MODELS
from pipeline.stages.batch import BatchCoder, DocumentBatch
from pipeline.storage.models import ModelReference, open_model

Model = str | os.PathLike[str] | ModelReference
_LOADING = threading.Lock()


class Segmented:
    """Documents on their way through. With a length, they suit RunInference's metrics."""

    def __init__(self, documents: DocumentBatch | list[Any], segments: Segments) -> None:
        """`documents` may be the elements of a caller's own pipeline."""
        self.documents, self.segments = documents, segments
        self.inference: Inference | None = None
        self.nbytes, self._count = segments.text.nbytes, segments.batch.documents

    def __len__(self) -> int:
        return self._count

    def release(self) -> None:
        """Beam holds each step's last element, which would be a fifth of a worker's memory."""
        del self.documents, self.segments, self.inference


beam.coders.registry.register_coder(Segmented, BatchCoder)


class HanModelHandler(ModelHandler[str, PredictionResult, Classifier]):
    """For RunInference over strings: each result's `inference` is a `Prediction`.

    `options` are those of `SummaryOptions`.
    """

    def __init__(self, model: Model, device: str = "auto", **options: Any) -> None:
        super().__init__()
        self.model = model if isinstance(model, ModelReference) else open_model(model)[0]
        self.device, self.options = device, SummaryOptions(**options)

    def load_model(self) -> Classifier:
        """Once a process, however many stages and threads ask."""
        with _LOADING:
            return _load(self.model, self.device)

    def run_inference(
        self, batch: Sequence[str] | Segmented, model: Classifier, inference_args: Any = None
    ) -> list[Any]:
        if isinstance(batch, Segmented):  # ClassifyDocuments has stages of its own for the rest
            batch.inference = model.infer(batch.segments.batch, self.options.attention != "none")
            return [batch]
        results = model.predict_batch(list(map(checked_text, batch)), self.options)
        return [PredictionResult(one.text, one, self.model.hash) for one in results]

    def batch_elements_kwargs(self) -> dict[str, Any]:
        size = {"min_batch_size": BATCH_CHARACTERS, "max_batch_size": BATCH_CHARACTERS}
        return {**size, "element_size_fn": _weight}

    def get_num_bytes(self, batch: Sequence[str] | Segmented) -> int:
        return batch.nbytes if isinstance(batch, Segmented) else sum(map(_weight, batch))


# With fewer places than a job has models, each batch would load them all again.
@functools.lru_cache(maxsize=MOST_MODELS)
def _load(model: ModelReference, device: str) -> Classifier:
    found, checkpoint = open_model(model.path)
    if found != model:
        raise UsageError(f"the model at {model.path} has changed since the job was launched")
    return Classifier(checkpoint, device)


def _weight(element: Any) -> int:
    """A `KeyedModelHandler` has this weigh its pairs."""
    return weight_of(checked_text(element[1] if isinstance(element, tuple) else element))
