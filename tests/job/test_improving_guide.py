import random
from pathlib import Path

import pandas as pd

from han_model.checkpoint import load_checkpoint
from han_model.training.data import batches, folds
from tests.guide import follow
from tests.job.exports import fill_in, read_export
from tests.job.inline import run_without_beam
from tests.support import CUES, read_rows, sentence, write_jsonl


def tickets(count, prefix, cues):
    """Each has one of its label's first so many cues."""
    rng = random.Random(prefix)
    return [
        {
            "id": f"{prefix}{n}",
            "text": sentence(rng, rng.choice(CUES[label][:cues])),
            "label": label,
        }
        for n, label in enumerate(list(CUES) * (count // 3))
    ]


def test_the_guide_improves_a_model(han, tmp_path, monkeypatch):
    run_without_beam(monkeypatch)
    monkeypatch.setattr(batches, "_FEWEST_STEPS", 40)
    monkeypatch.setattr(folds, "_ENOUGH_VALIDATION", 0)
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(tickets(90, "train", cues=1)).to_csv("train.csv", index=False)
    pd.DataFrame(tickets(150, "test", cues=3)).to_csv("test.csv", index=False)
    corpus = tickets(600, "ticket", cues=3)
    truth = {row["id"]: row.pop("label") for row in corpus}
    write_jsonl(Path("tickets/a.jsonl"), corpus)

    said, quick = {}, {"train": ["--hidden=16", "--embedding=32", "--max_rounds=3"]}
    for arguments, printed in follow("improving.md", han, quick):
        said[arguments[0]] = printed
        if "--least_confident" in arguments:
            answered = [row["id"] for row in read_export("review.xlsx")[:150]]
            fill_in("review.xlsx", {id: truth[id] for id in answered})

    assert "290 rows: 240 labelled, 50 unlabelled" in said["train"]
    verdict = said["evaluate"].splitlines()[-1]
    assert "points better than model" in verdict and "is beyond chance" in verdict
    assert "model" in {row["model"] for row in read_export("errors.xlsx")}
    assert {row["model"] for row in read_rows("out")} == {load_checkpoint("model2").hash}
    rows = read_export("tickets.xlsx")
    assert len(rows) == 600 and sum(row["label"] == truth[row["id"]] for row in rows) > 570
