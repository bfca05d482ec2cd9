"""The exact figures: one pass over the narrow columns of every row."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.monitoring.counts import MEANS, frequencies, given_labels
from pipeline.output.folder import LABELS, REJECTS, RUNS, Folder
from pipeline.report.reading import Group, every_group, read, read_rows

CONFIDENCE_BINS = 20
LEAST_CONFIDENT = 100
_EXAMPLES = 3


class Place(NamedTuple):
    group: Group
    row: int


@dataclass
class Night:
    """The rows of one run that are still in the folder, or of all the runs."""

    run_id: str = ""
    rows: int = 0
    abstained: int = 0
    rejected: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    sums: Counter[str] = field(default_factory=Counter)
    shifts: list[dict[str, Any]] = field(default_factory=list)
    judged: bool = False
    problems: list[str] = field(default_factory=list)

    @property
    def started(self) -> datetime:
        return datetime.strptime(self.run_id.partition("-")[0], "%Y%m%dT%H%M%SZ")

    @property
    def news(self) -> list[dict[str, Any]]:
        return [shift for shift in self.shifts if shift["new"]]

    def share(self, label: str) -> float:
        return self.labels[label] / max(self.rows, 1)

    def mean(self, column: str) -> float:
        return self.sums[column] / max(self.rows, 1)


class Survey:
    def __init__(self, folder: Folder) -> None:
        self.total = Night()
        self.groups: list[Group] = []
        self.schema = pa.schema([])
        self.confidence = np.zeros(CONFIDENCE_BINS, np.int64)
        self.confidence_by_label: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self.least_confident: list[tuple[float, Place]] = []
        self.first_of_label: dict[str, Place] = {}
        self.reasons: Counter[str] = Counter()
        self.examples: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.latest: dict[str, Any] = {}  # the last run's record
        self._nights: dict[str, Night] = {}
        self._started: dict[str, str] = {}
        for group, file in every_group(folder, LABELS):
            self.schema = file.schema_arrow
            self._add(group, read(file, group, ["label", "labels", *MEANS]))
        self._read_rejects(folder)
        self._read_records(folder)

    @property
    def nights(self) -> list[Night]:
        """Oldest first. An id tells the second, and a record the order within it."""
        return sorted(
            self._nights.values(),
            key=lambda night: (night.started, self._started.get(night.run_id, "")),
        )

    def _night(self, run_id: str) -> Night:
        return self._nights.setdefault(run_id, Night(run_id))

    def _add(self, group: Group, rows: pa.Table) -> None:
        self.groups.append(group)
        labels = frequencies(given_labels(rows))
        sums = {name: pc.sum(rows[name]).as_py() for name in MEANS}
        for night in self._night(group.run_id), self.total:
            night.rows += len(rows)
            night.abstained += rows["label"].null_count
            night.labels.update(labels)
            night.sums.update(sums)
        for label in labels.keys() - self.first_of_label.keys():
            if (row := pc.index(rows["label"], label).as_py()) >= 0:
                self.first_of_label[label] = Place(group, row)

        sum_and_count = [("confidence", "sum"), ("confidence", "count")]
        by_label = rows.group_by("label", use_threads=False).aggregate(sum_and_count)
        for label, *totals in zip(*by_label.to_pydict().values(), strict=True):
            self.confidence_by_label[label] += totals

        confidence = rows["confidence"].to_numpy()
        bins = np.minimum((confidence * CONFIDENCE_BINS).astype(np.int64), CONFIDENCE_BINS - 1)
        self.confidence += np.bincount(bins, minlength=CONFIDENCE_BINS)
        lowest = confidence.argpartition(min(LEAST_CONFIDENT, len(rows) - 1))[:LEAST_CONFIDENT]
        offered = [(float(confidence[row]), Place(group, int(row))) for row in lowest]
        self.least_confident = heapq.nsmallest(LEAST_CONFIDENT, self.least_confident + offered)

    def _read_rejects(self, folder: Folder) -> None:
        for group, file in every_group(folder, REJECTS):
            reasons = read(file, group, ["reason"])["reason"]
            self._night(group.run_id).rejected += group.rows
            self.total.rejected += group.rows
            self.reasons.update(found := frequencies(reasons))
            wanted = [
                row
                for reason in found
                if (room := _EXAMPLES - len(self.examples[reason]))
                for row in pc.indices_nonzero(pc.equal(reasons, reason))[:room].to_pylist()
            ]
            for _, row in read_rows(file, group, file.schema_arrow.names, wanted) if wanted else ():
                self.examples[row["reason"]].append(row)

    def _read_records(self, folder: Folder) -> None:
        for run_id in folder.run_ids():
            try:
                record = folder.read_json(f"{RUNS}/{run_id}.json")
            except ValueError:
                self._night(run_id).problems = ["its record is damaged"]
                continue
            if record["counts"]["read"] or record["problems"]:
                night, drift = self._night(run_id), record["drift"]
                night.shifts, night.judged = drift["shifts"], drift["judged"]
                night.problems, self._started[run_id] = record["problems"], record["started"]
                self.latest = max(self.latest, record, key=lambda one: one.get("started", ""))
