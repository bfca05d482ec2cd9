"""What a unit, or a whole run, read and wrote."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from han_model.evaluation.moments import describe, moments

NAMES_LISTED = 100
MEANS = ("confidence", "unknown_share")  # the columns whose mean and deviation are kept


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    damaged: dict[str, str] = field(default_factory=dict)  # the first few, by name
    models: set[str] = field(default_factory=set)
    moments: np.ndarray = field(default_factory=lambda: np.zeros((len(MEANS), 3)))

    def add(self, labelled: pa.RecordBatch, rejects: pa.RecordBatch, read: int) -> None:
        self.counts.update(
            read=read,
            labelled=len(labelled),
            rejected=len(rejects),
            abstained=labelled["label"].null_count,
        )
        self.reasons.update(frequencies(rejects["reason"]))
        self.labels.update(frequencies(given_labels(labelled)))
        self.moments += [moments(labelled[name].drop_null().to_numpy()) for name in MEANS]
        self.models.update(labelled["model"][:1].to_pylist())

    def summary(self) -> dict[str, Any]:
        labelled = max(self.counts["labelled"], 1)
        names = ("read", "labelled", "abstained", "rejected", "units")
        return {
            "counts": {name: self.counts[name] for name in names},
            "rejected_by_reason": dict(self.reasons.most_common()),
            "label_counts": dict(self.labels.most_common()),
            "label_shares": {name: n / labelled for name, n in self.labels.most_common()},
            **dict(zip(MEANS, map(describe, self.moments), strict=True)),
            "damaged_files": self.damaged,
        }


def add_up(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.counts.update(tally.counts)
        total.reasons.update(tally.reasons)
        total.labels.update(tally.labels)
        total.damaged = dict(sorted((total.damaged | tally.damaged).items())[:NAMES_LISTED])
        total.models |= tally.models
        total.moments += tally.moments
    return total


def given_labels(rows: pa.RecordBatch | pa.Table) -> pa.Array | pa.ChunkedArray:
    """Every label of every row."""
    if "labels" in rows.schema.names:
        return pc.list_flatten(rows["labels"])
    return rows["label"].drop_null()


def frequencies(values: pa.Array | pa.ChunkedArray) -> dict[str, int]:
    counted = pc.value_counts(values)
    return dict(zip(*(column.to_pylist() for column in counted.flatten()), strict=True))
