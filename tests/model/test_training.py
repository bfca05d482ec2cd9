import json
import random

import numpy as np
import pyarrow as pa
import pytest

from han_model import Classifier, UsageError
from han_model.checkpoint import FILES, Calibration, load_checkpoint
from han_model.evaluation.calibration import calibrate
from han_model.evaluation.metrics import evaluate
from han_model.evaluation.targets import make_targets
from han_model.text.punkt import Punkt
from han_model.text.segmenter import Segmenter
from han_model.training.data import batches, folds
from han_model.training.embeddings import read_vectors
from han_model.training.recipe import Recipe
from han_model.training.trainer import train
from tests.support import CUES, document, read_rows, records, write_jsonl

QUICK = {"hidden": 16, "embedding": 32, "max_rounds": 3}


@pytest.fixture(autouse=True)
def short_epochs(monkeypatch):
    monkeypatch.setattr(batches, "_FEWEST_STEPS", 40)
    monkeypatch.setattr(folds, "_ENOUGH_VALIDATION", 0)  # one fold: test_estimates.py has several


@pytest.fixture
def trained(han, tmp_path):
    """Train through the command. Gives the model's folder and what was printed."""

    def run(rows, *flags, **numbers):
        quick = [f"--{name}={value}" for name, value in (QUICK | numbers).items()]
        file, model = write_jsonl(tmp_path / "train.jsonl", rows), tmp_path / "model"
        status, printed, error = han("train", "--input", file, "--output", model, *quick, *flags)
        assert status == 0, error
        return model, printed

    return run


def examples_of(rows):
    return lambda: [(pa.array([row["text"] for row in rows]), [row.get("label") for row in rows])]


def accuracy(model, rows):
    found = model.predict(row["text"] for row in rows)
    return np.mean([one.label == row["label"] for one, row in zip(found, rows, strict=True)])


def test_a_sorted_file_trains_and_evaluates(trained, han, tmp_path):
    rows = [*records(300, labels=tuple(CUES)), {"text": "No label here."}, {"text": None}]
    model, printed = trained([*rows, {"text": "Only once.", "label": "rare"}])
    assert sorted(file.name for file in model.iterdir()) == sorted(FILES)
    assert "TF-IDF" in printed
    assert "seldom predicted: rare" in printed
    assert "empty_text 1" in printed

    test = write_jsonl(tmp_path / "test.jsonl", records(90, seed=1, labels=tuple(CUES)))
    scores = json.loads(han("evaluate", "--input", test, "--model", model, "--json")[1])
    assert scores["documents"] == 90
    assert scores["accuracy"] > 0.95
    assert (
        f"accuracy {scores['accuracy']:.2%}"
        in han("evaluate", "--input", test, "--model", model)[1]
    )

    status, _, error = han("train", "--input", test, "--output", model)
    assert (status, "--overwrite" in error) == (2, True)


@pytest.mark.parametrize(
    "flag", ["--pooling=featurewise", "--pooling=mean", "--pooling=max", "--cell=lstm"]
)
def test_each_variant_trains_and_labels_through_the_pipeline(trained, han, tmp_path, flag):
    model, _ = trained(records(200), flag)
    assert flag.partition("=")[2] in vars(load_checkpoint(model).shape).values()
    test = write_jsonl(tmp_path / "test.jsonl", records(40, seed=1))
    assert (
        han(
            "label", "--input", test, "--model", model, "--output", tmp_path / "out", "--keep=label"
        )[0]
        == 0
    )
    rows = read_rows(tmp_path / "out")
    assert np.mean([row["label"] == row["input_label"] for row in rows]) > 0.9
    assert all(row["top_sentences"] for row in rows)


def test_lists_of_labels_make_a_multi_label_model(trained):
    rng = random.Random(0)
    sets = [sorted(rng.sample(list(CUES), rng.randint(0, 2))) for _ in range(460)]
    rows = [{"text": document(rng, *labels), "label": labels} for labels in sets]
    model = Classifier.load(trained(rows[:400], max_rounds=4)[0], "cpu")
    found = model.predict(row["text"] for row in rows[400:])
    assert (
        np.mean([sorted(one.labels) == s for one, s in zip(found, sets[400:], strict=True)]) > 0.9
    )


def test_soft_labels_are_learnt_as_probabilities(trained):
    shares = {"good": {"yes": 0.75, "no": 0.25}, "bad": {"yes": 0.05, "no": 0.95}}
    model = trained(
        [{**row, "label": shares[row["label"]]} for row in records(300)], max_rounds=12
    )[0]
    found = Classifier.load(model, "cpu").predict(row["text"] for row in records(40, seed=1))
    assert [one.label for one in found] == ["yes"] * 20 + ["no"] * 20
    assert np.mean([one.confidence for one in found[:20]]) == pytest.approx(0.75, abs=0.05)


def test_unlabelled_text_adds_its_words(trained, tmp_path):
    extra = write_jsonl(
        tmp_path / "extra.jsonl", [{"text": "Zebra crossing.", "label": "ignored"}] * 3
    )
    checkpoint = load_checkpoint(trained(records(100), "--unlabelled", extra)[0])
    assert "Zebra" in checkpoint.vocabulary
    assert (checkpoint.labels, checkpoint.training["documents"]["unlabelled"]) == (
        ["bad", "good"],
        3,
    )


def test_snapshots_last_until_the_model_is_saved(han, tmp_path, monkeypatch):
    corpus, output = write_jsonl(tmp_path / "a.jsonl", records(60)), tmp_path / "model"
    call = "train", "--input", corpus, "--output", output, "--max_rounds", 1, "--hidden", 16

    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("han_model.checkpoint.Checkpoint.save", full_disk)
        assert han(*call)[0] == 1
    status, _, progress = han(*call)
    assert (status, "resuming" in progress) == (0, True)
    assert sorted(file.name for file in output.iterdir()) == sorted(FILES)


