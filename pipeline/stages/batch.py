"""The element that moves between the stages."""

import pickle
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import pyarrow as pa

from han_model.summary.options import SummaryOptions
from pipeline.formats import ReadOptions, Records
from pipeline.planning.ledger import Labelling, labelling_of
from pipeline.planning.units import Unit


@dataclass(frozen=True)
class DocumentBatch:
    """About two megabytes of one unit's records. A unit's batches travel together, in order."""

    unit: Unit  # only on the last batch does it have its entries
    index: int
    last: bool
    records: Records
    options: ReadOptions
    changed: frozenset[str] = frozenset()  # on the last batch, the files that were not as listed
    # Once classified, by each model's name: its columns from `model` on, its hash and its path.
    results: dict[str, pa.RecordBatch] = field(default_factory=dict)
    hashes: dict[str, str] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    summary: SummaryOptions = field(default_factory=SummaryOptions)

    @property
    def labelling(self) -> Labelling:
        return labelling_of(self.hashes, self.options, self.summary, limit=self.unit.limit)

    @property
    def nbytes(self) -> int:
        return int(self.records.documents.nbytes)


class BatchCoder(beam.coders.Coder):
    """Beam samples the size of elements, which by default it learns by pickling them."""

    def encode(self, value: object) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> object:
        return pickle.loads(encoded)

    def estimate_size(self, value: Any) -> int:
        return int(value.nbytes)


beam.coders.registry.register_coder(DocumentBatch, BatchCoder)
