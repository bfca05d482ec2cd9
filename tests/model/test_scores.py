import dataclasses
import json
import random

import numpy as np
import pytest

from han_model import Classifier, UsageError
from han_model.evaluation.targets import make_targets
from han_model.training.data import batches, folds
from tests.support import document, random_checkpoint, write_jsonl

FINE = [str(n / 10) for n in range(1, 51)]


@pytest.mark.parametrize(
    "labels, task, classes",
    [
        (FINE, None, "0 1 2 3 4 5"),
        ([str(n / 100) for n in range(3, 97)], None, "0 0.2 0.4 0.6 0.8 1"),
        (["-1.5", "10", "2", "2.0"], None, "-1.5 2 10"),
        (["1", "10", "7"], "score", "1 7 10"),
    ],
)
def test_a_score_is_the_expected_value_of_its_targets(labels, task, classes):
    targets = make_targets([*labels, None], task=task)
    assert (targets.classes, targets.labelled[-1]) == (classes.split(), False)
    values = targets.scale.score(targets[np.arange(len(labels))])
    assert values == pytest.approx(list(map(float, labels)), abs=1e-5)


@pytest.mark.parametrize(
    "labels, task", [(["1", "2.0"], None), (["1.5", "high"], None), (["1.1", "1.2"], "classify")]
)
def test_other_labels_stay_classes(labels, task):
    assert make_targets(labels * 2, task=task).scale is None


@pytest.mark.parametrize("labels", [["1", "high"], ["1", "inf"], ["1", "[2]"], ["3", "3.0"]])
def test_a_score_needs_numbers_that_differ(labels):
    with pytest.raises(UsageError, match="score"):
        make_targets(labels, task="score")


def test_fractions_train_a_score_whose_reasons_argue_up_and_down(han, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_FEWEST_STEPS", 40)
    monkeypatch.setattr(folds, "_ENOUGH_VALIDATION", 0)
    rng, rows = random.Random(0), []
    for cues, value in [(["bad"], 1), ([], 2.5), (["good"], 4)] * 120:
        rows.append({"text": document(rng, *cues), "label": value + rng.uniform(-0.2, 0.2)})
    train, test = write_jsonl(tmp_path / "a.jsonl", rows[60:]), tmp_path / "b.jsonl"
    model, quick = tmp_path / "model", ("--hidden=16", "--embedding=32", "--max_rounds=6")
    assert "Validation Spearman" in han("train", "--input", train, "--output", model, *quick)[1]

    call = "evaluate", "--input", write_jsonl(test, rows[:60]), "--model", model
    scores = json.loads(han(*call, "--json")[1])
    assert scores["mean_absolute_error"] < 0.3 < 0.85 < scores["spearman"]
    assert f"Spearman {scores['spearman']:.3f}" in han(*call)[1]
    assert han(*call, "--faithfulness")[0] == 2

    texts = [f"The story was a film. The music was {cue}." for cue in ("superb", "dull")]
    high, low = Classifier.load(model, "cpu").predict(texts)
    assert (high.score, low.score) == pytest.approx((4, 1), abs=0.5)
    assert (high.top_sentences[0].index, low.top_sentences[0].index) == (1, 1)
    assert high.top_sentences[0].contribution > 0 > low.top_sentences[0].contribution
    assert "+ for higher, - for lower" in " ".join(
        han("explain", "--model", model, texts[0])[1].split()
    )


def test_only_a_score_model_has_a_score_and_only_for_known_words():
    classes = random_checkpoint(labels=("1", "5"))
    scored = dataclasses.replace(classes, scored=True)
    known, unknown = Classifier(scored, "cpu").predict(["A dull film.", "酒店"])
    expected = sum(float(one.label) * one.score for one in known.scores)
    assert (known.score, unknown.score) == (pytest.approx(expected), None)
    assert "score" not in Classifier(classes, "cpu").predict(["A dull film."])[0].to_dict()
    assert scored.hash != classes.hash
