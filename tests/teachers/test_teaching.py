import json
import random
import shutil
import sys

import numpy as np
import pytest

from han_model import Classifier
from han_model.training.teachers import sample
from han_model.training.teachers.encoder import EncoderTeacher
from tests.support import CUES, document, records, write_jsonl
from tests.teachers.words import FOREIGN, SYNONYMS

THREE = tuple(CUES)
QUICK = "--hidden=16", "--embedding=16"


@pytest.fixture
def attempt(han, tmp_path):
    """Runs `han train`. A list of rows becomes a file, and so does the text for `classes`."""

    def run(*flags, classes=None, rounds=6, **files):
        call = ["train", "--output", tmp_path / "model", "--overwrite", *QUICK, *flags]
        call += ["--max_rounds", rounds]
        for name, rows in files.items():
            call += [f"--{name}", write_jsonl(tmp_path / f"{name}.jsonl", rows)]
        if classes is not None:
            (tmp_path / "classes.txt").write_text(classes)
            call += ["--classes", tmp_path / "classes.txt"]
        return han(*call)

    return run


@pytest.fixture
def taught(attempt, tmp_path):
    def run(teacher, *flags, **files):
        status, printed, progress = attempt("--teacher", teacher, *flags, **files)
        assert status == 0, progress
        return Classifier.load(tmp_path / "model", "cpu"), printed, progress

    return run


def labels_of(model, rows):
    return np.array([one.label for one in model.predict(row["text"] for row in rows)])


def accuracy(model, rows, names=None):
    return np.mean(
        labels_of(model, rows) == [(names or {}).get(r["label"], r["label"]) for r in rows]
    )


def test_an_encoder_teaches_from_a_few_labels_and_lends_its_words(taught, encoder):
    names = dict(zip(THREE, "xyz", strict=True))  # which say nothing
    few = [{**row, "label": names[row["label"]]} for row in records(24, labels=THREE)]
    model, printed, _ = taught(encoder, input=few, unlabelled=records(300, 1, labels=THREE))
    assert accuracy(model, records(90, 2, labels=THREE), names) > 0.95
    assert "324 rows: 24 labelled, 300 unlabelled" in printed
    assert "x: 8, y: 8, z: 8" in printed
    assert "Cross-validated accuracy" in printed
    teacher = model.checkpoint.training["teacher"]
    assert (teacher["name"], teacher["kind"]) == (encoder.name, "encoder")

    unseen = [{"text": f"The film was {word}.", "label": name} for name, word in SYNONYMS.items()]
    assert accuracy(model, unseen, names) == 1
    (stray,) = model.predict([f"The {FOREIGN[0]} was {FOREIGN[1]} and {FOREIGN[2]}."])
    assert stray.unknown_share == 0
    assert stray.confidence < 0.7 < model.predict(["The film was superb."])[0].confidence


def test_names_and_descriptions_alone_make_a_model_of_unknown_accuracy(taught, encoder):
    classes = "good\nB\tdreadful tedious\n\nodd\n"
    model, printed, _ = taught(encoder, classes=classes, unlabelled=records(300, labels=THREE))
    assert model.labels == ["good", "B", "odd"]
    assert accuracy(model, records(90, 2, labels=THREE), {"bad": "B"}) > 0.9
    assert "Too few labels to measure accuracy" in printed
    assert "%" not in printed


def test_a_class_without_labels_is_learnt_from_its_name(taught, encoder):
    files = {"input": records(10), "unlabelled": records(300, 1, labels=THREE)}
    checks = records(60, 3, labels=THREE)
    model, printed, _ = taught(encoder, classes="odd\ngood\nbad", validation=checks, **files)
    assert accuracy(model, records(30, 2, labels=["odd"])) > 0.9
    assert "Validation accuracy on 60 documents" in printed


def test_a_folds_teacher_never_sees_its_held_out_labels(taught, encoder, monkeypatch):
    lessons, teach = [], EncoderTeacher.teach
    monkeypatch.setattr("han_model.training.data.folds._ENOUGH_VALIDATION", 400)
    monkeypatch.setattr(
        EncoderTeacher,
        "teach",
        lambda self, given: lessons.append(set(given)) or teach(self, given),
    )
    rng = random.Random(0)
    noise = [{**row, "label": rng.choice("xy")} for row in records(100)]
    model, *_ = taught(encoder, rounds=1, input=noise, unlabelled=records(150, 1))
    *folds, final = lessons
    assert (len(folds), len(final)) == (5, 100)
    assert len(set.intersection(*folds)) == 2  # each class keeps its first document
    low, high = model.checkpoint.training["validation"]["interval"]
    assert low < 0.5 < high


