"""Segment, run the network through RunInference, and summarise."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.ml.inference.base import RunInference

from han_model.errors import Setting, UsageError
from han_model.prediction import Prediction, predictions
from han_model.text.columns import BATCH_CHARACTERS, checked_text, to_arrow, weight_of
from pipeline.formats.records import reject_wordless
from pipeline.planning.models import check_name, default_name
from pipeline.stages import rows
from pipeline.stages.batch import DocumentBatch
from pipeline.stages.handler import HanModelHandler, Model, Segmented


class ClassifyDocuments(beam.PTransform):
    """Label strings or (key, string) pairs, as `Prediction`s; or batches from `ReadDocuments`.

    With `text_field` it labels dicts or Beam rows, and gives them back with the label's fields,
    which begin with `name` if there is one. The other arguments are those of `HanModelHandler`.
    """

    def __init__(
        self,
        model: Model,
        device: str = "auto",
        *,
        text_field: str | None = None,
        name: str = "",
        **options: Any,
    ) -> None:
        if name:
            check_name(name)
        self.handler = HanModelHandler(model, device, **options)
        self._work = Work(self.handler, text_field, name)
        super().__init__()

    def default_label(self) -> str:
        """Beam refuses two steps of one name."""
        parts = self._work.name or self.handler.model.hash, self._work.text_field
        return f"ClassifyDocuments({', '.join(filter(None, parts))})"

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        work = self._work
        batching = self.handler.batch_elements_kwargs() | {"element_size_fn": work.weigh}
        hint = work.output_type(documents.element_type)
        return (
            documents
            | beam.BatchElements(**batching)
            | "Segment" >> beam.Map(work.segment)
            | RunInference(self.handler.with_no_batching()).with_output_types(Segmented)
            | "Summarise" >> beam.FlatMap(work.summarise).with_output_types(hint)
        )


@dataclasses.dataclass(frozen=True)
class Work:
    """The steps on either side of the network."""

    handler: HanModelHandler
    text_field: str | None = None
    name: str = ""

    def output_type(self, given: Any) -> Any:
        """It saves pickling, and gives rows a schema. The steps look at the elements themselves."""
        if self.text_field is None:
            return {DocumentBatch: DocumentBatch, str: Prediction}.get(given, Any)
        if not (fields := rows.fields_of(given)):
            return Any
        rows.text_of(fields, self.text_field)
        # The launcher may have no GPU.
        model = HanModelHandler(self.handler.model, "cpu").load_model()
        added = model.predict_table([], **vars(self.handler.options)).schema
        return rows.row_type(fields, added, self._name_for(fields))

    def weigh(self, element: Any) -> int:
        """A batch from the reader is full already, so it goes on alone."""
        is_batch = isinstance(element, DocumentBatch)
        return BATCH_CHARACTERS if is_batch else weight_of(self._text(element))

    def segment(self, elements: list[Any]) -> Segmented:
        segment, batch = self.handler.load_model().segment, elements[0]
        if not isinstance(batch, DocumentBatch):
            return Segmented(elements, segment(to_arrow(list(map(self._text, elements)))))
        segments = segment(batch.records.documents["text"])
        wordless = np.diff(segments.batch.document_offsets) == 0
        if not batch.results and wordless.any():  # after the first model, the rows are settled
            batch = dataclasses.replace(batch, records=reject_wordless(batch.records, wordless))
            segments = segments.without_wordless()
        return Segmented(batch, segments)

    def summarise(self, work: Segmented) -> Iterator[Any]:
        assert work.inference
        model, options, documents = self.handler.load_model(), self.handler.options, work.documents
        results = model.summarise(work.segments, work.inference, options)
        work.release()
        if isinstance(documents, DocumentBatch):
            name = self._name_for(["model", "unknown_share"] if "" in documents.results else [])
            if name in documents.results or (documents.results and documents.summary != options):
                raise UsageError(
                    "models that share a folder need the same options, and each its own ",
                    Setting("name"),
                )
            yield dataclasses.replace(
                documents,
                results=documents.results | {name: model.signed(results)},
                hashes=documents.hashes | {name: self.handler.model.hash},
                paths=documents.paths | {name: model.path},
                summary=options,
            )
        elif self.text_field is not None:
            yield from rows.labelled(documents, model.signed(results), self._name_for)
        else:
            found = predictions(list(map(self._text, documents)), results)
            for element, prediction in zip(documents, found, strict=True):
                yield (element[0], prediction) if isinstance(element, tuple) else prediction

    def _name_for(self, fields: Any) -> str:
        """Rows that an unnamed model has labelled keep its fields, so this one takes a name."""
        is_labelled = "model" in fields and "unknown_share" in fields
        return self.name or (self._default_name if is_labelled else "")

    @functools.cached_property
    def _default_name(self) -> str:
        return default_name(self.handler.model.path)

    def _text(self, element: Any) -> str | None:
        if self.text_field is not None:
            return checked_text(rows.text_of(rows.as_dict(element), self.text_field))
        if isinstance(element, dict | beam.Row):
            raise TypeError("these elements are rows: say which field to label with text_field")
        return checked_text(element[1] if isinstance(element, tuple) else element)
