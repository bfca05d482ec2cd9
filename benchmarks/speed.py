"""Our whole job beside its peers, each on one core, start-up taken off."""

import argparse
import functools
import logging
import random
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.harness import (
    Row,
    hardware,
    job_seconds,
    on_cores,
    read_rows,
    repeated,
    scratch,
    seconds,
    table,
    write_rows,
)

FEW = 5
_ONNX_SAMPLE, _DISTILBERT_SAMPLE = 4000, 40
# The rate, and the accuracy where the contestant has trained weights.
Result = tuple[float, float | None]


def _rate(job: Callable[[Path, Path], object], rows: list[Row], count: int, repeats: int) -> float:
    logging.disable(logging.WARNING)
    with scratch() as folder:
        few, many = (write_rows(folder / f"{n}.jsonl", repeated(rows, n)) for n in (FEW, count))
        return (count - FEW) / job_seconds(job, few, many, repeats)


def ours(rows: list[Row], call: argparse.Namespace) -> Result:
    from han_model import Classifier
    from pipeline import label_corpus

    def job(corpus: Path, output: Path) -> None:
        label_corpus(corpus, call.model, output, device="cpu")

    found = Classifier.load(call.model, "cpu").predict(row["text"] for row in rows)
    right = [one.label == str(row["label"]) for one, row in zip(found, rows, strict=True)]
    return _rate(job, rows, call.documents, 3), float(np.mean(right))


def stock(rows: list[Row], call: argparse.Namespace) -> Result:
    from benchmarks.peers.stock import label

    return _rate(label, rows, call.stock_documents or call.documents, 1), None


def _fasttext_model(rows: list[Row], call: argparse.Namespace) -> tuple[Any, float]:
    """The model and its accuracy."""
    from benchmarks.peers import fasttext_job

    examples = read_rows(call.train)
    model = fasttext_job.train_for_speed(random.Random(0).sample(examples, len(examples)))
    found = fasttext_job.predict(model, [row["text"] for row in rows])
    right = [str(row["label"]) in one for one, row in zip(found, rows, strict=True)]
    return model, float(np.mean(right))


def fasttext(rows: list[Row], call: argparse.Namespace) -> Result:
    from benchmarks.peers import fasttext_job

    model, accuracy = _fasttext_model(rows, call)
    with scratch() as folder:
        model.save_model(str(folder / "model.bin"))
        job = functools.partial(fasttext_job.label, folder / "model.bin")
        return _rate(job, rows, call.documents, 2), accuracy


def fasttext_loop(rows: list[Row], call: argparse.Namespace) -> Result:
    """fastText's own C++ loop, on text that is tokenised already, writing nothing."""
    from benchmarks.peers import fasttext_job

    model, accuracy = _fasttext_model(rows, call)
    lines = [fasttext_job.line(row["text"], [str(row["label"])]) for row in rows]
    with scratch() as folder:
        (file := folder / "test.txt").write_text("".join(islice(cycle(lines), call.documents)))
        return call.documents / seconds(lambda: model.test(str(file)), 3), accuracy


def onnx(rows: list[Row], call: argparse.Namespace) -> Result:
    from benchmarks.peers.onnx_han import OnnxHan
    from han_model import Classifier
    from han_model.network import Han

    classifier, sample = Classifier.load(call.model, "cpu"), rows[:_ONNX_SAMPLE]
    batch = classifier.segment(pa.array([row["text"] for row in sample])).batch
    peer = OnnxHan(Han.from_checkpoint(classifier.checkpoint))
    np.testing.assert_allclose(peer(batch), classifier.network(batch).logits, atol=0.02)
    return len(sample) / seconds(lambda: peer(batch), 2), None


def distilbert(rows: list[Row], call: argparse.Namespace) -> Result:
    import transformers

    transformers.logging.disable_progress_bar()
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    classify = transformers.pipeline("text-classification", name, truncation=True, device="cpu")
    texts = [row["text"] for row in rows[:_DISTILBERT_SAMPLE]]
    classify(texts[0])
    return len(texts) / seconds(lambda: classify(texts)), None


CONTESTANTS = {
    "ours": (ours, "han-pipeline, with reasons"),
    "loop": (fasttext_loop, "fastText's bare loop"),
    "fasttext": (fasttext, "datatrove + fastText"),
    "onnx": (onnx, "our network alone on ONNX Runtime"),
    "stock": (stock, "Beam, NLTK and `nn.GRU` as they come"),
    "distilbert": (distilbert, "DistilBERT alone"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="JSON Lines with text and label, to train fastText on")
    parser.add_argument("test", help="the same, to label; repeated up to --documents")
    parser.add_argument("--model", default="sentiment")
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--stock_documents", type=int, help="fewer, for the slow stock pipeline")
    parser.add_argument("--only", nargs="+", choices=CONTESTANTS, default=list(CONTESTANTS))
    call = parser.parse_args()
    rows = read_rows(call.test)
    random.Random(0).shuffle(rows)

    print(f"One core of {hardware()}, {call.documents:,} documents")
    row, first = table("", "documents a second", "times slower", "accuracy"), None
    for run, title in (CONTESTANTS[name] for name in call.only):
        rate, accuracy = on_cores(1, run, rows, call)
        first = first or rate
        row(
            title,
            f"{rate:,.{0 if rate > 99 else 1}f}",
            f"{first / rate:,.2f}",
            f"{accuracy:.2%}" if accuracy else "",
        )

    from benchmarks.stages import print_stages

    with scratch() as folder:
        on_cores(1, print_stages, write_rows(folder / "sample.jsonl", rows[:20_000]), call.model)


if __name__ == "__main__":
    main()
