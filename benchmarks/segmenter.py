"""The time from text to word ids, spans and keys, on one thread.

    python -m benchmarks.segmenter CORPUS.jsonl.gz...

Each corpus is read with its own commonest words, and with the spelling fall-back.
"""

import argparse
import time

import numpy as np
import pyarrow as pa

from benchmarks.harness import hardware, read_rows, table
from han_model.text.punkt import Punkt
from han_model.text.segmenter import Segmenter

DOCUMENTS, WORDS, REPEATS = 10_000, 30_000, 10
BATCH_BYTES = 2_000_000  # as in a job


def _own_segmenter(texts: pa.StringArray) -> Segmenter:
    segments = Segmenter(Punkt())(texts)
    _, firsts, uses = np.unique(segments.keys, return_index=True, return_counts=True)
    commonest = np.argsort(-uses, kind="stable")[: min(WORDS, (uses > 1).sum())]
    vocabulary = [segments.word(first) for first in firsts[commonest]]
    return Segmenter(Punkt.learn(texts[:500].to_pylist()), vocabulary, respelling=True)


def _cpu_seconds(segmenter: Segmenter, batch: pa.StringArray) -> float:
    start = time.thread_time()
    segmenter(batch)
    return time.thread_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+")
    corpora = parser.parse_args().corpora
    print(hardware())
    row = table("corpus", "bytes a document", "µs a document", "MB a second")
    for corpus in corpora:
        texts = pa.array([one["text"] for one in read_rows(corpus)[:DOCUMENTS]])
        segmenter, size = _own_segmenter(texts), texts.buffers()[2].size
        step = max(1, BATCH_BYTES * len(texts) // size)
        batches = [texts[first : first + step] for first in range(0, len(texts), step)]
        rounds = [[_cpu_seconds(segmenter, batch) for batch in batches] for _ in range(REPEATS)]
        taken = np.min(rounds, axis=0).sum()
        row(
            corpus, size // len(texts), f"{taken / len(texts) * 1e6:.2f}", round(size / taken / 1e6)
        )


if __name__ == "__main__":
    main()
