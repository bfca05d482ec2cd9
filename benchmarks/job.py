"""The job around the network: several models, whole columns, small files, trials and workers."""

import argparse
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.harness import (
    HAN,
    command,
    hardware,
    on_cores,
    read_rows,
    repeated,
    scratch,
    seconds,
    table,
    write_rows,
)

_MORE_WORKERS = 4
_FILES_A_FOLDER = 1000


def _cpu_seconds(work: Callable[[], object]) -> float:
    return seconds(work, 3, time.process_time)


def _timings(folder: Path) -> dict[str, float]:
    """With start-up taken off each job."""
    from han_model import Classifier
    from pipeline import label_corpus

    def job(name: str, model: Any = "sentiment", **options: Any) -> float:
        def run(corpus: Path) -> None:
            with scratch() as output:
                label_corpus(corpus, model, output, device="cpu", **options)

        few = _cpu_seconds(lambda: run(folder / "few.jsonl"))
        return _cpu_seconds(lambda: run(folder / name)) - few

    logging.disable(logging.WARNING)
    texts = pa.array(row["text"] for row in read_rows(folder / "many.jsonl"))
    model = Classifier.load("sentiment", "cpu")
    return {
        "the job": job("many.jsonl"),
        "two models in one job": job("many.jsonl", {"a": "sentiment", "b": "sentiment"}),
        "keeping every field": job("many.jsonl", keep_all=True),
        "a file a document": job("files"),
        "`predict_table`": _cpu_seconds(lambda: model.predict_table(texts)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="JSON Lines with a text field")
    parser.add_argument("--documents", type=int, default=50_000)
    call = parser.parse_args()
    rows = read_rows(call.corpus)
    print(f"One core of {hardware()}")
    with scratch() as folder:
        write_rows(folder / "few.jsonl", repeated(rows, 5))
        write_rows(folder / "many.jsonl", repeated(rows, call.documents))
        for number, one in enumerate(repeated(rows, call.documents)):
            path = folder / f"files/{number // _FILES_A_FOLDER}/{number}.txt"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(one["text"], "utf-8")
        row, timings = table("", "CPU µs a document", "of the job"), on_cores(1, _timings, folder)
        for name, taken in timings.items():
            row(name, f"{taken / call.documents * 1e6:.1f}", f"{taken / timings['the job']:.2f}")

        large = write_rows(folder / "large.jsonl", repeated(rows, 4 * call.documents))

        def label(*flags: object) -> tuple[float, float]:
            with scratch() as output:
                usual = "--input", large, "--model", "sentiment", "--output", output
                return command(2, *HAN, "label", *usual, *flags)

        one, more = (label("--workers", count)[1] for count in (1, 1 + _MORE_WORKERS))
        print(f"\nEach further worker adds {(more - one) / _MORE_WORKERS * 1000:.0f} MB")
        print(f"A trial of 1,000 records takes {label('--limit', 1000)[0]:.1f} s in all")


if __name__ == "__main__":
    main()
