"""What hashing costs a job, and what a later night costs beside the first."""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import hardware, read_rows, repeated, scratch, seconds, table, write_rows
from pipeline import label_corpus
from pipeline.formats import extents, parquet


def _hashing_share(corpus: Path) -> float:
    """The processor time inside the hash, and in Parquet's bytes for it, over the whole job's."""
    spent, saved = [], (extents.Trace.add, parquet.Table.content)

    def timed(function: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object) -> object:
            started = time.thread_time()
            result = function(*arguments)
            spent.append(time.thread_time() - started)
            return result

        return call

    extents.Trace.add, parquet.Table.content = map(timed, saved)
    with scratch() as output:
        started = time.process_time()
        label_corpus(corpus, "sentiment", output, device="cpu")
        whole = time.process_time() - started
    extents.Trace.add, parquet.Table.content = saved
    return sum(spent) / whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="JSON Lines with a text field")
    parser.add_argument("--bytes", type=int, default=10**9)
    call = parser.parse_args()
    rows = read_rows(call.corpus)
    count = call.bytes * len(rows) // sum(len(json.dumps(row)) for row in rows)
    print(f"{len(os.sched_getaffinity(0))} cores of {hardware()}")
    with scratch() as folder:

        def night(corpus: Path) -> float:
            output = folder / f"{corpus.name}.out"
            return seconds(lambda: label_corpus(corpus, "sentiment", output, device="cpu"))

        def append(path: Path, documents: int) -> None:
            more = write_rows(folder / f"more-{path.name}", repeated(rows, documents))
            with path.open("ab") as file:
                file.write(more.read_bytes())

        # Start-up is a night that adds one record to a small file, once the model has loaded.
        few = write_rows(folder / "few.jsonl", rows[:5])
        start_up = min(append(few, 1) or night(few) for _ in range(5))
        row = table(
            f"{count:,} documents, less {start_up:.2f} s of start-up", "seconds", "of the first"
        )
        for name in ("a.jsonl", "a.jsonl.gz"):
            corpus = write_rows(folder / name, repeated(rows, count))
            nights = {"first night": night(corpus) - start_up}
            append(corpus, count // 100)
            nights["1% appended"] = night(corpus) - start_up
            os.utime(corpus)
            nights["touched"] = night(corpus) - start_up
            for what, taken in nights.items():
                row(f"`{name}`, {what}", f"{taken:.2f}", f"{taken / nights['first night']:.1%}")

        row = table("input", "hashing's share of the job")
        sample = list(repeated(rows, 100_000))
        pq.write_table(pa.Table.from_pylist(sample), folder / "b.parquet")
        for corpus in (write_rows(folder / "b.jsonl", sample), folder / "b.parquet"):
            row(f"`{corpus.name}`", f"{_hashing_share(corpus):.2%}")


if __name__ == "__main__":
    main()
