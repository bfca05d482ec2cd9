"""Work units: shares of the input of about equal size, each of which makes one output file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats import Piece, ReadOptions, layout
from pipeline.planning.listing import FILES_SCHEMA
from pipeline.planning.tables import take
from pipeline.storage import is_local
from pipeline.storage.store import GZIP_ENCODED

# One row for each piece of a file. The rows of a unit are adjacent.
PLAN_SCHEMA = pa.schema(
    [*FILES_SCHEMA, ("part", pa.int32()), ("parts", pa.int32()), ("unit", pa.string())]
)
# In bytes of text. The largest is some twenty seconds of work, which is all that a kill can lose.
SMALLEST_UNIT, USUAL_UNIT, LARGEST_UNIT = 1 << 20, 32 << 20, 256 << 20
# Opening a file takes about as long as labelling this many bytes.
_LOCAL_FILE_COST, _REMOTE_FILE_COST = 1_000, 200_000
_GZIP_EXPANSION = 3


@dataclass(frozen=True)
class Unit:
    key: str
    pieces: list[Piece]
    versions: list[str]


def plan_units(
    files: pa.Table, leftovers: pa.Table, options: ReadOptions, workers: int, run_id: str
) -> pa.Table:
    """Units for the files, and one for each leftover piece of a file that was split before.

    The heaviest come first, since the local runner deals them out in turn.
    """
    weights, splittings = _weigh(files, options)
    share = weights.sum() / workers
    target = max(SMALLEST_UNIT, min(share, USUAL_UNIT), min(share / 4, LARGEST_UNIT))
    parts = np.ceil(weights / target).astype(np.int32)
    parts = np.select(
        [(splittings == "w") | (parts == 1), splittings == "s"],
        # Every stripe scans the whole file, so there are no more of them than workers.
        [1, np.minimum(parts, workers)],
        _round_up(parts, workers),
    )

    small = np.flatnonzero(parts == 1)
    total = weights[small].sum()
    groups = _round_up(np.ceil(total / target), workers)
    group = ((weights[small].cumsum() - weights[small] / 2) * groups / max(total, 1)).astype(int)

    large = np.flatnonzero(parts > 1)
    split = np.repeat(large, parts[large])
    part = np.concatenate([np.zeros(len(small), int), *map(np.arange, parts[large])])
    rows = np.concatenate([small, split])
    part = np.concatenate([part, leftovers["part"].to_numpy()])
    parts = np.concatenate([parts[rows], leftovers["parts"].to_numpy()])
    weights = np.concatenate([weights[rows], _weigh(leftovers, options)[0]])
    rows = np.concatenate([rows, len(files) + np.arange(len(leftovers))])

    unit = np.concatenate([group, int(groups) + np.arange(len(rows) - len(small))])
    unit_weights = np.bincount(unit, weights / parts)
    rank = np.argsort(np.argsort(-unit_weights, kind="stable"))[unit]
    order = np.argsort(rank, kind="stable")
    keys = pa.array([f"{run_id}-{n:05}" for n in range(len(unit_weights))], pa.string())
    pieces = take(pa.concat_tables([files, leftovers.select(files.column_names)]), rows[order])
    columns = [*pieces.columns, part[order], parts[order], keys.take(rank[order])]
    return pa.table(columns, PLAN_SCHEMA.names).cast(PLAN_SCHEMA)


def units_of(plan: pa.Table) -> Iterator[Unit]:
    counts = pc.value_counts(plan["unit"]).field("counts").to_pylist()
    start = 0
    for count in counts:
        rows = plan.slice(start, count).to_pydict()
        sources = map(os.fsdecode, rows["source"])
        pieces = list(map(Piece, sources, rows["size"], rows["part"], rows["parts"]))
        yield Unit(rows["unit"][0], pieces, rows["version"])
        start += count


def _weigh(files: pa.Table, options: ReadOptions) -> tuple[np.ndarray, np.ndarray]:
    """Each file's work in bytes of text, and the first letter of how it can be split."""
    weights, splittings = np.empty(len(files)), np.empty(len(files), "U1")
    sources = (name for batch in files.to_batches(10_000) for name in batch["source"].to_pylist())
    for row, (name, size) in enumerate(zip(sources, files["size"].to_numpy(), strict=True)):
        source = os.fsdecode(name)
        how = layout(source, options)
        assert how, "files of no known format are not listed"
        opening = _LOCAL_FILE_COST if is_local(source) else _REMOTE_FILE_COST
        weights[row], splittings[row] = size * how.expansion + opening, how.splitting
    encoded = np.asarray(pc.starts_with(files["version"], GZIP_ENCODED), bool)
    # A .gz is striped, and was weighed as compressed, whatever its header says.
    encoded &= splittings != "s"
    weights[encoded] *= _GZIP_EXPANSION
    splittings[encoded] = "w"
    return weights, splittings


def _round_up(counts: np.ndarray, workers: int) -> np.ndarray:
    """To a multiple of the workers, so that they finish together. A small job stays small."""
    return np.where(counts > workers, np.ceil(counts / workers) * workers, counts).astype(np.int32)
