"""Drift on real nights: quiet on random ones, and loud on those that have changed."""

import argparse
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import Row, read_rows, scratch, table, write_rows
from han_model.checkpoint import load_checkpoint
from pipeline import label_corpus
from pipeline.monitoring.counts import MEANS, Tally
from pipeline.monitoring.drift import find_drift

_SIZES = (40, 100, 300, 1000, 8000)
_TRIALS = 1000


def _skewed(rng: random.Random, rows: list[Row], size: int) -> list[Row]:
    """The first row's label gains 15 points."""
    own = [row for row in rows if row["label"] == rows[0]["label"]]
    others = [row for row in rows if row["label"] != rows[0]["label"]]
    count = round(size * (len(own) / len(rows) + 0.15))
    return rng.sample(own, count) + rng.sample(others, size - count)


def _real_nights(reviews: list[Row], other: list[Row], model: str, folder: Path) -> None:
    rng = random.Random(0)

    def night(name: str, rows: list[Row], output: str) -> Row:
        record = label_corpus(write_rows(folder / f"{name}.jsonl", rows), model, folder / output)
        assert record
        return record["drift"]

    sizes = rng.sample(_SIZES * 4, 20)
    quiet = [night(str(n), rng.sample(reviews, size), "out") for n, size in enumerate(sizes)]
    row = table("night", "drift")
    alarms = sum(drift["found"] for drift in quiet)
    row(f"20 random nights of {min(sizes)} to {max(sizes):,} reviews", f"in {alarms}")
    changed = {
        "then 1,000 documents of the other corpus": rng.sample(other, 1000),
        "or 1,000 reviews with one true label up 15 points": _skewed(rng, reviews, 1000),
    }
    for name, rows in changed.items():
        shutil.copytree(folder / "out", folder / name)
        shifts = night(name, rows, name)["shifts"]
        row(name, "; ".join(shift["message"] for shift in shifts if shift["new"]) or "none")


def _rates(labelled: pa.Table, model: str) -> None:
    """How often drift is found after seven nights of the same size, redrawn from real output."""
    rng = np.random.default_rng(0)
    profile = load_checkpoint(model).training["validation"].get("profile")
    rows = labelled.combine_chunks().to_batches()[0]
    first = rows["label"].to_numpy(zero_copy_only=False) == rows["label"][0].as_py()

    def record(size: int, points: int, earlier: list[Row]) -> Row:
        count, tally = rng.binomial(size, first.mean() + points / 100), Tally()
        drawn = (
            rng.choice(first.nonzero()[0], count),
            rng.choice((~first).nonzero()[0], size - count),
        )
        tally.add_labels(rows.take(np.concatenate(drawn)))
        found = {"settings": {}, **tally.summary()}
        return {**found, "drift": find_drift(found, earlier, profile)}

    row = table("documents a night", "no change", "a label up 3 points", "up 15 points")
    for size in _SIZES:
        history = [record(size, 0, []) for _ in range(_TRIALS + 7)]
        rates = [
            np.mean(
                [record(size, points, history[n : n + 7])["drift"]["found"] for n in range(_TRIALS)]
            )
            for points in (0, 3, 15)
        ]
        row(f"{size:,}", *(f"{rate:.1%}" for rate in rates))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reviews", help="JSON Lines with text and label")
    parser.add_argument("other", help="JSON Lines with text of another kind")
    parser.add_argument("--model", default="sentiment")
    call = parser.parse_args()
    with scratch() as folder:
        _real_nights(read_rows(call.reviews), read_rows(call.other), call.model, folder)
        _rates(pq.read_table(folder / "out/labels", columns=["model", "label", *MEANS]), call.model)


if __name__ == "__main__":
    main()
