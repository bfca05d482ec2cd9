"""Check the GPU path, then time it against cuDNN, the card's memory and the machine's CPUs."""

import argparse
import copy
import dataclasses
import logging
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from benchmarks import harness
from benchmarks.harness import Row
from han_model import Classifier, UsageError
from han_model.checkpoint import Shape
from han_model.evaluation.targets import make_targets
from han_model.network import Han, Level
from han_model.runtime.threads import usable_cores
from han_model.summary.labels import probabilities
from han_model.text.batch import Batch
from han_model.text.columns import to_arrow
from han_model.training.data.batches import BATCH_DOCUMENTS, TrainingBatch
from han_model.training.recipe import Recipe
from han_model.training.state import TrainState
from tests.model.oracle import recurrent_layer
from tests.support import EXAMPLES

LARGEST_ERROR, LEAST_AGREEMENT = 5e-3, 0.999
# cuDNN keeps its states in half precision, so it is held to less.
_RIVAL_ERROR = 5e-2
# In documents. The first is about what one of the pipeline's threads sends.
_BATCH_SIZES = (512, 4096, 16_384)
_EXAMPLES_A_DOCUMENT = 6  # about as long as an IMDB review
_COPIES_A_CORE, _MOST_COPIES = 2, 64


class Packing(NamedTuple):
    """Sequences sorted by length and laid out step by step, as cuDNN takes them."""

    positions: Tensor
    sequence: Tensor
    running: Tensor  # on the host: how many sequences each step has
    sequences: int


def pack(offsets: np.ndarray, device: str) -> Packing:
    lengths = np.diff(offsets)
    sequence = np.repeat(np.arange(len(lengths)), lengths)
    step = np.arange(len(sequence)) - offsets[sequence]
    order = np.lexsort((-lengths[sequence], step))
    positions, owners = (torch.from_numpy(array).to(device) for array in (order, sequence[order]))
    return Packing(positions, owners, torch.from_numpy(np.bincount(step)), len(lengths))


class CudnnHan:
    """The same weights on `nn.GRU`, in half precision, packed before the clock starts."""

    @torch.no_grad()
    def __init__(self, network: Han, device: str) -> None:
        self._device, kind = device, torch.half if device == "cuda" else torch.float
        self._network = copy.deepcopy(network).to(device, kind)
        self._word_layer, self._sentence_layer = (
            recurrent_layer(level).to(device, kind).eval()
            for level in (network.words, network.sentences)
        )

    def prepare(self, batch: Batch) -> Callable[[], Tensor]:
        network = self._network
        words, sentences = (pack(offsets, self._device) for offsets in batch[1:])
        ids = torch.from_numpy(batch.ids)[words.positions.cpu()]

        def logits() -> Tensor:
            vectors = network.embedding(ids.to(self._device))
            vectors = self._level(self._word_layer, network.words, vectors, words)
            vectors = vectors[sentences.positions]
            vectors = self._level(self._sentence_layer, network.sentences, vectors, sentences)
            return network.head(vectors)

        return logits

    @staticmethod
    def _level(layer: torch.nn.GRU, level: Level, inputs: Tensor, packing: Packing) -> Tensor:
        states = layer(PackedSequence(inputs, packing.running))[0].data
        u = torch.addmm(level.attention_bias, states, level.attention).tanh_()
        scores, sequence = (u @ level.context)[:, 0].float(), packing.sequence
        peaks = scores.new_full((packing.sequences,), -torch.inf)
        odds = (scores - peaks.scatter_reduce_(0, sequence, scores, "amax")[sequence]).exp_()
        shares = odds / torch.zeros_like(peaks).index_add_(0, sequence, odds)[sequence]
        pooled = scores.new_zeros(packing.sequences, states.shape[1])
        return pooled.index_add_(0, sequence, shares[:, None] * states).to(states.dtype)


def seconds_on(device: str, work: Callable[[], object], repeats: int) -> float:
    def finished() -> None:
        work()
        if device == "cuda":
            torch.cuda.synchronize()

    return harness.seconds(finished, repeats)


