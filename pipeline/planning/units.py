"""Work units: shares of the input of about equal size, each of which makes one output file."""

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.formats.options import ReadOptions, in_passes, known_layout
from pipeline.planning.entries import from_table, pieces_of
from pipeline.planning.settings import Settings
from pipeline.planning.tables import from_stream, take, to_stream, with_column

# In bytes of text. The largest is some seconds of work, which is all that a kill can lose.
SMALLEST_UNIT, USUAL_UNIT, LARGEST_UNIT = 1 << 20, 32 << 20, 256 << 20
# Opening a file takes about as long as labelling this many bytes.
_LOCAL_FILE_COST, _REMOTE_FILE_COST = 1_000, 200_000
_GZIP_EXPANSION = 3
# Each stripe passes over the whole file. On one machine they share that work. On a cluster each
# does it, and beyond this many that is most of what they do.
_CLUSTER_STRIPES = 8
_ENDING = r"(?P<ending>(?:\.[^./]*){0,2})$"  # as in .jsonl.gz


@dataclass(frozen=True)
class Unit:
    key: str
    packed: bytes  # its entries, as Arrow's stream: there may be a quarter of a million
    run_work: float  # of all the run's units together, in stored bytes, or in a trial's records
    limit: int | None = None
    then: tuple["Unit", ...] = ()  # the later laps of its stripe, which the same pass reads

    @classmethod
    def of(cls, key: str, entries: pa.Table, run_work: float, limit: int | None = None) -> "Unit":
        return cls(key, to_stream(entries), run_work, limit)

    @property
    def entries(self) -> pa.Table:
        return from_stream(self.packed)


def plan_units(files: pa.Table, leftovers: pa.Table, settings: Settings) -> pa.Table:
    """An entry for each piece of the files, and for each leftover piece of a file split before.

    The rows of a `unit` are adjacent. The heaviest units come first, since the local runner deals
    them out in turn.
    """
    options, workers, run_id = settings.options, settings.workers, settings.run_id
    stripes = workers if settings.one_machine else min(workers, _CLUSTER_STRIPES)
    weights, most_parts, striped = _weigh(files, options, stripes)
    # Units of the usual size, but one for every worker of a small job, and four of a large one.
    share = weights.sum() / workers
    size = max(SMALLEST_UNIT, min(share, USUAL_UNIT), min(share / 4, LARGEST_UNIT))
    # A stripe is one worker's, however many units its laps make.
    sizes = np.where(striped, max(size, share / 4), size)
    parts = np.minimum(_round_up(weights / sizes, workers), most_parts).astype(np.int64)
    laps = np.where(striped, np.ceil(weights / parts / LARGEST_UNIT), 1).astype(np.int64)
    files = with_column(files, "laps", pa.array(laps))
    lap_bytes = np.ceil(weights / laps).astype(np.int64) * (laps > 1)
    files, parts = with_column(files, "lap_bytes", pa.array(lap_bytes)), parts * laps

    pieces = pa.concat_tables([_split(files, parts), leftovers])
    weights = np.append(weights.repeat(parts), _weigh(leftovers, options, stripes)[0])
    parts = pieces["parts"].to_numpy()
    units = _group(weights / parts, parts == 1, size, workers)

    weights *= pieces["laps"].to_numpy()
    rank = np.argsort(np.argsort(-np.bincount(units, weights / parts), kind="stable"))
    keys = pa.array([f"{run_id}-{number:05}" for number in range(len(rank))], pa.string())
    order = np.argsort(rank[units], kind="stable")
    return with_column(take(pieces, order), "unit", keys.take(rank[units][order]))


def text_bytes(files: pa.Table, options: ReadOptions) -> float:
    """About how much work these files are."""
    return float(_weigh(files, options, 1)[0].sum())


def units_of(plan: pa.Table) -> Iterator[Unit]:
    """Each is the work of one pass, so the later laps of a stripe come with its first."""
    run_bytes = max(np.sum(plan["size"].to_numpy() / plan["parts"].to_numpy()), 1)
    counts = pc.value_counts(plan["unit"]).field("counts").to_pylist()
    tables = map(plan.slice, itertools.accumulate(counts, initial=0), counts)
    for run in in_passes(tables, lambda table: next(pieces_of(table[:1]))):
        first, *later = (Unit.of(one["unit"][0].as_py(), one, run_bytes) for one in run)
        yield replace(first, then=tuple(later))


def _weigh(files: pa.Table, options: ReadOptions, stripes: int) -> tuple[np.ndarray, ...]:
    """Each file's work in bytes of text, the most workers for it, and whether it has stripes."""
    if not len(files):
        return np.empty(0), np.empty(0), np.empty(0, bool)
    limits = {"range": np.inf, "rows": np.inf, "stripe": stripes, "whole": 1}
    # Files that end alike are read alike, so only one of each kind becomes Python objects.
    endings = pc.extract_regex(files["source"], _ENDING).combine_chunks().field("ending")
    kinds = 2 * pc.dictionary_encode(endings).indices.to_numpy() + files["gzip_encoded"].to_numpy()
    _, firsts, kinds = np.unique(kinds, return_index=True, return_inverse=True)
    traits = np.empty((len(firsts), 4))
    for kind, file in enumerate(from_table(files.take(firsts))):
        how = known_layout(os.fsdecode(file.source), options)
        # A .gz is weighed as compressed already.
        if file.gzip_encoded and how.splitting != "stripe":
            how = how._replace(splitting="whole", expansion=how.expansion * _GZIP_EXPANSION)
        by = how.splitting
        traits[kind] = how.expansion, by != "rows", limits[by], by == "stripe"
    expansion, offset_in_bytes, most_parts, striped = traits[kinds].T
    left = files["size"].to_numpy() * expansion - files["offset"].to_numpy() * offset_in_bytes
    is_remote = pc.match_substring(files["source"], "://").to_numpy()
    opening = np.where(is_remote, _REMOTE_FILE_COST, _LOCAL_FILE_COST)
    return np.maximum(left, 0) + opening, most_parts, striped > 0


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
