# ruff: noqa: F811 - the fixtures are imported
"""Review sheets, out and back in, and what evaluation says about mistakes."""

import json
import random
import string
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from han_model import Classifier
from han_model.evaluation.metrics import compare, thresholds
from pipeline.cli.examples import LabelledFiles
from pipeline.formats import ReadOptions
from pipeline.output.export import review
from pipeline.output.export import rows as rows_module
from tests.job.exports import AWKWARD, export, fill_in, label, read_export  # noqa: F401 - fixtures
from tests.support import random_checkpoint, records, write_jsonl


def read(*inputs, fields=None, **options):
    files = LabelledFiles(inputs, ReadOptions(**options), fields)
    pairs = [
        pair for texts, labels in files() for pair in zip(texts.to_pylist(), labels, strict=True)
    ]
    return pairs, files


def unrelated(count):
    rng = random.Random(0)
    return ["".join(rng.choices(string.ascii_lowercase + "    ", k=80)) for _ in range(count)]


def test_labels_take_turns_and_then_the_narrowest_margins_win():
    labels = np.array([0] * 20 + [1] * 10 + [2])
    chosen = review.pick(np.arange(31) / 31, labels, unrelated(31).__getitem__, 10)
    assert sorted(chosen) == [*range(7), 20, 21, 30]
    assert (
        len(review.pick(np.arange(31) / 31, labels, [*unrelated(30), None].__getitem__, 99)) == 30
    )


def test_near_copies_are_passed_over():
    long = " ".join(random.Random(0).choices([a + b for a in "abcdefgh" for b in "aeiou"], k=400))
    groups = [
        ["Where is my order 1234?", "where is my ORDER #99"],
        [
            "Hello Ann, my new card has not come in the post yet",
            "Hello Bo, my new card has not come in the post yet!",
        ],
        ["Where is my card?"],
        ["这家酒店的房间很干净，服务也很好", "这家酒店的房间很干净，服务也很好啊"],
        [long, f"Forwarded: {long[40:]}"],
        ["123"],
        ["456"],
    ]
    texts = [text for group in groups for text in group]
    chosen = review.pick(np.arange(len(texts)), np.zeros(len(texts)), texts.__getitem__, 99)
    assert [texts[row] for row in chosen] == [group[0] for group in groups]


def test_a_sheet_has_unsure_rows_of_every_label_however_many_copies(label, export, monkeypatch):
    random_checkpoint(list("abc"), seed=1).save("three")
    corpus = records(90)
    rows = label(corpus, models=["three"])
    doubt = min(rows, key=lambda row: row["scores"][0]["score"] - row["scores"][1]["score"])
    text = next(one["text"] for one in corpus if one["id"] == doubt["id"])
    label([*corpus, *({"id": f"copy{n}", "text": text} for n in range(200))], models=["three"])
    monkeypatch.setattr(rows_module, "_BATCH_ROWS", 16)
    monkeypatch.setattr(review, "_FEWEST_CANDIDATES", 1)
    monkeypatch.setattr(review, "_CANDIDATES_A_ROW", 3)
    found = export("review.csv", "--least_confident=12")
    assert list(found[0])[:5] == ["id", "text", "predicted_label", "correct_label", "confidence"]
    assert (len(found), Counter(row["text"] for row in found)[text]) == (12, 1)
    assert {row["correct_label"] for row in found} == {""}
    assert {row["predicted_label"] for row in found} == {row["label"] for row in rows}
    confidence = [float(row["confidence"]) for row in read_export("review.csv")]
    assert confidence == sorted(confidence)
    assert np.mean(confidence) < np.mean([row["confidence"] for row in rows])
    assert len(export("few.csv", "--least_confident=12", "--where=id LIKE 'copy%'")) == 1
    assert "near copies" in export.printed
    assert export("none.xlsx", "--least_confident=12", "--where=false") == []


def test_a_sheet_needs_text(label, han):
    label(records(3))
    Path("in.jsonl").unlink()
    status, _, error = han("export", "out", "--to=a.csv", "--least_confident=2")
    assert (status, "--keep text" in error) == (2, True)


@pytest.mark.parametrize("name", ["review.csv", "review.xlsx"])
def test_a_sheet_comes_back_beside_files_with_other_fields(label, export, han, name):
    texts = {**AWKWARD, "controls": "a\r\nmusic\x0b_x0041_ ending"}
    label([{"id": id, "text": text, "tone": "old"} for id, text in texts.items()], "--keep=tone")
    assert len(export(name, "--least_confident=99")) == len(texts)
    fill_in(name, {"007": " good ", "-5": "bad", "1-2": " "})
    Path("train.csv").write_text(f'x,"{texts["007"]}",bad\ny,{texts["1e5"]},odd\n')
    options = {"text_fields": ("body",), "id_field": "key", "columns": ("key", "body", "tone")}
    pairs, files = read("train.csv", name, fields="tone", **options)
    given = {"007": "good", "-5": "bad"}
    expected = [(texts["1e5"], "odd"), *((text, given.get(id)) for id, text in texts.items())]
    assert Counter(pairs) == Counter(expected)
    assert (files.conflicts, files.rows) == (1, len(pairs) + files.rejected.total())
    assert f"Review sheet {name}: 2 of {len(texts)} rows filled in" in files.notes()

    status, _, error = han("export", "out", "--to", name, "--least_confident=9")
    assert (status, "with corrections in it (2)" in error) == (2, True)


def test_a_sheet_survives_a_spreadsheet_of_another_locale(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "ID;Text;Correct_Label\r\n7;'=dull;bad\r\n;;\r\n8;Odd;\r\n"
    )
    assert read(path)[0] == [("=dull", "bad"), ("Odd", None)]


