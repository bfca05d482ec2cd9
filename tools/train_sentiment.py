"""Train the shipped `sentiment` model.

    python tools/train_sentiment.py DATA_FOLDER MODEL_FOLDER [OTHER_TEACHER ...]

The data folder has imdb/{train,unsup,test}.jsonl.gz and emotion/train.jsonl.gz, each with a `text`
field, and `label` in the two training files. The test file is read only to leave its texts out.

A wide network learns the reviews' labels. With any other models that are named, it gives soft
targets to the unlabelled reviews, and a transformer gives them to short texts. The shipped network,
a narrow one, learns from all three.
"""

import json
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from gensim.models import KeyedVectors
from scipy.special import expit

from han_model import Classifier
from han_model.checkpoint import Checkpoint, load_checkpoint
from han_model.runtime.threads import use_one_core
from han_model.training.embeddings import DEVIATION
from han_model.training.recipe import Recipe
from han_model.training.teachers.transformer import Transformer
from han_model.training.trainer import train
from pipeline.formats import ReadOptions
from pipeline.planning.listing import list_inputs

TEACHER = Recipe(hidden=32, max_words=50_000, max_rounds=28, seed=1)
# With the same seed, it holds out the same reviews as its teacher, which has not seen them.
STUDENT = Recipe(hidden=16, max_words=50_000, max_rounds=16, embedding_rate=2e-4, seed=1)
TRANSFORMER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# The student sees reviews with parts missing, which makes it less sure than its labels.
_SHARPENING = 1.6
_SOFTENING = 2  # the transformer is sure of nearly everything
_EMOTION = 1.5  # the log-odds that a tweet's own label adds
_PHRASES, _WORDS, _TWEETS = 60_000, 20_000, 10_000
_BATCH = 1000

Example = tuple[str, str | None]


def read(file: Path, label: str | None = None) -> list[Example]:
    options = ReadOptions(keep=(label,) if label else ())
    examples: list[Example] = []
    for batch in list_inputs(file, options).read(options):
        texts = batch.documents["text"]
        labels = batch.kept[label] if label else pa.nulls(len(texts))
        examples += zip(texts.to_pylist(), labels.to_pylist(), strict=True)
    return examples


def reviews(folder: Path) -> list[Example]:
    """The labelled and the unlabelled ones, without any that are also in the test file."""
    test = {text for text, _ in read(folder / "imdb/test.jsonl.gz")}
    found = read(folder / "imdb/train.jsonl.gz", "label") + read(folder / "imdb/unsup.jsonl.gz")
    return [example for example in found if example[0] not in test]


def report(done: float, caption: str) -> None:
    if done == 1:
        print(caption, flush=True)


def fit(examples: list[Example], recipe: Recipe) -> Checkpoint:
    def batches() -> Iterator[tuple[pa.StringArray, list[str | None]]]:
        for start in range(0, len(examples), _BATCH):
            texts, labels = zip(*examples[start : start + _BATCH], strict=True)
            yield pa.array(texts), list(labels)

    with use_one_core():  # the result then does not depend on the machine's cores
        return train(batches, recipe, "cpu", report=report)


def soft(texts: list[str], log_odds: np.ndarray) -> list[Example]:
    shares = expit(log_odds).round(3).tolist()
    labels = (json.dumps({"neg": round(1 - pos, 3), "pos": pos}) for pos in shares)
    return list(zip(texts, labels, strict=True))


def taught_reviews(examples: list[Example], teachers: list[Checkpoint]) -> list[Example]:
    labelled = [example for example in examples if example[1]]
    unlabelled = [text for text, label in examples if not label]
    logits = [
        model.infer(model.segment(pa.array(unlabelled)).batch, with_reasons=False).logits
        for model in (Classifier(teacher, "cpu") for teacher in teachers)
    ]
    return labelled + soft(unlabelled, _SHARPENING * np.diff(np.mean(logits, axis=0))[:, 0])


def phrases(examples: list[Example]) -> list[str]:
    """Short sentences and clauses of the unlabelled reviews."""
    parts = {
        part.strip()
        for text, label in examples
        for part in re.split(r"(?<=[.!?,;]) |<br />", "" if label else text)
    }
    short = sorted(part for part in parts if 2 <= len(part.split()) <= 16)
    random.Random(0).shuffle(short)
    return short[:_PHRASES]


def taught_short_texts(folder: Path, examples: list[Example]) -> tuple[list[Example], dict]:
    """Phrases, tweets and common words with soft labels; and the log-odds of each word."""
    transformer = Transformer(TRANSFORMER, "cpu")

    def log_odds(texts: list[str]) -> np.ndarray:
        return np.diff(transformer.infer(texts, "short texts", report))[:, 0] / _SOFTENING

    tweets, emotions = map(
        list, zip(*read(folder / "emotion/train.jsonl.gz", "label"), strict=True)
    )
    glad, opinions = np.isin(emotions, ["joy", "optimism"]), log_odds(tweets)
    # Away from film reviews it leans to `neg`. This shift makes it as often wrong either way.
    shift = min(
        -opinions, key=lambda s: abs(np.mean(opinions[glad] < -s) - np.mean(opinions[~glad] > -s))
    )
    taught = soft(tweets, (opinions + shift) / 2 + np.where(glad, _EMOTION, -_EMOTION))
    # As many glad tweets as others, so that being a tweet says nothing.
    copies = np.rint(_TWEETS / 2 / np.where(glad, glad.sum(), (~glad).sum())).astype(int)
    taught = [one for one, count in zip(taught, copies, strict=True) for _ in range(count)]
    words, clauses = transformer.common_words(_WORDS), phrases(examples)
    of_words = log_odds(words)
    of_words -= of_words.mean()
    taught += soft(clauses, log_odds(clauses)) + soft(words, of_words / 2)
    return taught, dict(zip(words, of_words.tolist(), strict=True))


def distil(folder: Path, teacher: Checkpoint, others: list[Checkpoint]) -> Checkpoint:
    """The student starts from the teacher's word vectors, beside the transformer's opinions."""
    examples = reviews(folder)
    short, opinions = taught_short_texts(folder, examples)
    opinion = np.array([opinions.get(word, 0) for word in teacher.vocabulary])
    columns = np.outer(opinion / opinion.std() * DEVIATION, [1, -1] * 2)
    vectors = np.hstack([np.asarray(teacher.weights["embedding.weight"])[1:], columns])
    start = KeyedVectors(vectors.shape[1])
    start.add_vectors([word.replace(" ", "") for word in teacher.vocabulary], vectors)
    with tempfile.NamedTemporaryFile(prefix="teacher-", suffix=".bin") as file:
        start.save_word2vec_format(file.name, binary=True)
        recipe = replace(STUDENT, embeddings=file.name)
        return projected(fit(taught_reviews(examples, [teacher, *others]) + short, recipe))


def projected(model: Checkpoint) -> Checkpoint:
    """The same network at half the size: each word's vector becomes its terms for the gates."""
    weights = {name: np.asarray(array) for name, array in model.weights.items()}
    table = weights["embedding.weight"].astype(np.float32) @ weights["words.input.weight"].T
    weights["embedding.weight"] = table.astype(np.float16)
    weights["words.input.weight"] = np.eye(table.shape[1], dtype=np.float32)
    return replace(model, shape=replace(model.shape, embedding=table.shape[1]), weights=weights)


if __name__ == "__main__":
    data, output, *others = map(Path, sys.argv[1:])
    distil(data, fit(reviews(data), TEACHER), list(map(load_checkpoint, others))).save(output)
