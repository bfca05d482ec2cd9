"""Two models of IMDB reviews: a classifier's student, and a score from 1,500 ratings.

The folder has train.jsonl.gz, test.jsonl.gz and unsup.jsonl.gz, with `text`, `label` and `rating`.
"""

import argparse
import random
from pathlib import Path

import numpy as np

from benchmarks.few_labels import trained
from benchmarks.harness import Row, read_rows, table
from han_model.evaluation.metrics import evaluate_scores
from han_model.training.teachers.transformer import Transformer

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def sample(path: Path, count: int) -> list[Row]:
    rows = read_rows(path)
    random.Random(0).shuffle(rows)
    return rows[:count]


def student(folder: Path) -> None:
    test, every_test = sample(folder / "test.jsonl.gz", 2000), read_rows(folder / "test.jsonl.gz")
    taken = {row["text"] for row in every_test}
    corpus = [row for row in read_rows(folder / "unsup.jsonl.gz") if row["text"] not in taken]
    model = trained({"--unlabelled": corpus}, "--teacher", CLASSIFIER)
    texts, positive = [row["text"] for row in test], [row["label"] == "pos" for row in test]
    logits = Transformer(CLASSIFIER, "cpu").infer(texts, "reviews", lambda done, caption: None)
    ours = np.array([one.label == "POSITIVE" for one in model.predict(texts)])
    accuracies = (np.mean(found == positive) for found in (logits.argmax(1), ours))
    table("teacher", "student")(*(f"{100 * one:.2f}" for one in accuracies))


def score(folder: Path) -> None:
    rated, test = sample(folder / "train.jsonl.gz", 1500), read_rows(folder / "test.jsonl.gz")
    model = trained({"--input": rated}, "--label_field", "rating", "--task", "score")
    found = np.array([one.score for one in model.predict(row["text"] for row in test)])
    scores = evaluate_scores(found, np.array([float(row["rating"]) for row in test]))
    table(*scores)(*(f"{one:.5g}" for one in scores.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model", choices=("student", "score"))
    call = parser.parse_args()
    {"student": student, "score": score}[call.model](call.folder)


if __name__ == "__main__":
    main()
