"""Which input files a run's drift comes from."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.monitoring.counts import MEANS
from pipeline.report.row_groups import read, these_groups
from pipeline.report.survey import Survey

_NAMED = 3


class Origin(NamedTuple):
    source: str
    documents: int
    value: float | None  # of what has shifted, among its documents


def origins(survey: Survey, run_id: str, shift: Mapping[str, Any]) -> tuple[list[Origin], int]:
    """The files that add most to the shift, and how many files the run has rows from.

    A change in the mix of labels has no one measure, so there they are the largest.
    """
    columns, parts = {"source": "source", **survey.named("label", "labels", *MEANS)}, []
    groups = [group for group in survey.groups if group.run_id == run_id]
    for group, file in these_groups(survey.folder, groups):
        rows = read(file, group, columns)
        pulls = pa.table(
            {"source": rows["source"], "value": _measured(rows, shift), "rows": np.ones(len(rows))}
        )
        parts.append(_by_source(pulls))
    files = _by_source(pa.concat_tables(parts))
    sums, sizes = (files[name].to_numpy() for name in ("value", "rows"))
    is_mix = shift["measure"] == "label_mix"
    way = 1 if shift["value"] > shift["baseline"] else -1
    pull = sizes if is_mix else way * (sums - sizes * shift["baseline"])
    # Files that hardly add to it differ by chance.
    first, *others = (-pull).argsort(kind="stable")[:_NAMED]
    top = [first, *(n for n in others if pull[n] >= pull[first] / 4)]
    return [
        Origin(files["source"][n].as_py(), int(sizes[n]), None if is_mix else sums[n] / sizes[n])
        for n in top
    ], len(files)


def _measured(rows: pa.Table, shift: Mapping[str, Any]) -> np.ndarray:
    if shift["measure"] in MEANS:
        return rows[shift["measure"]].to_numpy().astype(float)
    label = pa.scalar(shift["label"], pa.string())
    if "labels" not in rows.schema.names or rows["labels"].null_count:
        return pc.equal(rows["label"], label).fill_null(False).to_numpy().astype(float)
    given = pc.equal(pc.list_flatten(rows["labels"]), label)
    owners = pc.list_parent_indices(rows["labels"]).filter(given).to_numpy()
    return np.bincount(owners, minlength=len(rows)).astype(float)


def _by_source(rows: pa.Table) -> pa.Table:
    sums = rows.group_by("source", use_threads=False).aggregate([("value", "sum"), ("rows", "sum")])
    return sums.rename_columns({"value_sum": "value", "rows_sum": "rows"})
