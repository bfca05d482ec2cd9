"""A training step on one core: our fused network against the same one on packed nn.GRUs."""

import argparse

import numpy as np
import pyarrow as pa
import torch
from torch.nn import functional

from benchmarks.harness import hardware, on_cores, read_rows, seconds, table
from benchmarks.peers.stock import PackedHan
from han_model import Classifier
from han_model.checkpoint import Shape
from han_model.network import Han
from han_model.training.data.batches import BATCH_DOCUMENTS, TrainingBatch
from han_model.training.recipe import WIDTHS, Recipe
from han_model.training.state import TrainState

_STEPS = 20


def _measure(corpus: str) -> None:
    model, recipe = Classifier.load("sentiment", "cpu"), Recipe()
    texts = [row["text"] for row in read_rows(corpus)[: _STEPS * BATCH_DOCUMENTS]]
    whole = model.segment(pa.array(texts)).batch
    targets = np.eye(2, dtype=np.float32)[np.arange(BATCH_DOCUMENTS) % 2]
    batches = [
        TrainingBatch(whole.take(part), targets) for part in np.split(np.arange(len(texts)), _STEPS)
    ]

    words = model.checkpoint.shape.words
    ours = TrainState(
        Han(Shape(words, 2, recipe.embedding, WIDTHS[0]), recipe.dropout), recipe, False
    )
    packed = PackedHan(words, recipe.embedding, WIDTHS[0])
    embedding, *dense = packed.parameters()
    optimisers = torch.optim.SparseAdam([embedding]), torch.optim.AdamW(dense, fused=True)

    def packed_step(batch: TrainingBatch) -> None:
        ids, sentences, documents = map(torch.from_numpy, batch.inputs)
        logits = packed(ids, sentences.diff(), documents.diff())[0]
        functional.cross_entropy(logits, torch.from_numpy(batch.targets)).backward()
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()

    row = table("", f"ms a step of {BATCH_DOCUMENTS} documents")
    for name, step in (("fused", ours.step), ("packed `nn.GRU`, sorted", packed_step)):
        row(name, f"{seconds(lambda step=step: list(map(step, batches)), 2) / _STEPS * 1e3:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="JSON Lines with a text field")
    print(f"One core of {hardware()}")
    on_cores(1, _measure, parser.parse_args().corpus)
