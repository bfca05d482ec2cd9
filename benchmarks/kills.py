"""Kill runs at random moments, rerun each, and compare the rows with an undisturbed run's.

A third are first nights. A third are second nights, with new, edited, grown, moved and vanished
files. In the rest, every row is being replaced under other settings.
"""

import argparse
import json
import logging
import multiprocessing
import random
import shutil
import time
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import read_rows, repeated, scratch, seconds, write_rows
from pipeline import label_corpus
from pipeline.formats import streams
from pipeline.planning import units


def _label(corpus: Path, output: Path, settings: dict[str, Any]) -> None:
    logging.disable(logging.WARNING)
    # Many units, and several laps, from a corpus that is quick to run.
    units.SMALLEST_UNIT = units.USUAL_UNIT = units.LARGEST_UNIT = 150_000
    streams.BLOCK_BYTES = 2**15
    label_corpus(corpus, "sentiment", output, device="cpu", workers=2, **settings)


def _contents(output: Path) -> list[pa.Table]:
    return [
        pq.read_table(output / "labels").sort_by("id"),
        pq.read_table(output / "rejects").sort_by(
            [("source", "ascending"), ("position", "ascending")]
        ),
    ]


def _kill_and_rerun(
    corpus: Path, start: Path, runs: int, rng: random.Random, **settings: Any
) -> Counter[str]:
    # Forked from a server that has done the imports, so that the kills land in the job itself.
    context, output = multiprocessing.get_context("forkserver"), start.with_name("out")
    context.set_forkserver_preload(
        ["__main__", "pipeline.job", "pipeline.graph", "pipeline.runners"]
    )

    def launch() -> multiprocessing.Process:
        shutil.rmtree(output, ignore_errors=True)
        shutil.copytree(start, output)
        owner = output / "_han" / "owner"
        before = owner.exists() and owner.read_text()
        process = context.Process(target=_label, args=(corpus, output, settings))
        process.start()
        while process.is_alive() and (owner.exists() and owner.read_text()) == before:
            time.sleep(0.001)
        return process

    duration = seconds(launch().join)
    expected, outcomes = _contents(output), Counter[str]()
    while outcomes["killed"] < runs:
        process = launch()
        if outcomes["killed"] % 3:
            time.sleep(rng.uniform(0, duration))
        else:  # the commit is so short that chance would seldom hit it
            while process.is_alive() and not any(output.glob("_han/journals/*")):
                pass
            time.sleep(rng.uniform(0, 0.005))
        process.kill()
        process.join()
        if process.exitcode == 0:
            continue
        outcomes["killed"] += 1
        if list(output.glob("labels/*")):
            ids = pq.read_table(output / "labels", columns=["id"])["id"]
            outcomes["showed a row twice"] += len(ids) != len(ids.unique())
        outcomes["were killed in their commit"] += any(output.glob("_han/journals/*"))
        _label(corpus, output, settings)
        outcomes["differed after the rerun"] += _contents(output) != expected
        rows = [json.loads(path.read_text())["rows"] for path in output.glob("runs/*")]
        balance = sum(one["added"] - one["removed"] for one in rows)
        outcomes["had records that did not add up"] += balance != len(expected[0])
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="JSON Lines with a text field")
    parser.add_argument("--runs", type=int, default=100)
    call = parser.parse_args()
    rng, documents = random.Random(0), repeated(read_rows(call.corpus), 10**6)
    with scratch() as folder:
        corpus, start = folder / "corpus", folder / "start"

        def write(name: str, count: int) -> None:
            write_rows(corpus / name, [*(next(documents) for _ in range(count)), {"text": ""}])

        corpus.mkdir()
        start.mkdir()
        for name, count in [
            ("a.jsonl", 800),
            ("b.jsonl.gz", 800),
            *((f"{n}.jsonl", 20) for n in range(20)),
        ]:
            write(name, count)
        outcomes = _kill_and_rerun(corpus, start, call.runs // 3, rng)

        _label(corpus, start, {})
        (corpus / "0.jsonl").unlink()
        for name, count in [("a.jsonl", 700), ("1.jsonl", 9), ("15.jsonl", 30), ("c.jsonl", 500)]:
            write(name, count)
        (corpus / "2.jsonl").rename(corpus / "moved.jsonl")
        grown = (corpus / "b.jsonl.gz").read_bytes()
        write("b.jsonl.gz", 300)
        (corpus / "b.jsonl.gz").write_bytes(grown + (corpus / "b.jsonl.gz").read_bytes())
        outcomes.update(_kill_and_rerun(corpus, start, call.runs // 3, rng))
        rest = call.runs - outcomes["killed"]
        outcomes.update(_kill_and_rerun(corpus, start, rest, rng, relabel="all", top_words=5))
    for outcome, count in outcomes.items():
        print(f"{outcome}: {count}")


if __name__ == "__main__":
    main()