@pytest.mark.parametrize("kind", ["several", "score"])
def test_an_encoder_teaches_other_tasks(taught, encoder, kind):
    value = {"several": lambda name: [name], "score": {"bad": 0.5, "good": 4.5}.get}[kind]
    few = [{**row, "label": value(row["label"])} for row in records(40)]
    model, *_ = taught(encoder, input=few, unlabelled=records(200, 1))
    found = model.predict(row["text"] for row in records(40, 2))
    good = [one.score > 2.5 if kind == "score" else one.labels == ["good"] for one in found]
    assert np.mean(good == (np.arange(40) < 20)) > 0.9


def test_with_every_label_an_encoder_joins_the_blend(taught, encoder):
    model, _, progress = taught(encoder, input=records(150))
    assert "blend: validation" in progress
    assert accuracy(model, records(40, 2)) > 0.95


def test_more_labels_cost_only_their_own_reading_and_a_big_corpus_is_sampled(
    taught, encoder, monkeypatch
):
    monkeypatch.setitem(sample.BUDGET, "cpu", 2000)
    corpus = records(400, 1)
    model, *_ = taught(encoder, rounds=1, input=records(6), unlabelled=corpus)
    read = model.checkpoint.training["teacher"]["documents_read"]
    assert 50 < read < 120
    more = records(6) + records(4, 5)
    *_, progress = taught(encoder, rounds=1, input=more, unlabelled=corpus[::-1])
    assert f" 4 documents to read, and {read} in its cache" in progress


def test_a_classifier_is_distilled_and_agreement_is_not_called_accuracy(taught, classifier):
    teacher = classifier("single_label_classification")
    model, printed, progress = taught(teacher, unlabelled=records(300))
    assert accuracy(model, records(40, 2), {"good": "YES", "bad": "NO"}) > 0.95
    assert "Agreement with the soft labels" in printed
    assert "accuracy" not in printed + progress


def test_a_classifier_of_several_labels_makes_a_multi_label_model(taught, classifier):
    model, *_ = taught(classifier("multi_label_classification"), unlabelled=records(300))
    found = model.predict(document(random.Random(0), name) for name in ("good", "bad"))
    assert [one.labels for one in found] == [["YES"], ["NO"]]


def test_a_regression_head_makes_a_score_model(taught, classifier):
    model, *_ = taught(classifier("regression"), unlabelled=records(300))
    scores = [one.score for one in model.predict(row["text"] for row in records(40, 2))]
    assert [np.mean(scores[:20]), np.mean(scores[20:])] == pytest.approx([4, 1], abs=0.4)


@pytest.mark.parametrize(
    "teacher, given, cause",
    [
        (None, {"unlabelled": records(30)}, "--teacher"),
        (None, {"input": records(30), "classes": "good\nbad"}, "--classes needs an encoder"),
        ("encoder", {"unlabelled": records(30)}, "--classes"),
        ("encoder", {"unlabelled": records(30), "classes": "good\ngood"}, "different classes"),
        ("encoder", {"input": records(30), "classes": "Good\nbad"}, "such as ['good']"),
        ("classifier", {"input": records(30)}, "but the teacher gives ['NO', 'YES']"),
        ("empty", {"input": records(30)}, "cannot load"),
    ],
)
def test_a_wrong_call_gets_one_line(attempt, encoder, classifier, tmp_path, teacher, given, cause):
    folders = {"encoder": encoder, "empty": tmp_path}
    folders["classifier"] = classifier("single_label_classification")
    status, _, error = attempt(*(["--teacher", folders[teacher]] if teacher else []), **given)
    assert (status, cause in error.splitlines()[-1]) == (2, True), error


def test_without_the_extra_the_error_names_it(attempt, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    status, _, error = attempt("--teacher", "any", input=records(30))
    assert (status, ".[teacher]" in error) == (2, True)


@pytest.mark.parametrize("file", ["config.json", "modules.json"])
def test_a_models_own_code_is_never_run(attempt, encoder, tmp_path, file):
    folder, trace = shutil.copytree(encoder, tmp_path / "custom"), tmp_path / "ran"
    (folder / "custom.py").write_text(f"open({str(trace)!r}, 'w').close()\nclass Own: pass\n")
    content = {
        "config.json": {"model_type": "own", "auto_map": {"AutoConfig": "custom.Own"}},
        "modules.json": [{"idx": 0, "name": "0", "path": "", "type": "custom.Own"}],
    }
    (folder / file).write_text(json.dumps(content[file]))
    status, _, error = attempt("--teacher", folder, input=records(30))
    assert (status, "needs no code of its own" in error, trace.exists()) == (2, True, False)
