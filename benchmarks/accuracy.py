"""The paper's experiment: our HAN with default settings, its variants, TF-IDF + SVM, and fastText.

Each subfolder of the given folder is a corpus with train.jsonl.gz and test.jsonl.gz. Every choice
is made on a part of the training file.
"""

import argparse
import itertools
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

from benchmarks.harness import read_rows, table
from benchmarks.peers import fasttext_job
from han_model import Classifier
from han_model.training.recipe import Recipe
from han_model.training.trainer import train
from pipeline.cli.examples import LabelledFiles
from pipeline.formats import ReadOptions

Labels = list[set[str]]


class Task:
    def __init__(self, folder: Path, field: str) -> None:
        self.train_file, self.field = folder / "train.jsonl.gz", field
        rows = read_rows(self.train_file)
        random.Random(0).shuffle(rows)
        self.multi_label = isinstance(rows[0][field], list)
        self.texts, self.labels = self._columns(rows)
        self.test_texts, self.test_labels = self._columns(read_rows(folder / "test.jsonl.gz"))
        self.cut = len(rows) * 9 // 10

    def _columns(self, rows: list[dict]) -> tuple[list[str], Labels]:
        labels = [row[self.field] if self.multi_label else [row[self.field]] for row in rows]
        return [row["text"] for row in rows], [set(map(str, some)) for some in labels]

    def tuned(self, settings: list, run: Callable[[object, int, list[str]], Labels]) -> Labels:
        """`run(setting, documents to train on, texts to label)`, with validation's best setting."""
        held_out, answers = self.texts[self.cut :], self.labels[self.cut :]
        best = max(settings, key=lambda one: micro_f1(run(one, self.cut, held_out), answers))
        return run(best, len(self.texts), self.test_texts)


def micro_f1(found: Labels, truth: Labels) -> float:
    hits = sum(len(ours & right) for ours, right in zip(found, truth, strict=True))
    return 2 * hits / (sum(map(len, found)) + sum(map(len, truth)))


def han(task: Task, **variant: object) -> Labels:
    examples = LabelledFiles(task.train_file, ReadOptions(), task.field)
    model = Classifier(train(examples, Recipe(**variant), "cpu"), "cpu")
    found = model.predict(task.test_texts, attention="none")
    return [set(one.labels) if task.multi_label else {one.label} for one in found]


def svm(task: Task) -> Labels:
    def terms(text: str) -> list[str]:
        words = fasttext_job.tokenise(text).split()
        return [*words, *map(" ".join, itertools.pairwise(words))]

    vectoriser = TfidfVectorizer(analyzer=terms, min_df=2, sublinear_tf=True)
    matrix, binariser = vectoriser.fit_transform(task.texts), MultiLabelBinarizer()
    truth = binariser.fit_transform(task.labels)

    def run(cost: float, count: int, texts: list[str]) -> Labels:
        model = OneVsRestClassifier(LinearSVC(C=cost, tol=1e-2)).fit(matrix[:count], truth[:count])
        features = vectoriser.transform(texts)
        scores = np.column_stack([one.decision_function(features) for one in model.estimators_])
        chosen = (scores == scores.max(1, keepdims=True)) | (task.multi_label & (scores > 0))
        return list(map(set, binariser.inverse_transform(chosen)))

    return task.tuned([0.3, 1, 3], run)


def fasttext(task: Task) -> Labels:
    def run(setting: tuple[int, int], count: int, texts: list[str]) -> Labels:
        model = fasttext_job.train(
            task.texts[:count],
            list(map(sorted, task.labels[:count])),
            dim=10 if len(set().union(*task.labels)) < 10 else 40,
            lr=0.5,
            minCount=2,
            bucket=1_000_000,
            epoch=setting[0],
            wordNgrams=setting[1],
            loss="ova" if task.multi_label else "softmax",
        )
        return fasttext_job.predict(model, texts, 0.5 if task.multi_label else None)

    # A small corpus needs more passes to get as many updates.
    passes = max(5, 125_000 // len(task.texts))
    return task.tuned(list(itertools.product([passes, 3 * passes], [1, 2])), run)


# Distillation would hide the variants' differences, and the unfused ones are slow.
_variant = partial(han, distillation=False, max_rounds=8)

METHODS = {
    "han": han,
    "svm": svm,
    "fasttext": fasttext,
    "attention": _variant,
    **{name: partial(_variant, pooling=name) for name in ("featurewise", "mean", "max")},
    "lstm": partial(_variant, cell="lstm"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--corpora", nargs="+", help="NAME or NAME:LABEL_FIELD; default: all")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    call = parser.parse_args()
    found = sorted(file.parent.name for file in call.folder.glob("*/test.jsonl.gz"))
    row = table("micro F1 (seconds)", *call.methods)
    for corpus in call.corpora or found:
        name, _, field = corpus.partition(":")
        task, cells = Task(call.folder / name, field or "label"), []
        for method in call.methods:
            start = time.perf_counter()
            score = micro_f1(METHODS[method](task), task.test_labels)
            cells.append(f"{100 * score:.2f} ({time.perf_counter() - start:.0f})")
        row(corpus, *cells)


if __name__ == "__main__":
    main()
