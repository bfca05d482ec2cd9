"""The exact figures: one pass over the narrow columns of every row."""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.monitoring.counts import MEANS, Tally, add_up, frequencies
from pipeline.output.folder import LABELS, REJECTS, Folder
from pipeline.output.schema import kept_fields
from pipeline.report.row_groups import Group, every_group, read, read_rows

CONFIDENCE_BINS = 20
LEAST_CONFIDENT = 100
_EXAMPLES = 3  # of each reason for a reject


class Place(NamedTuple):
    group: Group
    row: int


@dataclass
class RunSummary:
    """The rows of one run that are still in the folder, and what its record says."""

    run_id: str
    tally: Tally = field(default_factory=Tally)
    recorded_start: str = ""  # an id tells only the second
    shifts: list[dict[str, Any]] = field(default_factory=list)
    judged: bool = False
    problems: list[str] = field(default_factory=list)

    @property
    def started(self) -> datetime:
        return datetime.strptime(self.run_id.partition("-")[0], "%Y%m%dT%H%M%SZ")

    @property
    def news(self) -> list[dict[str, Any]]:
        return [shift for shift in self.shifts if shift["new"]]


class Survey:
    def __init__(self, folder: Folder) -> None:
        self.groups: list[Group] = []
        self.schema = pa.schema([])
        self.confidence = np.zeros(CONFIDENCE_BINS, np.int64)
        self.confidence_by_label: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self.least_confident: list[tuple[float, Place]] = []
        self.first_of_label: dict[str, Place] = {}
        self.examples: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.latest: dict[str, Any] = {}  # the last run's record
        self._runs: dict[str, RunSummary] = {}
        for group, file in every_group(folder, LABELS):
            self.schema = file.schema_arrow
            self._add(group, read(file, group, ["label", "labels", *MEANS]))
        self._read_rejects(folder)
        self._read_records(folder)
        self.runs = sorted(self._runs.values(), key=lambda run: (run.started, run.recorded_start))
        self.total = add_up(run.tally for run in self.runs)
        self.kept = kept_fields(self.schema)

    def _run(self, run_id: str) -> RunSummary:
        return self._runs.setdefault(run_id, RunSummary(run_id))

    def _add(self, group: Group, rows: pa.Table) -> None:
        self.groups.append(group)
        self._run(group.run_id).tally.add_labels(rows)
        for label in frequencies(rows["label"]).keys() - self.first_of_label.keys():
            self.first_of_label[label] = Place(group, pc.index(rows["label"], label).as_py())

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
            self._run(group.run_id).tally.add_rejects(reasons)
            wanted = [
                row
                for reason in frequencies(reasons)
                if (room := _EXAMPLES - len(self.examples[reason]))
                for row in pc.indices_nonzero(pc.equal(reasons, reason))[:room].to_pylist()
            ]
            for _, row in read_rows(file, group, file.schema_arrow.names, wanted) if wanted else ():
                self.examples[row["reason"]].append(row)

    def _read_records(self, folder: Folder) -> None:
        for run_id, record in folder.records().items():
            if record is None:
                self._run(run_id).problems = ["its record is damaged"]
            elif record["counts"]["read"] or record["problems"]:
                run, drift = self._run(run_id), record["drift"]
                run.shifts, run.judged = drift["shifts"], drift["judged"]
                run.problems, run.recorded_start = record["problems"], record["started"]
                self.latest = max(self.latest, record, key=lambda one: one.get("started", ""))
