"""Rounds of review sheets, answered from the true labels, against as many random labels.

The folder has train.jsonl.gz and test.jsonl.gz. Training starts from a few rows of each class, and
the other training rows are the corpus. Every step is one of han's commands.
"""

import argparse
import contextlib
import csv
import random
import sys
from collections import Counter
from pathlib import Path

from benchmarks.harness import Row, hardware, read_rows, scratch, table, write_rows
from han_model import Classifier
from pipeline import cli


def han(*arguments: object) -> None:
    with contextlib.redirect_stdout(sys.stderr):
        if cli.main(list(map(str, arguments))):
            raise SystemExit(f"han {arguments[0]} failed")


def answer(sheet: Path, truth: dict[str, str]) -> None:
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = [{**row, "correct_label": truth[row["id"]]} for row in csv.DictReader(file)]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])


def trial(rows: list[Row], test: list[Row], call: argparse.Namespace, folder: Path) -> list[float]:
    """The accuracy at the start, after each round, and with random labels."""
    seen, first, others = Counter(), [], []
    for row in rows:
        seen[row["label"]] += 1
        (first if seen[row["label"]] <= call.start else others).append(row)
    truth = {row["id"]: row["label"] for row in others}
    unlabelled = ({"id": row["id"], "text": row["text"]} for row in others)
    corpus, model = write_rows(folder / "corpus.jsonl", unlabelled), folder / "model"

    def accuracy(*inputs: Path) -> float:
        flags = "--unlabelled", corpus, *(("--teacher", call.teacher) if call.teacher else ())
        han("train", "--input", *inputs, *flags, "--output", model, "--overwrite")
        found = Classifier.load(model).predict(row["text"] for row in test)
        right = sum(one.label == row["label"] for one, row in zip(found, test, strict=True))
        print(f"{right} of {len(test)} right", file=sys.stderr)
        return 100 * right / len(test)

    inputs, out = [write_rows(folder / "first.jsonl", first)], folder / "out"
    scores = [accuracy(*inputs)]
    for number in range(call.rounds):
        inputs.append(sheet := folder / f"review{number}.csv")
        han("label", "--input", corpus, "--model", model, "--output", out, "--relabel", "all")
        han("export", out, "--to", sheet, "--least_confident", call.rows)
        answer(sheet, truth)
        scores.append(accuracy(*inputs))
    drawn = write_rows(folder / "random.jsonl", others[: call.rounds * call.rows])
    return [*scores, accuracy(inputs[0], drawn)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--start", type=int, default=5, help="labels a class")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=200, help="of each sheet")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="of the shuffle")
    parser.add_argument("--teacher")
    parser.add_argument("--tuning", action="store_true", help="score a fifth of train, not test")
    call = parser.parse_args()
    print(hardware())
    rounds = (f"round {number + 1}" for number in range(call.rounds))
    row = table("seed", "start", *rounds, f"{call.rounds * call.rows} random", "gain")
    for seed in call.seeds:
        rows = read_rows(call.folder / "train.jsonl.gz")
        random.Random(seed).shuffle(rows)
        cut = len(rows) * 4 // 5 if call.tuning else len(rows)
        test = rows[cut:] or read_rows(call.folder / "test.jsonl.gz")
        with scratch() as folder:
            scores = trial(rows[:cut], test, call, folder)
        row(seed, *(f"{score:.1f}" for score in scores), f"{scores[-2] - scores[-1]:+.1f}")


if __name__ == "__main__":
    main()