def groups(documents: Batch, size: int) -> list[np.ndarray]:
    return np.split(np.arange(documents.documents), range(size, documents.documents, size))


def cut(documents: Batch, size: int) -> list[Batch]:
    return [documents.take(some) for some in groups(documents, size)]


@torch.no_grad()
def check(model: Classifier, documents: Batch) -> bool:
    checkpoint, batches = model.checkpoint, cut(documents, 1024)
    exact = Han.from_checkpoint(checkpoint).to(model.device, torch.float64)
    rival = CudnnHan(Han.from_checkpoint(checkpoint), model.device)
    on_cpu = Classifier(checkpoint, "cpu")

    def scores(logits: Callable[[Batch], np.ndarray], temperature: float = 1) -> np.ndarray:
        joined = np.vstack([logits(batch) for batch in batches])
        return probabilities(joined / temperature, checkpoint.multi_label)

    temperature = checkpoint.calibration.temperature
    right = scores(lambda batch: exact(batch).logits.cpu().numpy(), temperature)
    theirs = scores(lambda batch: rival.prepare(batch)().float().cpu().numpy(), temperature)
    ours = scores(lambda batch: model.infer(batch).logits)
    agreement = np.mean(ours.argmax(1) == scores(lambda b: on_cpu.infer(b).logits).argmax(1))
    error, their_error = (np.abs(found - right).max() for found in (ours, theirs))

    row = harness.table("check", "found", "needed")
    row("largest error in a probability", f"{error:.1e}", f"{LARGEST_ERROR:.0e}")
    row("labels that agree with the CPU's", f"{agreement:.3%}", f"{LEAST_AGREEMENT:.1%}")
    row("largest error of the `nn.GRU` version", f"{their_error:.1e}", f"{_RIVAL_ERROR:.0e}")
    close = error <= LARGEST_ERROR and their_error <= _RIVAL_ERROR
    return bool(close and agreement >= LEAST_AGREEMENT)


@torch.no_grad()
def time_model(model: Classifier, documents: Batch) -> None:
    """From word ids on the host to logits on the card."""
    device, rival = model.device, CudnnHan(Han.from_checkpoint(model.checkpoint), model.device)

    def rates(batches: list[Batch]) -> list[float]:
        packed = [rival.prepare(batch) for batch in batches]
        works = (lambda: [*map(model.network, batches)], lambda: [run() for run in packed])
        return [documents.documents / seconds_on(device, work, 4) for work in works]

    row = harness.table("model alone, documents a second", "ours", "`nn.GRU`", "ratio")
    best = np.zeros(2)
    for size in sorted({min(size, documents.documents) for size in _BATCH_SIZES}):
        try:
            ours, theirs = rates(cut(documents, size))
        except torch.OutOfMemoryError:
            row(f"batches of {size:,}", "out of memory", "", "")
        else:
            row(f"batches of {size:,}", f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}")
            best = np.maximum(best, (ours, theirs))
    row("the best of each", f"{best[0]:,.0f}", f"{best[1]:,.0f}", f"{best[0] / best[1]:.1f}")

    source, target = torch.zeros(2, 2**28, dtype=torch.uint8, device=device)  # past any cache
    bandwidth = 2 * len(source) / seconds_on(device, lambda: target.copy_(source), 5)
    # A word's id and its attention are four bytes each, and its six gates' inputs two a unit.
    least_bytes = len(documents.ids) * (8 + 12 * model.checkpoint.shape.hidden)
    floor = documents.documents * bandwidth / least_bytes
    row(f"floor from bytes moved, at {bandwidth / 1e9:,.0f} GB/s", f"{floor:,.0f}", "", "")


def job_rate(few: Path, many: Path, documents: int, model: str, device: str) -> float:
    from pipeline import label_corpus

    def job(corpus: Path, output: Path) -> None:
        record = label_corpus(corpus, model, output, device=device)
        assert record and (corpus == few or record["counts"]["read"] == documents)

    logging.getLogger("apache_beam").setLevel(logging.ERROR)
    return documents / harness.job_seconds(job, few, many, repeats=2)


