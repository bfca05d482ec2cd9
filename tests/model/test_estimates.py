"""What a training says of itself."""

import json
import random

import numpy as np
import pytest
import torch

from han_model import Classifier
from han_model.checkpoint import load_checkpoint
from han_model.evaluation.metrics import share_interval, spearman_interval
from han_model.evaluation.targets import make_targets
from han_model.training.data import batches
from han_model.training.data.folds import split
from han_model.training.state import TrainState
from tests.support import records, write_jsonl


@pytest.fixture
def train(han, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_FEWEST_STEPS", 20)

    def run(rows, *flags, rounds=2):
        files = "--input", write_jsonl(tmp_path / "a.jsonl", rows), "--output", tmp_path / "model"
        return han(
            "train", *files, "--hidden=16", "--embedding=16", f"--max_rounds={rounds}", *flags
        )

    return run


@pytest.mark.parametrize(
    "labels, sizes", [(19, []), (102, [20] * 5), (1500, [200] * 2), (3000, [400]), (9000, [900])]
)
def test_the_fewer_the_labels_the_more_folds(labels, sizes):
    folds = split(make_targets((["a", "b"] * labels)[:labels]), np.arange(labels), seed=0)
    assert [len(validation) for _, validation in folds] == sizes
    assert len({one for _, validation in folds for one in validation}) == sum(sizes)
    assert all(sorted([*training, *held]) == list(range(labels)) for training, held in folds)


def test_intervals():
    assert share_interval(1.0, 20) == pytest.approx((0.839, 1), abs=1e-3)
    assert share_interval(0.5, 100) == pytest.approx((0.404, 0.596), abs=1e-3)
    assert spearman_interval(0.0, 103) == pytest.approx((-0.194, 0.194), abs=1e-3)


def test_labels_that_are_noise_give_an_estimate_and_a_confidence_near_chance(train, tmp_path):
    rng = random.Random(0)
    rows = [{**row, "label": rng.choice("ab")} for row in records(120)]
    _, printed, _ = train(
        [*rows, *rows[:7], {"text": "<br>", "label": "a"}, {"text": None}, {"text": "Film."}]
    )
    assert "130 rows: 127 labelled, 1 unlabelled, 1 without words, 1 left out" in printed
    assert "118 documents in 5 folds, and with them 7 copies" in printed
    assert "--teacher" in printed
    model = Classifier.load(tmp_path / "model", "cpu")
    low, high = model.checkpoint.training["validation"]["interval"]
    assert f"95% interval {low:.1%} to {high:.1%}" in printed
    assert low < 0.5 < high
    found = model.predict(row["text"] for row in records(50, seed=1))
    assert np.mean([one.confidence for one in found]) < 0.65


def test_given_validation_documents_are_measured_on_and_not_learnt(train, tmp_path):
    flipped = [
        {"text": row["text"] + " Zebra.", "label": {"good": "bad", "bad": "good"}[row["label"]]}
        for row in records(30, seed=1)
    ]
    file = write_jsonl(tmp_path / "b.jsonl", [*flipped, {"text": "Film."}])
    _, printed, _ = train(records(200), "--validation", file, rounds=6)
    assert "31 validation rows: 30 used, 1 without" in printed
    model = load_checkpoint(tmp_path / "model")
    assert (model.training["documents"]["training"], "Zebra" in model.vocabulary) == (200, False)
    assert model.training["validation"]["baseline"] < 0.1

    file = write_jsonl(tmp_path / "b.jsonl", records(30, labels=["odd"]))
    status, _, error = train(records(60), "--validation", file, "--overwrite")
    assert (status, "--validation has labels that training lacks" in error) == (2, True)


def test_training_keeps_to_a_cpu_quota(train, monkeypatch):
    threads, before = set(), torch.get_num_threads()
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib reads it beside the container's quota
    monkeypatch.setattr(TrainState, "step", lambda *_: threads.add(torch.get_num_threads()))
    torch.set_num_threads(4)
    try:
        train(records(30))
        assert (threads, torch.get_num_threads()) == ({1}, 4)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize(("ordinary", "held_out"), [(40, range(30, 41)), (6, range(60, 107))])
def test_a_review_sheet_is_held_out_only_for_lack_of_other_labels(
    train, tmp_path, ordinary, held_out
):
    sheet = [{"text": row["text"], "correct_label": row["label"]} for row in records(100, 7)]
    flags = "--input", write_jsonl(tmp_path / "sheet.jsonl", sheet)
    status, printed, _ = train(records(ordinary), *flags, rounds=1)
    assert status == 0 and "100 of 100 rows filled in" in printed
    record = json.loads((tmp_path / "model/config.json").read_text())["training"]
    assert record["documents"]["validation"] in held_out
