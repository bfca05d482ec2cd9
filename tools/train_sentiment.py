"""Train the shipped `sentiment` model: python tools/train_sentiment.py IMDB_FOLDER MODEL_FOLDER

The folder has train.jsonl.gz, unsup.jsonl.gz and test.jsonl.gz, each with a `text` field, and
`label` in the first. The test file is read only to leave its texts out of the other two.

Two networks learn the training labels, and their average gives soft targets to the unlabelled
reviews. The shipped network learns from both kinds.
"""

import json
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import softmax

from han_model import Classifier
from han_model.checkpoint import Checkpoint
from han_model.runtime.threads import usable_cores, use_one_core
from han_model.training.recipe import Recipe
from han_model.training.trainer import train
from pipeline.cli.examples import LabelledFiles
from pipeline.formats import ReadOptions
from pipeline.planning.listing import list_inputs

TEACHERS = [Recipe(hidden=32, max_words=50_000, max_rounds=28, seed=seed) for seed in (1, 2)]
# 32 units fill whole vectors on every processor, and so many words keep the folder under 15 MB.
STUDENT = Recipe(hidden=32, max_words=36_500, max_rounds=20)
# The student sees reviews with parts missing, which makes it less sure than its labels.
_SHARPENING = 1.6
_BATCH = 1000

Example = tuple[str, str | None]


def read(folder: Path) -> tuple[list[Example], list[str]]:
    """The labelled and the unlabelled reviews, without any that are also in the test file."""

    def texts(name: str) -> list[str]:
        batches = list_inputs(folder / name, ReadOptions()).read(ReadOptions())
        return [text for batch in batches for text in batch.documents["text"].to_pylist()]

    test = set(texts("test.jsonl.gz"))
    labelled = [
        example
        for some, labels in LabelledFiles(folder / "train.jsonl.gz", ReadOptions(), "label")()
        for example in zip(some.to_pylist(), labels, strict=True)
        if example[0] not in test
    ]
    return labelled, [text for text in texts("unsup.jsonl.gz") if text not in test]


def fit(examples: list[Example], recipe: Recipe) -> Checkpoint:
    def batches() -> Iterator[tuple[pa.StringArray, list[str | None]]]:
        for start in range(0, len(examples), _BATCH):
            texts, labels = zip(*examples[start : start + _BATCH], strict=True)
            yield pa.array(texts), list(labels)

    def report(done: float, caption: str) -> None:
        if done == 1:
            print(f"seed {recipe.seed}: {caption}", flush=True)

    with use_one_core():  # the result then does not depend on the machine's cores
        return train(batches, recipe, "cpu", report=report)


def teacher_logits(folder: Path, recipe: Recipe) -> np.ndarray:
    """A teacher's logits for the unlabelled reviews."""
    labelled, unlabelled = read(folder)
    teacher = Classifier(fit([*labelled, *((text, None) for text in unlabelled)], recipe), "cpu")
    parts = (unlabelled[start : start + _BATCH] for start in range(0, len(unlabelled), _BATCH))
    return np.vstack(
        [teacher.infer(teacher.segment(pa.array(part)).batch).logits for part in parts]
    )


def distil(folder: Path, logits: list[np.ndarray]) -> Checkpoint:
    labelled, unlabelled = read(folder)
    shares = softmax(_SHARPENING * np.mean(logits, axis=0), axis=1).tolist()
    soft = (json.dumps({"neg": round(neg, 3), "pos": round(pos, 3)}) for neg, pos in shares)
    return fit([*labelled, *zip(unlabelled, soft, strict=True)], STUDENT)


if __name__ == "__main__":
    imdb, output = map(Path, sys.argv[1:])
    with ProcessPoolExecutor(min(usable_cores(), len(TEACHERS)), get_context("spawn")) as pool:
        logits = list(pool.map(teacher_logits, [imdb] * len(TEACHERS), TEACHERS))
    distil(imdb, logits).save(output)