def test_a_seed_gives_one_model_even_when_interrupted(tmp_path):
    examples, recipe = examples_of(records(120)), Recipe(**QUICK)
    expected = train(examples, recipe, "cpu")
    assert list(expected.training["epochs"]) == ["supervised", "distillation"]
    assert accuracy(Classifier(expected, "cpu"), records(40, seed=1)) > 0.9

    captions = []

    def interrupt_at(caption):
        def report(done, now):
            captions.append(now)
            if now == caption and done > 0.5:
                raise KeyboardInterrupt

        return report

    for caption in (
        "supervised, epoch 2",
        "distillation, epoch 1",
        "final supervised, epoch 2 of 2",
    ):
        with pytest.raises(KeyboardInterrupt):
            train(examples, recipe, "cpu", tmp_path, interrupt_at(caption))
    captions.clear()
    resumed = train(examples, recipe, "cpu", tmp_path, interrupt_at(None))
    done_before = {
        "learning word vectors",
        "distillation, epoch 1",
        "final supervised, epoch 1 of 2",
    }
    assert not done_before & set(captions)
    assert (resumed.hash, resumed.training["epochs"]) == (
        expected.hash,
        expected.training["epochs"],
    )
    assert train(examples, Recipe(**QUICK, seed=1), "cpu").hash != expected.hash


@pytest.mark.parametrize(
    "rows, cause",
    [
        (records(50, labels=["good"]), "only the label 'good'"),
        ([{**row, "label": None} for row in records(50)], "no document has a label"),
        ([{"text": "Dull.", "stars": 1}], "--label_field"),
        ([{**row, "label": row["id"]} for row in records(50)], "is --label_field right"),
        ([*records(50), {"text": "Dull.", "label": "Bad"}], "differ only in case"),
        ([*records(50), {"text": "Dull.", "label": {"bad": 7}}], "probabilities"),
        (records(6), "too few"),
    ],
)
def test_data_that_cannot_train_gets_one_line(han, tmp_path, rows, cause):
    file = write_jsonl(tmp_path / "train.jsonl", rows)
    status, _, error = han("train", "--input", file, "--output", tmp_path / "model")
    assert (status, error.count("\n")) == (2, 1)
    assert cause in error


def test_a_truncated_file_is_not_trained_on(han, tmp_path):
    file = write_jsonl(tmp_path / "train.jsonl.gz", records(300))
    file.write_bytes(file.read_bytes()[:-500])
    status, _, error = han("train", "--input", file, "--output", tmp_path / "model")
    assert (status, "cannot be read to its end" in error) == (2, True)


def test_the_split_is_by_class_and_keeps_copies_together():
    labels = ["a"] * 900 + ["b"] * 99 + ["c"] + ["a"] * 900 + [None] * 50
    fingerprints = np.array([*range(1000), *range(900), *range(2000, 2050)])
    ((training, validation),) = folds.split(make_targets(labels), fingerprints, seed=0)
    assert np.bincount(make_targets(labels).main_class()[validation]).tolist() == [90, 10]
    assert not set(fingerprints[training]) & set(fingerprints[validation])
    assert 999 in training
    assert training.max() < 1900


@pytest.mark.parametrize("header", ["", "3 2\n"], ids=["GloVe", "word2vec"])
def test_vectors_from_a_file(tmp_path, header):
    (file := tmp_path / "vectors.txt").write_text(f"{header}GOOD 1 0\nother 5 5\nbad -1 0\n")
    vectors = read_vectors(file, Segmenter(Punkt(), ["bad", "absent", "good"]), seed=0)
    assert vectors.shape == (4, 2)
    assert vectors[[1, 3]] == pytest.approx(np.array([[-0.6, 0], [0.6, 0]]))
    with pytest.raises(UsageError, match="none of the corpus's words"):
        read_vectors(file, Segmenter(Punkt(), ["gut"]), seed=0)


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 3))
    targets = np.eye(3)[(logits + rng.gumbel(size=logits.shape)).argmax(1)]
    assert calibrate(3 * logits, targets, False).temperature == pytest.approx(3, rel=0.05)
    errors = [
        evaluate(n * logits, targets, list("abc"), False, Calibration())["calibration_error"]
        for n in (1, 3)
    ]
    assert errors[0] < 0.015 < 0.1 < errors[1]


def test_scores_of_a_worked_example():
    logits = np.log([[0.92, 0.08], [0.62, 0.38], [0.28, 0.72], [0.62, 0.38]])
    targets = np.eye(3)[[0, 1, 1, 2]]  # the third class is not the model's
    scores = evaluate(logits, targets, list("abc"), False, Calibration())
    assert (scores["accuracy"], scores["micro_f1"]) == (0.5, 0.5)
    assert [row["f1"] for row in scores["classes"]] == pytest.approx([1 / 2, 2 / 3, 0])
    assert scores["macro_f1"] == pytest.approx(7 / 18)
    assert scores["calibration_error"] == pytest.approx((0.08 + 2 * 0.62 + 0.28) / 4)
    assert [(row["true"], row["given"]) for row in scores["confusions"]] == [("b", "a"), ("c", "a")]
    assert {"min_confidence": 0.7, "coverage": 0.5, "accuracy": 1.0} in scores["coverage"]


def test_evaluating_on_other_labels_names_them(han, tmp_path):
    test = write_jsonl(tmp_path / "test.jsonl", records(10))
    status, _, error = han("evaluate", "--input", test, "--model", "sentiment")
    assert (status, "'bad', 'good'" in error, "'neg', 'pos'" in error) == (2, True, True)