def test_what_was_typed_is_spelt_as_in_the_other_files(tmp_path):
    names = ["sport", "True", "Home, Garden", "food"]
    first = write_jsonl(tmp_path / "a.jsonl", [{"text": "A.", "label": name} for name in names])
    typed = ["Sport ", "TRUE", "home, garden", "Food,SPORT", "sprot"]
    rows = [
        {"text": "B.", "label": "guess", "runner_up": "x", "correct_label": one} for one in typed
    ]
    pairs, files = read(first, write_jsonl(tmp_path / "b.jsonl", rows))
    assert [label for _, label in pairs[4:]] == [*names[:3], "food; sport", "sprot"]
    assert "Labels that only a review sheet has, perhaps mistyped: ['sprot']" in files.notes()


def test_a_column_that_only_has_a_sheets_name_is_not_the_label(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "A.", "label": "x", "correct_label": "y"}])
    assert read(path)[0] == [("A.", "x")]


@pytest.mark.parametrize(
    "first, second, labels, conflicts",
    [
        ((1, "A b", "x"), (1, "A\r\nb ", "y"), ["y"], 1),
        ((1, "A", "1"), (1, "A", "1.0"), ["1.0"], 0),
        ((1, "A", "x"), (1, "A", None), ["x", None], 0),
        ((1, "A", "x"), (1, "B", "y"), ["x", "y"], 0),
        ((1, "A", "x"), (2, "A", "y"), ["x", "y"], 0),
        ((None, "A", "x"), (None, "A", "y"), ["y"], 1),
        ((None, "A", "x"), (None, "A", "x"), ["x", "x"], 0),
    ],
)
def test_the_later_file_wins(tmp_path, first, second, labels, conflicts):
    paths = [
        write_jsonl(tmp_path / name, [dict(zip(("id", "text", "label"), row, strict=True))])
        for name, row in (("z.jsonl", first), ("a.jsonl", second))
    ]
    pairs, files = read(*paths)
    assert ([label for _, label in pairs], files.conflicts) == (labels, conflicts)


def test_the_shards_of_one_corpus_do_not_correct_each_other(tmp_path):
    for name in "xy":
        write_jsonl(tmp_path / f"{name}.jsonl", [{"text": "Thanks", "label": name}] * 2)
    assert [label for _, label in read(tmp_path)[0]] == list("xxyy")


def test_errors_are_listed_surest_first_and_can_be_mended_there(han, tiny_model, tmp_path):
    corpus = [{"id": "none", "text": "A film."}, *records(40)]
    test, errors = write_jsonl(tmp_path / "test.jsonl", corpus), tmp_path / "errors.csv"
    call = "evaluate", "--input", test, "--model", tiny_model
    assert "99% accuracy: no threshold" in han(*call, "--errors", errors)[1]
    found = Classifier.load(tiny_model, "cpu").predict(row["text"] for row in corpus[1:])
    wrong = [
        pair for pair in zip(found, corpus[1:], strict=True) if pair[0].label != pair[1]["label"]
    ]
    wrong.sort(key=lambda pair: -pair[0].confidence)
    assert [
        (row["id"], row["input_label"], row["predicted_label"]) for row in read_export(errors)
    ] == [(row["id"], row["label"], one.label) for one, row in wrong]

    fill_in(errors, {row["id"]: one.label for one, row in wrong})
    scores = json.loads(
        han(*call, "--input", errors, "--json", "--errors", tmp_path / "no.xlsx")[1]
    )
    assert (scores["documents"], scores["accuracy"], scores["conflicts"]) == (40, 1, len(wrong))
    assert read_export(tmp_path / "no.xlsx") == []
    assert "one of the inputs" in han(*call, "--errors", test)[2]


def test_a_score_models_errors_are_the_widest_first(han, tmp_path):
    model = Path(__file__).parent.parent / "stored/model_format_2"
    corpus = [{**row, "label": n % 7} for n, row in enumerate(records(20))]
    test, errors = write_jsonl(tmp_path / "test.jsonl", corpus), tmp_path / "errors.jsonl"
    printed = han(
        "evaluate", "--input", test, "--model", model, "--model", model, "--errors", errors
    )[1]
    assert "could be chance (p = 1)" in printed
    rows = read_export(errors)
    gaps = [abs(row["score"] - float(row["input_label"])) for row in rows[: len(rows) // 2]]
    assert len(gaps) > 5 and gaps == sorted(gaps, reverse=True)


def test_each_threshold_is_the_lowest_that_reaches_its_accuracy():
    confidence = (np.arange(100) / 100 + 0.0005).astype(np.float32)
    right = np.arange(100) >= 20
    right[70] = False
    found = thresholds(confidence, right)
    assert [row["min_confidence"] for row in found] == [0.121, 0.161, 0.701]
    for row in found:
        kept = confidence >= row["min_confidence"]
        assert (row["coverage"], row["accuracy"]) == (kept.mean(), right[kept].mean())
    assert thresholds(confidence, np.arange(100) > 95)[0]["min_confidence"] is None


def test_a_difference_is_beyond_chance_only_with_enough_documents():
    def errors(won, lost):
        return np.array([[1, 0]] * won + [[0, 1]] * lost + [[1, 1], [np.nan, np.nan]] * 50).T

    found = compare(*errors(5, 0), scored=False)
    assert (found["p_value"], found["beyond_chance"], found["documents"]) == (2 / 2**5, False, 55)
    assert compare(*errors(6, 0), scored=False)["beyond_chance"]
    assert compare(*errors(10, 40), scored=False)["gain"] == -0.3
    noise = np.random.default_rng(0).random((2, 200))
    assert [compare(noise[0] + n, noise[1], True)["beyond_chance"] for n in (0, 0.2)] == [
        False,
        True,
    ]
