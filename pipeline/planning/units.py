"""Work units: shares of the input of about equal size, each of which makes one output file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.options import ReadOptions, known_layout
from pipeline.planning.tables import from_stream, take, to_stream, with_column
from pipeline.storage import is_local

# In bytes of text. The largest is some twenty seconds of work, which is all that a kill can lose.
SMALLEST_UNIT, USUAL_UNIT, LARGEST_UNIT = 1 << 20, 32 << 20, 256 << 20
# Opening a file takes about as long as labelling this many bytes.
_LOCAL_FILE_COST, _REMOTE_FILE_COST = 1_000, 200_000
_GZIP_EXPANSION = 3


@dataclass(frozen=True)
class Unit:
    key: str
    packed: bytes  # its entries, as Arrow's stream: there may be a quarter of a million
    run_work: float  # of all the run's units together, in stored bytes, or in a trial's records
    limit: int | None = None

    @classmethod
    def of(cls, key: str, entries: pa.Table, run_work: float, limit: int | None = None) -> "Unit":
        return cls(key, to_stream(entries), run_work, limit)

    @property
    def entries(self) -> pa.Table:
        return from_stream(self.packed)


def plan_units(
    files: pa.Table, leftovers: pa.Table, options: ReadOptions, workers: int, run_id: str
) -> pa.Table:
    """An entry for each piece of the files, and for each leftover piece of a file split before.

    The rows of a `unit` are adjacent. The heaviest units come first, since the local runner deals
    them out in turn.
    """
    weights, most_parts = _weigh(files, options, workers)
    # Units of the usual size, but one for every worker of a small job, and four of a large one.
    share = weights.sum() / workers
    size = max(SMALLEST_UNIT, min(share, USUAL_UNIT), min(share / 4, LARGEST_UNIT))
    parts = np.minimum(_round_up(weights / size, workers), most_parts).astype(np.int64)

    pieces = pa.concat_tables([_split(files, parts), leftovers])
    weights = np.append(weights.repeat(parts), _weigh(leftovers, options, workers)[0])
    parts = pieces["parts"].to_numpy()
    units = _group(weights / parts, parts == 1, size, workers)

    rank = np.argsort(np.argsort(-np.bincount(units, weights / parts), kind="stable"))
    keys = pa.array([f"{run_id}-{number:05}" for number in range(len(rank))], pa.string())
    order = np.argsort(rank[units], kind="stable")
    return with_column(take(pieces, order), "unit", keys.take(rank[units][order]))


def text_bytes(files: pa.Table, options: ReadOptions) -> float:
    """About how much work these files are."""
    return float(_weigh(files, options, 1)[0].sum())


def units_of(plan: pa.Table) -> Iterator[Unit]:
    start, run_bytes = 0, max(np.sum(plan["size"].to_numpy() / plan["parts"].to_numpy()), 1)
    for count in pc.value_counts(plan["unit"]).field("counts").to_pylist():
        yield Unit.of(plan["unit"][start].as_py(), plan.slice(start, count), run_bytes)
        start += count


def _weigh(files: pa.Table, options: ReadOptions, workers: int) -> tuple[np.ndarray, np.ndarray]:
    """Each file's work in bytes of text, and the most parts that it can usefully have."""
    # Every stripe scans the whole file, so there are no more of them than workers.
    limits = {"range": np.inf, "rows": np.inf, "stripe": workers, "whole": 1}
    weights, most_parts = np.empty(len(files)), np.empty(len(files))
    batches = files.select(["source", "size", "gzip_encoded", "offset"]).to_batches(10_000)
    rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
    for row, (name, size, gzip_encoded, offset) in enumerate(rows):
        how = known_layout(source := os.fsdecode(name), options)
        if gzip_encoded and how.splitting != "stripe":  # a .gz is weighed as compressed already
            how = how._replace(splitting="whole", expansion=how.expansion * _GZIP_EXPANSION)
        opening = _LOCAL_FILE_COST if is_local(source) else _REMOTE_FILE_COST
        left = size * how.expansion - (0 if how.splitting == "rows" else offset)
        weights[row], most_parts[row] = max(left, 0) + opening, limits[how.splitting]
    return weights, most_parts


def _split(files: pa.Table, parts: np.ndarray) -> pa.Table:
    file = np.arange(len(files)).repeat(parts)
    part = np.arange(len(file)) - (parts.cumsum() - parts)[file]
    pieces = with_column(take(files, file), "part", pa.array(part))
    return with_column(pieces, "parts", pa.array(parts[file]))


def _group(weights: np.ndarray, whole: np.ndarray, size: float, workers: int) -> np.ndarray:
    """Each piece's unit. Whole files share units with their neighbours; a part has its own."""
    small = weights[whole]
    shared = int(_round_up(small.sum() / size, workers))
    units = shared + np.cumsum(~whole) - 1
    middles = small.cumsum() - small / 2
    units[whole] = middles * shared / max(small.sum(), 1)
    return units


def _round_up(counts: np.ndarray, workers: int) -> np.ndarray:
    """To a multiple of the workers, so that they finish together. A small job stays small."""
    return np.where(counts > workers, np.ceil(counts / workers) * workers, np.ceil(counts))
