"""Whether the top sentences decide the label, whether people mark them, and what they cost."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from benchmarks.harness import Row, hardware, read_rows, repeated, scratch, table, write_rows
from han_model import Classifier
from han_model.evaluation.faithfulness import RANKINGS, measure_faithfulness, rank_sentences, sample
from pipeline import label_corpus

_JOB_DOCUMENTS = 15_000


def _holding_a_rationale(model: Classifier, rows: list[Row]) -> dict[str, float]:
    held: dict[str, list[bool]] = {name: [] for name in RANKINGS}
    for one in rank_sentences(model, [row["text"] for row in rows]):
        marked = rows[one.number]["rationales"]
        for name, spans in one.spans.items():
            held[name] += [any(a < end and start < b for a, b in marked) for start, end in spans]
    return {name: float(np.mean(found)) for name, found in held.items()}


def _microseconds(repeats: int, **work: Callable[[], object]) -> dict[str, float]:
    """Each one's least CPU time. They take turns, so that a busy spell hits them all."""
    least = dict.fromkeys(work, np.inf)
    for _ in range(repeats):
        for name, call in work.items():
            start = time.process_time()
            call()
            least[name] = min(least[name], 1e6 * (time.process_time() - start))
    return least


def _cost(model: Classifier, name: str, rows: list[Row], folder: Path) -> None:
    many = write_rows(folder / "many.jsonl", repeated(rows, _JOB_DOCUMENTS))
    few = write_rows(folder / "few.jsonl", rows[:1])

    def job(corpus: Path, attention: str) -> Callable[[], object]:
        options = {"overwrite": True, "workers": 1, "device": "cpu", "attention": attention}
        return lambda: label_corpus(corpus, name, folder / "out", **options)

    jobs = _microseconds(
        4, start=job(few, "none"), bare=job(many, "none"), whole=job(many, "summary")
    )
    whole, bare = ((jobs[name] - jobs["start"]) / _JOB_DOCUMENTS for name in ("whole", "bare"))

    # A job encodes each sentence in isolation even without summaries, but only they need it.
    texts = [row["text"] for row in rows[:750]]
    sentences = len(model.segment(pa.array(texts)).batch.sentence_offsets) - 1
    network, level = model.network, model.network.sentences
    with torch.inference_mode():
        inputs = level.project(torch.rand(sentences, level.input.in_features) - 0.5)
        isolated = _microseconds(20, it=lambda: network.encode_in_isolation(inputs))["it"]
    isolated /= len(texts)
    singly = _microseconds(5, it=lambda: [model.predict([text])[0].label for text in texts[:200]])

    row = table(f"CPU time on {hardware()}", "µs a review")
    row("the job", f"{whole:.1f}")
    row("choosing, quoting and writing summaries", f"{whole - bare:.1f}")
    row("encoding each sentence in isolation", f"{isolated:.1f}")
    row("summaries' share of the job", f"{(whole - bare + isolated) / whole:.1%}")
    row("`predict` of one review", f"{singly['it'] / 200:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reviews", help="JSON Lines with a text field")
    parser.add_argument("rationales", help="JSON Lines with text and character spans, `rationales`")
    parser.add_argument("--model", default="sentiment")
    parser.add_argument("--sample", type=int, default=6000)
    call = parser.parse_args()
    torch.set_num_threads(1)
    model, rows = Classifier.load(call.model, "cpu"), read_rows(call.reviews)

    found = measure_faithfulness(model, sample((row["text"] for row in rows), call.sample))
    held = _holding_a_rationale(model, read_rows(call.rationales))
    flips = {one["ranking"]: one["labels_flipped"] for one in found["rankings"]}
    flipped = f"labels flipped, of {found['documents']:,}"
    row = table("ranking", flipped, "as a share of leave_one_out", "hold a rationale")
    for name, share in flips.items():
        row(name, f"{share:.1%}", f"{share / flips['leave_one_out']:.0%}", f"{held[name]:.1%}")
    with scratch() as folder:
        _cost(model, call.model, rows, folder)


if __name__ == "__main__":
    main()
