"""What a unit, a run or a whole folder read and wrote."""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from han_model.evaluation.moments import describe, moments
from pipeline.formats.values import printable

NAMES_LISTED = 100  # keeps a record small, however many files there are to name
MEANS = ("confidence", "unknown_share")  # the columns whose mean and deviation are kept


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)
    receipts: list[str] = field(default_factory=list)  # of the finished units, in the folder
    moments: np.ndarray = field(default_factory=lambda: np.zeros((len(MEANS), 3)))
    models: dict[str, "Tally"] = field(default_factory=dict)  # by name, from `add_results`
    paths: Counter[str] = field(default_factory=Counter)  # documents, by `Classifier.path`
    miscoded: Counter[str] = field(default_factory=Counter)  # records, by source
    damaged: dict[bytes, str] = field(default_factory=dict)  # a trial's files, which have no entry

    def add_results(self, results: Mapping[str, pa.RecordBatch], paths: Mapping[str, str]) -> None:
        """Each model's, for the same documents. One that any model left unlabelled abstained."""
        for name, own in results.items():
            (tally := self.models.setdefault(name, Tally())).add_labels(own)
            tally.paths[paths[name]] += len(own)
        unlabelled = functools.reduce(pc.or_, (one["label"].is_null() for one in results.values()))
        count = len(unlabelled)
        self.counts.update(read=count, labelled=count, abstained=unlabelled.true_count)

    def add_labels(self, rows: pa.RecordBatch | pa.Table) -> None:
        self.counts.update(read=len(rows), labelled=len(rows), abstained=rows["label"].null_count)
        given = rows["label"]
        if "labels" in rows.schema.names:  # it is null in the rows of a model that gives one
            self.labels.update(frequencies(pc.list_flatten(rows["labels"])))
            given = given.filter(pc.is_null(rows["labels"]))
        self.labels.update(frequencies(given))
        self.moments += [moments(rows[name].drop_null().to_numpy()) for name in MEANS]

    def add_rejects(self, reasons: pa.Array | pa.ChunkedArray) -> None:
        self.counts.update(read=len(reasons), rejected=len(reasons))
        self.reasons.update(frequencies(reasons))

    def share(self, label: str) -> float:
        return self.labels[label] / max(self.counts["labelled"], 1)

    def mean(self, column: str) -> float:
        return describe(self.moments[MEANS.index(column)])["mean"]

    def summary(self) -> dict[str, Any]:
        names = ("read", "labelled", "abstained", "rejected", "units")
        return {
            "counts": {name: self.counts[name] for name in names},
            "rejected_by_reason": dict(self.reasons.most_common()),
            **self._of_labels(),
        }

    def run_summary(self, models: Iterable[str]) -> dict[str, Any]:
        """An only model's figures are at the top of the record, and several's under `models`."""
        whole = {name: self.summary()[name] for name in ("counts", "rejected_by_reason")}
        whole["miscoded"] = {
            "records": self.miscoded.total(),
            "files": dict(self.miscoded.most_common(NAMES_LISTED)),
        }
        each = {}
        for name in models:
            own = self.models.get(name, Tally())
            counts = whole["counts"] | {"abstained": own.counts["abstained"]}
            each[name] = {"counts": counts, **own._of_labels(), **own._of_paths()}
        if list(each) == [""]:
            return whole | each[""]
        return whole | add_up(self.models.values())._of_paths() | {"models": each}

    def _of_labels(self) -> dict[str, Any]:
        return {
            "label_counts": dict(self.labels.most_common()),
            "label_shares": {label: self.share(label) for label, _ in self.labels.most_common()},
            **dict(zip(MEANS, map(describe, self.moments), strict=True)),
        }

    def _of_paths(self) -> dict[str, Any]:
        taken = dict(self.paths.most_common())
        return {"paths": taken, **({"device": "; ".join(taken)} if taken else {})}


def add_up(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        _add(total, tally)
    return total


def _add(total: Tally, tally: Tally) -> None:
    total.counts.update(tally.counts)
    total.reasons.update(tally.reasons)
    total.labels.update(tally.labels)
    total.paths.update(tally.paths)
    total.miscoded.update(tally.miscoded)
    total.damaged |= tally.damaged
    total.receipts += tally.receipts
    total.moments += tally.moments
    for name, own in tally.models.items():
        _add(total.models.setdefault(name, Tally()), own)


def first_few(about: Mapping[bytes, str]) -> dict[str, str]:
    """What a record says about some files."""
    return {
        printable(os.fsdecode(name)): printable(about[name])
        for name in sorted(about)[:NAMES_LISTED]
    }


def frequencies(values: pa.Array | pa.ChunkedArray) -> dict[str, int]:
    """Of the values that are not null."""
    counted = pc.value_counts(values.drop_null())
    return dict(zip(*(column.to_pylist() for column in counted.flatten()), strict=True))
