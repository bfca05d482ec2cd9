"""A model from few labels: ours with and without a teacher, an encoder with a head, and SetFit.

Each subfolder of the given folder is a corpus with train.jsonl.gz and test.jsonl.gz, and perhaps
off_topic.jsonl.gz. A task is CORPUS:LABELS, where LABELS is one of:

    10        so many a class, and the other training rows as unlabelled text
    all       every label
    names     none: only the names of the classes
    unequal   the classes of both splits cut to shares from 50 to 1, and a tenth labelled
"""

import argparse
import contextlib
import random
import string
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from benchmarks.harness import Row, hardware, read_rows, scratch, table, write_rows
from han_model import Classifier
from han_model.evaluation.metrics import calibration_error
from han_model.runtime.threads import usable_cores
from pipeline import cli

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TASKS = "banking77:10 arxiv:10 emotion:50 banking77:names banking77:all emotion:all"
_COVERAGE = 0.9  # of the test documents, at the threshold that off-topic ones are refused by

# From texts to labels and confidences.
Model = Callable[[list[str]], tuple[list, np.ndarray]]


class Task:
    def __init__(self, folder: Path, labels: str, encoder: str, tuning: bool) -> None:
        self.encoder = encoder
        rows = read_rows(folder / "train.jsonl.gz")
        random.Random(0).shuffle(rows)
        cut = len(rows) * 4 // 5
        rows, test = (
            (rows[:cut], rows[cut:]) if tuning else (rows, read_rows(folder / "test.jsonl.gz"))
        )
        self.classes = sorted({row["label"] for row in rows})
        if labels == "unequal":
            rows, test = self._unequal(rows), self._unequal(test)
            sizes = Counter(row["label"] for row in rows)
            quota = {name: max(1, size // 10) for name, size in sizes.items()}
        else:
            count = int({"all": len(rows), "names": 0}.get(labels, labels))
            quota = dict.fromkeys(self.classes, count)
        self.labelled, self.unlabelled = _first(rows, quota)
        self.texts, self.truth = [row["text"] for row in test], [row["label"] for row in test]
        strays = folder / "off_topic.jsonl.gz"
        self.off_topic = [row["text"] for row in read_rows(strays)] if strays.exists() else []

    def _unequal(self, rows: list[Row]) -> list[Row]:
        sizes = Counter(row["label"] for row in rows)
        order = random.Random(0).sample(self.classes, len(self.classes))
        wanted = np.geomspace(1, 1 / 50, len(order)) * sizes[order[0]]
        return _first(rows, dict(zip(order, np.ceil(wanted), strict=True)))[0]


def _first(rows: list[Row], quota: dict[str, int]) -> tuple[list[Row], list[Row]]:
    """The first so many rows of each class, and the others."""
    seen, parts = Counter(), ([], [])
    for row in rows:
        seen[row["label"]] += 1
        parts[int(seen[row["label"]] > quota[row["label"]])].append(row)
    return parts


def with_typo(text: str, rng: random.Random) -> str:
    """A letter dropped, added, changed or swapped, in one word of four letters or more."""
    words = text.split(" ")
    if long := [n for n, word in enumerate(words) if sum(map(str.isalpha, word)) >= 4]:
        word = words[which := rng.choice(long)]
        at = rng.randrange(len(word.rstrip(string.punctuation)) - 1)
        letter = rng.choice(string.ascii_lowercase)
        one, two = word[at : at + 2]
        slip = rng.choice([two, letter + one + two, letter + two, two + one])
        words[which] = word[:at] + slip + word[at + 2 :]
    return " ".join(words)


def trained(files: dict[str, list[Row]], *flags: object) -> Classifier:
    """By `han train`, with each flag's rows in a file."""
    with scratch() as folder, contextlib.redirect_stdout(sys.stderr):
        call = ["train", "--output", folder / "model", "--device", "cpu", *flags]
        for flag, rows in files.items():
            call += [flag, write_rows(folder / f"{flag[2:]}.jsonl", rows)] if rows else []
        if cli.main(list(map(str, call))):
            raise SystemExit("training failed")
        return Classifier.load(folder / "model", "cpu")


def han(task: Task, *flags: str) -> Model:
    with scratch() as folder:
        (names := folder / "classes.txt").write_text("\n".join(task.classes))
        files = {"--input": task.labelled, "--unlabelled": task.unlabelled}
        classifier = trained(files, *flags, *(() if task.labelled else ("--classes", names)))

    def predict(texts: list[str]) -> tuple[list, np.ndarray]:
        found = classifier.predict(texts)
        return [one.label for one in found], np.array([one.confidence for one in found])

    return predict


def logistic(task: Task) -> Model:
    """Without labels, each class's name is its one example."""
    from sentence_transformers import SentenceTransformer

    encode = partial(
        SentenceTransformer(task.encoder, device="cpu").encode, show_progress_bar=False
    )
    rows = task.labelled or [{"text": one.replace("_", " "), "label": one} for one in task.classes]
    head = LogisticRegression(C=20, max_iter=1000)
    head.fit(encode([row["text"] for row in rows]), [row["label"] for row in rows])
    return lambda texts: _best(head.predict_proba(encode(texts)), head.classes_)


def setfit(task: Task) -> Model:
    """Twenty pairs of each kind a document, as in its paper, but at most 300 steps of 16."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(
        task.encoder, device="cpu", head_params={"C": 20, "max_iter": 1000}
    )
    rows = [{"text": row["text"], "label": row["label"]} for row in task.labelled]
    steps = min(300, 2 * 20 * len(rows) // 16)
    with scratch() as folder:
        settings = TrainingArguments(
            str(folder), num_iterations=20, max_steps=steps, save_strategy="no", report_to="none"
        )
        Trainer(model, settings, Dataset.from_list(rows)).train()
    return lambda texts: _best(model.predict_proba(texts, as_numpy=True), model.model_head.classes_)


def _best(probabilities: np.ndarray, classes: np.ndarray) -> tuple[list, np.ndarray]:
    return classes[probabilities.argmax(1)].tolist(), probabilities.max(1)


METHODS = {
    "teacher": lambda task: han(task, "--teacher", task.encoder),
    "han": han,
    "logistic": logistic,
    "setfit": setfit,
}


def measure(task: Task, method: Callable[[Task], Model]) -> list[str]:
    start = time.perf_counter()
    model = method(task)
    trained = time.perf_counter() - start
    model(task.texts[:10])
    start = time.perf_counter()
    labels, confidence = model(task.texts)
    rate = len(labels) / (time.perf_counter() - start)
    right = np.array(labels) == np.array(task.truth)
    macro = f1_score(task.truth, list(map(str, labels)), labels=task.classes, average="macro")
    cells = [f"{100 * right.mean():.1f}", f"{100 * macro:.1f}"]
    cells += [f"{calibration_error(confidence, right):.3f}", f"{trained:.0f}", f"{rate:,.0f}"]
    if not task.off_topic:
        return [*cells, "", ""]
    refused = model(task.off_topic)[1] < np.quantile(confidence, 1 - _COVERAGE)
    rng = random.Random(0)
    mistyped = np.array(model([with_typo(text, rng) for text in task.texts])[0]) == task.truth
    return [*cells, f"{100 * refused.mean():.1f}", f"{100 * mistyped.mean():.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tasks", nargs="+", default=TASKS.split())
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--encoder", default=ENCODER)
    parser.add_argument("--tuning", action="store_true", help="score a fifth of train, not test")
    call = parser.parse_args()
    print(f"{hardware()}, cores: {usable_cores()}")
    row = table(
        *("task", "method", "accuracy", "macro F1", "calibration error", "training seconds"),
        *("documents a second", "off-topic refused", "accuracy with a typo"),
    )
    for name in call.tasks:
        corpus, _, labels = name.partition(":")
        task = Task(call.folder / corpus, labels, call.encoder, call.tuning)
        for method in call.methods:
            if task.labelled or method in ("teacher", "logistic"):
                row(name, method, *measure(task, METHODS[method]))


if __name__ == "__main__":
    main()
