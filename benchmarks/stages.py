"""Each stage's time beside its floor: arithmetic at the core's peak, or bytes at its bandwidth."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import scratch, seconds, table
from han_model import Classifier
from han_model.summary.options import SummaryOptions
from pipeline.formats import ReadOptions
from pipeline.output.folder import Folder
from pipeline.output.writer import UnitWriter
from pipeline.planning.entries import with_defaults
from pipeline.planning.listing import list_inputs


def print_stages(corpus: Path, model: str) -> None:
    square, block = np.ones((2000, 2000), np.float32), np.ones(200_000_000, np.uint8)
    copy = block.copy()
    peak = len(square) ** 3 / seconds(lambda: square @ square, 3)
    bandwidth = len(block) / seconds(lambda: np.copyto(copy, block), 3)

    classifier, options = Classifier.load(model, "cpu"), SummaryOptions()
    files = list_inputs(corpus, ReadOptions())
    records = list(files.read(ReadOptions()))
    texts = [one.documents["text"] for one in records]
    segments = list(map(classifier.segment, texts))
    batches = [one.batch for one in segments]
    inferences = list(map(classifier.infer, batches))

    def summarise() -> list[pa.RecordBatch]:
        return [
            classifier.summarise(*pair, options) for pair in zip(segments, inferences, strict=True)
        ]

    results = list(map(classifier.signed, summarise()))

    def write() -> None:
        with scratch() as folder:
            writer = UnitWriter(Folder(str(folder)), "run-0")
            for one, result in zip(records, results, strict=True):
                writer.write(one, {"": result}, {"": classifier.path})
            writer.finish(with_defaults(files.files), (), {})

    documents, words = sum(map(len, texts)), sum(len(batch.ids) for batch in batches)
    sentences = sum(int(batch.document_offsets[-1]) for batch in batches)
    hidden, units = (shape := classifier.checkpoint.shape).hidden, shape.attention_units
    # A position takes 6 H^2 multiplications in the GRU and 2 H A in the attention, and a sentence's
    # input terms 12 H^2, all in 16 bits at twice the float rate. Reasons read three more positions.
    position = 6 * hidden**2 + 2 * hidden * units
    arithmetic = (position * (words + 4 * sentences) + 12 * hidden**2 * sentences) / 2 / peak
    text_bytes, result_bytes = (sum(one.nbytes for one in some) for some in (texts, results))
    stages = {
        "read": (lambda: all(files.read(ReadOptions())), corpus.stat().st_size / bandwidth),
        "segment": (
            lambda: all(map(classifier.segment, texts)),
            (text_bytes + 20 * words) / bandwidth,
        ),
        "network": (lambda: all(map(classifier.infer, batches)), arithmetic),
        "summarise": (summarise, (12 * words + result_bytes) / bandwidth),
        "write": (write, result_bytes / bandwidth),
    }
    row = table("stage", "µs a document", "floor")
    for name, (work, floor) in stages.items():
        row(name, *(f"{taken / documents * 1e6:.1f}" for taken in (seconds(work, 3), floor)))
    print(f"\nPeak: {peak / 1e9:.0f} G multiply-adds, {bandwidth / 1e9:.1f} GB copied a second")
