"""Each way to save labels, from the file to the classes that training would learn."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from han_model.checkpoint import load_checkpoint
from han_model.evaluation.targets import make_targets
from han_model.training.data import batches, folds
from pipeline.cli.examples import LabelledFiles
from pipeline.formats import ReadOptions
from tests.support import CUES, random_checkpoint, records, write_jsonl

NAMES = ["food", "sport", "travel"]
MARKS = [[1, 0, 0], [0, 1, 1], [0, 1, 0], [1, 1, 0]] * 2
TEXTS = [f"Text {n}." for n in range(len(MARKS))]


def counts(path, fields=None):
    labels = [one for _, some in LabelledFiles(path, ReadOptions(), fields)() for one in some]
    targets = make_targets(labels)
    found = dict(zip(targets.classes, targets.examples(), strict=True))
    return found, targets.multi_label, int((~targets.labelled).sum())


@pytest.mark.parametrize("ending", ["csv", "parquet", "xlsx"])
def test_columns_lists_and_objects_as_pandas_saves_them(tmp_path, ending):
    frame = pd.DataFrame(MARKS, columns=NAMES).astype({"sport": bool, "travel": float})
    frame = frame.assign(
        text=TEXTS,
        hot=MARKS,
        names=[[name for name, has in zip(NAMES, row, strict=True) if has] for row in MARKS],
        cats=[dict(zip(NAMES, map(float, row), strict=True)) for row in MARKS],
    )
    frame.to_parquet(tmp_path / "first.parquet")
    frame["arrays"] = pd.read_parquet(tmp_path / "first.parquet")["names"]
    path = tmp_path / f"a.{ending}"
    getattr(frame, f"to_{ending}".replace("xlsx", "excel"))(path)
    for fields in (NAMES, "names", "arrays", "cats"):
        assert counts(path, fields) == ({"food": 4, "sport": 6, "travel": 2}, True, 0)
    assert counts(path, "hot") == ({"0": 4, "1": 6, "2": 2}, True, 0)


def test_integers_floats_and_gaps_in_one_folder(tmp_path):
    pd.DataFrame({"text": TEXTS, "label": [0, 1] * 4}).to_csv(tmp_path / "a.csv")
    pd.DataFrame({"text": TEXTS, "label": [0, 1, 1, None] * 2}).to_parquet(tmp_path / "b.parquet")
    assert counts(tmp_path) == ({"0": 6, "1": 8}, False, 2)


def test_a_datasets_own_ways_to_give_classes(tmp_path):
    features = {"label": {"names": NAMES[:2], "_type": "ClassLabel"}}
    about = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"text": TEXTS[:5], "label": [0, 0, 1, 1, -1]}, metadata=about)
    pq.write_table(table, tmp_path / "hub.parquet")
    (tmp_path / "r.csv").write_text(
        '"text","label"\n' + '"a","food"\n"b","sport"\n' * 2 + '"c",NA\n'
    )
    (tmp_path / "fast.txt").write_text("__label__food a\n__label__sport b\n" * 2)
    for name in NAMES[:2]:
        write_jsonl(tmp_path / f"hive/label={name}/a.jsonl", [{"text": name}] * 2)
        (folder := tmp_path / "folders" / name).mkdir(parents=True)
        for file in ("a.txt", "b.txt"):
            (folder / file).write_text(f"{name} {file}")
    gaps = {"hub.parquet": 1, "r.csv": 1, "fast.txt": 0, "hive": 0, "folders": 0}
    for name, unlabelled in gaps.items():
        assert counts(tmp_path / name) == ({"food": 2, "sport": 2}, False, unlabelled), name


@pytest.mark.parametrize(
    "classes, labels", [(["False", "True"], [False, True]), (["0.0", "1.0"], [0, 1])]
)
def test_evaluation_takes_another_spelling_of_the_models_labels(han, tmp_path, classes, labels):
    random_checkpoint(classes).save(tmp_path / "model")

    def scores(names):
        rows = [{**row, "label": names[row["label"] == "good"]} for row in records(20)]
        test = write_jsonl(tmp_path / "test.jsonl", rows)
        return json.loads(
            han("evaluate", "--input", test, "--model", tmp_path / "model", "--json")[1]
        )

    assert scores(labels) == scores(classes)


def test_classes_name_the_positions_without_a_teacher(han, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_FEWEST_STEPS", 40)
    monkeypatch.setattr(folds, "_ENOUGH_VALIDATION", 0)
    rows = records(150, labels=tuple(CUES))
    rows = [{**row, "label": [int(row["label"] == name) for name in CUES]} for row in rows]
    (names := tmp_path / "classes.txt").write_text("\n".join(CUES))
    given, model = ("--input", write_jsonl(tmp_path / "a.jsonl", rows)), tmp_path / "model"
    quick = "--hidden=16", "--embedding=32", "--max_rounds=3"
    assert han("train", *given, "--classes", names, "--output", model, *quick)[0] == 0
    assert (load_checkpoint(model).labels, load_checkpoint(model).multi_label) == (
        list(CUES),
        False,
    )
    assert json.loads(han("evaluate", *given, "--model", model, "--json")[1])["accuracy"] > 0.9
