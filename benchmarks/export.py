"""The time and the peak memory of `han export`, on a folder of many rows.

A corpus is labelled once, and its rows are repeated with ids of their own.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import command, hardware, scratch, table
from pipeline import label_corpus
from pipeline.output.export.workbook import MOST_ROWS

_FILE_ROWS, _GROUP_BYTES = 500_000, 16 << 20
EXPORTS = {
    "all.parquet": (),
    "all.jsonl.gz": (),
    "sure.jsonl.zst": ("--where", "confidence >= 0.9"),
    "all.csv.gz": (),
    "full.xlsx": ("--where", f"id::BIGINT < {MOST_ROWS}"),
    "review.xlsx": ("--least_confident", 200),
}


def enlarge(folder: Path, count: int) -> None:
    rows, rng = pq.read_table(folder), np.random.default_rng(0)
    group = max(1, _GROUP_BYTES * len(rows) // rows.nbytes)
    run = min(folder.glob("2*.parquet")).stem.rpartition("-")[0]
    for file in folder.glob("*.parquet"):
        file.unlink()
    for number, start in enumerate(range(0, count, _FILE_ROWS)):
        stop = min(start + _FILE_ROWS, count)
        path = folder / f"{run}-{number:05}.parquet"
        with pq.ParquetWriter(path, rows.schema, compression="zstd") as writer:
            for first in range(start, stop, group):
                ids = np.arange(first, min(first + group, stop))
                some = rows.take(rng.integers(len(rows), size=len(ids)))
                writer.write_table(some.set_column(0, "id", pa.array(ids).cast(pa.string())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--exports", nargs="+", choices=EXPORTS, default=list(EXPORTS))
    call = parser.parse_args()
    print(f"{hardware()}, one core, {call.rows:,} rows")
    row = table("file", "flags", "seconds", "peak GB", "MB written")
    with scratch() as folder:
        label_corpus(call.corpus, "sentiment", folder / "out", keep=("text",))
        enlarge(folder / "out/labels", call.rows)
        for name in call.exports:
            program = "-c", "from pipeline.cli import program; program()"
            flags = EXPORTS[name]
            taken, peak = command(
                1, *program, "export", folder / "out", "--to", folder / name, *flags
            )
            size = (folder / name).stat().st_size / 1e6
            row(name, " ".join(map(str, flags)), f"{taken:.0f}", f"{peak:.2f}", f"{size:,.0f}")
            (folder / name).unlink()


if __name__ == "__main__":
    main()
