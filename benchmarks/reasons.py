"""Whether the top sentences and words decide the label, whether people agree, and their cost."""

import argparse
import dataclasses
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from benchmarks.harness import (
    HAN,
    Row,
    command,
    hardware,
    read_rows,
    repeated,
    scratch,
    table,
    write_rows,
)
from han_model import Classifier
from han_model.evaluation.faithfulness import RANKINGS, measure_faithfulness, rank_sentences, sample
from han_model.summary.options import SummaryOptions
from han_model.text.columns import BATCH_CHARACTERS
from pipeline import label_corpus

_JOB_BYTES, _BATCH_BYTES = 60_000_000, BATCH_CHARACTERS  # of text
_CLASSES = 1000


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


def _flips(model: Classifier, rows: list[Row], size: int, rationales: str | None) -> None:
    found = measure_faithfulness(model, sample((row["text"] for row in rows), size))
    held = _holding_a_rationale(model, read_rows(rationales)) if rationales else {}
    for kind, part, marks in ("sentences", found, held), ("words", found["words"], {}):
        flips = {one["ranking"]: one["labels_flipped"] for one in part["rankings"]}
        if flips.get("leave_one_out"):
            flipped = f"labels flipped, of {part['documents']:,}"
            headings = f"{kind} ranked by", flipped, "as a share of leave_one_out"
            row = table(*headings, *["hold a rationale"] * bool(marks))
            for name, share in flips.items():
                cells = name, f"{share:.1%}", f"{share / flips['leave_one_out']:.0%}"
                row(*cells, *([f"{marks[name]:.1%}"] if marks else []))


def _cost(model: Classifier, name: str, rows: list[Row], folder: Path) -> None:
    length = np.mean([len(row["text"]) + 40 for row in rows])  # with the rest of its record
    documents = int(_JOB_BYTES / length)
    many = write_rows(folder / "many.jsonl", repeated(rows, documents))
    few = write_rows(folder / "few.jsonl", rows[:1])

    def job(corpus: Path, attention: str) -> Callable[[], object]:
        options = {"overwrite": True, "workers": 1, "device": "cpu", "attention": attention}
        return lambda: label_corpus(corpus, name, folder / "out", **options)

    jobs = _microseconds(
        4, start=job(few, "none"), bare=job(many, "none"), whole=job(many, "summary")
    )
    whole, bare = ((jobs[name] - jobs["start"]) / documents for name in ("whole", "bare"))

    texts = [row["text"] for row in repeated(rows, int(_BATCH_BYTES / length))]
    segments = model.segment(pa.array(texts))
    inference = model.infer(segments.batch)
    steps = _microseconds(
        20,
        infer=lambda: model.infer(segments.batch),
        infer_bare=lambda: model.infer(segments.batch, with_reasons=False),
        summarise=lambda: model.summarise(segments, inference, SummaryOptions()),
        summarise_bare=lambda: model.summarise(segments, inference, SummaryOptions("none")),
    )
    weighing, choosing = (
        (steps[name] - steps[f"{name}_bare"]) / len(texts) for name in ("infer", "summarise")
    )
    singly = _microseconds(5, it=lambda: [model.predict([text])[0].label for text in texts[:200]])

    row = table(f"CPU time on {hardware()}", "µs a document")
    row("the job", f"{whole:.1f}")
    row("the job without reasons", f"{bare:.1f}")
    row("reading sentences in isolation", f"{weighing:.1f}")
    row("choosing and quoting sentences and words", f"{choosing:.1f}")
    row("the rest, which is mostly writing them", f"{whole - bare - weighing - choosing:.1f}")
    row("reasons' share of the job", f"{1 - bare / whole:.1%}")
    row("`predict` of one document", f"{singly['it'] / 200:.0f}")


def _memory(model: Classifier, folder: Path) -> None:
    """The model with a head of many classes stands for one that was trained on them."""
    checkpoint, rng = model.checkpoint, np.random.default_rng(0)
    shape = dataclasses.replace(checkpoint.shape, classes=_CLASSES)
    sizes = {name: size for name, size in shape.weight_sizes().items() if name.startswith("head.")}
    head = {name: rng.standard_normal(size, np.float32) for name, size in sizes.items()}
    weights, labels = {**checkpoint.weights, **head}, [f"class {n}" for n in range(_CLASSES)]
    dataclasses.replace(checkpoint, shape=shape, weights=weights, labels=labels).save(
        folder / "wide"
    )
    checkpoint.save(folder / "plain")
    (folder / "tiny.csv").write_text("text\n" + "good film\n" * 5)
    (folder / "rows.csv").write_text("text\n" + "so so\n" * 600_000)
    write_rows(folder / "long.jsonl", [{"text": "No! Ok! Go! " * 750_000}])

    def peak(corpus: str, name: str) -> float:
        call = "--input", folder / corpus, "--model", folder / name, "--output", folder / "peak"
        return 1000 * command(1, *HAN, "label", *call, "--overwrite")[1]

    peak("tiny.csv", "wide")  # so that no figure includes compiling
    tiny, row = peak("tiny.csv", "plain"), table("input", "MB over a tiny job's peak")
    row(f"two-word rows, {_CLASSES:,} labels", f"{peak('rows.csv', 'wide') - tiny:.0f}")
    row("9 MB of one-word sentences", f"{peak('long.jsonl', 'plain') - tiny:.0f}")
    row(f"the same, {_CLASSES:,} labels", f"{peak('long.jsonl', 'wide') - tiny:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", help="JSON Lines with a text field")
    parser.add_argument(
        "rationales", nargs="?", help="JSON Lines with text and character spans, `rationales`"
    )
    parser.add_argument("--model", default="sentiment")
    parser.add_argument("--sample", type=int, default=6000)
    parser.add_argument("--only", choices=("flips", "cost", "memory"))
    call = parser.parse_args()
    torch.set_num_threads(1)
    model, rows = Classifier.load(call.model, "cpu"), read_rows(call.texts)
    with scratch() as folder:
        if call.only in (None, "flips"):
            _flips(model, rows, call.sample, call.rationales)
        if call.only in (None, "cost"):
            _cost(model, call.model, rows, folder)
        if call.only in (None, "memory"):
            _memory(model, folder)


if __name__ == "__main__":
    main()