def time_jobs(rows: list[Row], model: str, device: str) -> None:
    """JSON Lines to Parquet with summaries, start-up taken off. More cores get more documents."""
    cores = usable_cores()
    counts = sorted({*(2**n for n in range(min(cores, 16).bit_length())), cores})
    row = harness.table("whole job", "cores", "documents", "documents a second")
    rates: list[float] = []
    with harness.scratch() as folder:
        few = harness.write_rows(folder / "few.jsonl", rows[:1])
        shard = harness.write_rows(folder / "shard.jsonl", rows)
        for on, count in [*(("cpu", count) for count in counts), (device, cores)]:
            many, copies = folder / f"corpus{len(rates)}", min(_COPIES_A_CORE * count, _MOST_COPIES)
            many.mkdir()
            for number in range(copies):
                os.link(shard, many / f"{number}.jsonl")
            documents = copies * len(rows)
            rates.append(harness.on_cores(count, job_rate, few, many, documents, model, on))
            row(on, count, f"{documents:,}", f"{rates[-1]:,.0f}")
    row(f"{device} over cpu", cores, "", f"{rates[-1] / rates[-2]:.2f} times")


def time_training(documents: Batch, labels: list[str | None], like: Shape, device: str) -> None:
    recipe, targets = Recipe(), make_targets(labels)
    shape = dataclasses.replace(like, classes=len(targets.classes))
    batches = [
        TrainingBatch(documents.take(some), targets[some])
        for some in groups(documents, BATCH_DOCUMENTS)
    ]
    row = harness.table(f"training epoch, hidden size {shape.hidden}", "seconds")

    def epoch(on: str) -> None:
        state = TrainState(Han(shape, recipe.dropout).to(on), recipe, targets.multi_label)
        state.step(batches[0])  # compiles the kernels
        taken = seconds_on(on, lambda: list(map(state.step, batches)), 1)
        row(f"{on}, {state.network.words.encoder().path}", f"{taken:.2f}")

    for on in dict.fromkeys([device, "cpu"]):
        epoch(on)


def joined_examples(count: int) -> list[Row]:
    examples, rng, rows = harness.read_rows(EXAMPLES), random.Random(0), []
    for first in rng.choices(examples, k=count):
        alike = [one["text"] for one in examples if one["label"] == first["label"]]
        rows.append({**first, "text": " ".join(rng.choices(alike, k=_EXAMPLES_A_DOCUMENT))})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", help="JSON Lines with text and label; default: joined examples")
    parser.add_argument("--model", default="sentiment", help="a GRU model with attention")
    parser.add_argument(
        "--documents", type=int, default=25_000, help="the input is cut or repeated"
    )
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), default="cuda", help="cpu: a rehearsal"
    )
    call = parser.parse_args()
    try:
        model = Classifier.load(call.model, call.device)
    except UsageError as error:
        parser.error(str(error))
    rows = harness.read_rows(call.input) if call.input else joined_examples(call.documents)
    random.Random(0).shuffle(rows)
    rows = list(harness.repeated(rows, call.documents))
    documents = model.segment(to_arrow([row["text"] for row in rows])).batch

    card = torch.cuda.get_device_name() if call.device == "cuda" else "A rehearsal with no GPU"
    print(f"{card}; {usable_cores()} cores of {harness.hardware()}; torch {torch.__version__}")
    print(f"{call.model}, hidden size {model.checkpoint.shape.hidden}: {model.path}")
    print(
        f"{len(rows):,} documents, {len(documents.ids):,} words: {call.input or 'joined examples'}"
    )
    if not check(model, documents) or "reference" in model.path:
        raise SystemExit("A check failed or the kernels are not in use, so nothing was timed.")
    time_model(model, documents)
    torch.cuda.empty_cache()  # the jobs run in processes of their own
    time_jobs(rows, call.model, call.device)
    labels: list[str | None] = [str(row["label"]) for row in rows]
    time_training(documents, labels, model.checkpoint.shape, call.device)


if __name__ == "__main__":
    main()
