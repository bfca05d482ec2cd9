"""The exact figures of one model: one pass over the narrow columns of every row."""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.monitoring.counts import MEANS, Tally, add_up
from pipeline.output.files import opened
from pipeline.output.folder import LABELS, Folder, unit_file
from pipeline.output.record import by_model
from pipeline.output.schema import columns_of
from pipeline.report.row_groups import Group, every_group, read

CONFIDENCE_BINS = 20
LEAST_CONFIDENT, MOST_CONFIDENT = 100, 30
Records = Mapping[str, dict[str, Any] | None]  # by run, with None for a damaged one


class Place(NamedTuple):
    group: Group
    row: int


_Ranked = tuple[float, Place]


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
    def tag(self) -> str:
        """The rest of its id, which tells apart runs of one second."""
        return self.run_id.partition("-")[2]

    @property
    def news(self) -> list[dict[str, Any]]:
        return [shift for shift in self.shifts if shift["new"]]


def schema_of(folder: Folder) -> pa.Schema:
    """The files of `labels/` share one."""
    for unit in sorted(folder.units(LABELS), reverse=True):
        with opened(folder, unit_file(LABELS, unit)) as file:
            return file.schema_arrow
    return pa.schema([])


class Survey:
    """`model` is a name among the folder's, or "" for a run's only model."""

    def __init__(self, folder: Folder, records: Records, model: str = "") -> None:
        self.folder, self.model, self.schema = folder, model, schema_of(folder)
        models, self.kept = columns_of(self.schema)
        self.columns = models.get(model, {})
        self.groups: list[Group] = []  # those that this model labelled
        self.confidence = np.zeros(CONFIDENCE_BINS, np.int64)
        self.confidence_by_label: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
        self.least_confident: list[_Ranked] = []
        self.most_confident: list[_Ranked] = []
        self.surest_of_label: dict[str, _Ranked] = {}
        self.latest: dict[str, Any] = {}  # the last run's record
        self._runs: dict[str, RunSummary] = {}
        for group, file in every_group(folder, LABELS):
            rows = read(file, group, self.named("label", "labels", *MEANS))
            if rows.num_columns and not rows["confidence"].null_count:
                self._add(group, rows)
        self._add_records(records)
        self.runs = sorted(self._runs.values(), key=lambda run: (run.started, run.recorded_start))
        self.total = add_up(run.tally for run in self.runs)

    def named(self, *plain: str) -> dict[str, str]:
        """The folder's names for those of these columns that the model has."""
        return {name: self.columns[name] for name in plain if name in self.columns}

    def _run(self, run_id: str) -> RunSummary:
        return self._runs.setdefault(run_id, RunSummary(run_id))

    def _add(self, group: Group, rows: pa.Table) -> None:
        self.groups.append(group)
        self._run(group.run_id).tally.add_labels(rows)
        confidence = rows["confidence"].to_numpy()
        measures = [("confidence", measure) for measure in ("sum", "count", "max")]
        by_label = rows.group_by("label", use_threads=False).aggregate(measures)
        for label, *totals, highest in zip(*by_label.to_pydict().values(), strict=True):
            self.confidence_by_label[label] += totals
            if label is not None and highest > self.surest_of_label.get(label, [-1])[0]:
                tied = np.flatnonzero(confidence == highest)
                row = tied[pc.index(rows["label"].take(tied), label).as_py()]
                self.surest_of_label[label] = highest, Place(group, int(row))

        bins = np.minimum((confidence * CONFIDENCE_BINS).astype(np.int64), CONFIDENCE_BINS - 1)
        self.confidence += np.bincount(bins, minlength=CONFIDENCE_BINS)
        self.least_confident = _lowest(LEAST_CONFIDENT, self.least_confident, group, confidence)
        self.most_confident = _lowest(MOST_CONFIDENT, self.most_confident, group, -confidence)

    def _add_records(self, records: Records) -> None:
        for run_id, whole in records.items():
            if whole is None:
                self._run(run_id).problems = ["its record is damaged"]
            elif (record := by_model(whole).get(self.model)) and (
                record["counts"]["read"] or record["problems"]
            ):
                run, drift = self._run(run_id), record["drift"]
                run.shifts, run.judged = drift["shifts"], drift["judged"]
                run.problems, run.recorded_start = record["problems"], record["started"]
                self.latest = max(self.latest, record, key=lambda one: one.get("started", ""))


def _lowest(count: int, so_far: list[_Ranked], group: Group, ranks: np.ndarray) -> list[_Ranked]:
    rows = ranks.argpartition(min(count, len(ranks) - 1))[:count]
    offered = [(float(ranks[row]), Place(group, int(row))) for row in rows]
    return heapq.nsmallest(count, so_far + offered)
