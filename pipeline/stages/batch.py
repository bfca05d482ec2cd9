"""The element that moves between the stages."""

import pickle
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import pyarrow as pa

from pipeline.formats import ReadOptions, Records
from pipeline.planning.ledger import Labelling
from pipeline.planning.units import Unit


@dataclass(frozen=True)
class DocumentBatch:
    """About a megabyte of one unit's records. A unit's batches travel together, in order."""

    unit: Unit  # on the last batch, its entries say what became of each file
    index: int
    last: bool
    records: Records
    options: ReadOptions
    results: pa.RecordBatch | None = None  # from `model` to `unknown_share`, once classified
    labelling: Labelling = field(default_factory=dict)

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
