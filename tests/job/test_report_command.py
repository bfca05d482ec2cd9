import dataclasses
import re
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from han_model.checkpoint import load_checkpoint
from pipeline.output import files
from pipeline.output.folder import Folder
from pipeline.report import documents, make_report, page, row_groups, survey, words
from pipeline.report.origins import origins
from pipeline.report.rejects import Rejects
from tests.support import random_checkpoint, read_rows, records, write_jsonl

TRAINED = Path(__file__).parents[1] / "stored" / "format_1" / "model"  # on `records`


@pytest.fixture
def two_nights(label, corpus, output, small_units, monkeypatch):
    """Several files a night, of several row groups each."""
    monkeypatch.setattr(files, "_ROW_GROUP_BYTES", 1)
    monkeypatch.setattr(row_groups, "_BATCH_ROWS", 4)
    for night, size in enumerate([150, 90]):
        rows = records(size, prefix=f"n{night}-") + [{"text": ""}] * (5 - night)
        write_jsonl(corpus / f"{night}.jsonl", rows)
        label(keep=("label",))
    label(keep=("label",))  # a night with nothing new is no row of the report
    return Folder(str(output))


def survey_of(folder):
    return survey.Survey(folder, folder.records())


def test_the_figures_are_those_of_every_row(two_nights, output, monkeypatch):
    monkeypatch.setattr(survey, "LEAST_CONFIDENT", 9)
    monkeypatch.setattr(survey, "MOST_CONFIDENT", 5)
    monkeypatch.setattr(documents, "_RANDOM", 20)
    found, rows = survey_of(two_nights), read_rows(output)
    assert len(found.groups) > len(two_nights.units("labels")) > 2
    rejects = Rejects(two_nights, two_nights.records())
    assert [(run.tally.counts["labelled"], rejects.by_run[run.run_id]) for run in found.runs] == [
        (150, 5),
        (90, 4),
    ]
    assert found.total.labels == Counter(row["label"] for row in rows)
    confidence = [row["confidence"] for row in rows]
    assert found.total.mean("confidence") == pytest.approx(np.mean(confidence))
    assert found.confidence.tolist() == np.histogram(confidence, 20, (0, 1))[0].tolist()
    assert (rejects.reasons, len(rejects.examples["empty_text"])) == ({"empty_text": 9}, 3)

    shown = documents.sample_documents(found, list(found.total.labels))
    assert 20 <= len(shown) <= 36
    for kind, expected in ("doubtful", sorted(confidence)[:9]), ("sure", sorted(confidence)[-5:]):
        assert sorted(one.figure.confidence for one in shown if kind in one.kinds) == expected


def test_words_are_counted_by_class_and_sampled_in_a_large_folder(two_nights, output, monkeypatch):
    found = survey_of(two_nights)
    expected = np.zeros((2, len(words.EDGES) + 1), int)
    for row in read_rows(output):
        for word in row["top_words"]:
            bin = sum(word["attention"] >= edge for edge in words.EDGES)
            expected[int(row["input_label"] == "good"), bin] += word["text"].lower() == "film"
    spread = words.Words(found, "input_label").spread(["FILM"])
    assert spread["classes"] == [["bad", 120], ["good", 120]]
    assert spread["words"][0] == ["film", expected.tolist()]

    monkeypatch.setattr(words, "_ROWS_READ", 180)
    monkeypatch.setattr(words, "_WORDS_KEPT", 900)
    sampled = words.Words(found, "input_label")
    assert 60 < sampled.documents < 130
    assert min(size for _, size in sampled.spread([])["classes"]) > 15


def test_telling_words_are_those_of_one_class_alone_that_speak_for_it(label, corpus, output):
    texts = ["The film was superb, moving, clever, dull.", "The film was clumsy, tedious."] * 10
    write_jsonl(corpus / "a.jsonl", [{"text": text} for text in texts])
    label(model=TRAINED)
    telling = words.Words(survey_of(Folder(str(output))), "label").telling(["good", "bad"])
    assert sorted(telling["good"]) == [("clever", 1), ("moving", 1), ("superb", 1)]
    assert sorted(telling["bad"]) == [("clumsy", 1), ("tedious", 1)]


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_shift_in_a_label_is_traced_to_its_file(label, corpus, output, multi_label):
    checkpoint = dataclasses.replace(load_checkpoint(TRAINED), multi_label=multi_label)
    checkpoint.save(model := corpus.parent / "model")
    write_jsonl(corpus / "even.jsonl", records(60))
    write_jsonl(corpus / "skewed.jsonl", records(20, labels=("good",)))
    label(model=model)
    found = survey_of(Folder(str(output)))
    for name, value, share in ("good", 0.625, 1), ("bad", 0.375, 0):
        shift = {"measure": "label_share", "label": name, "value": value, "baseline": 0.5}
        named = [(str(corpus / "skewed.jsonl"), 20, share)]
        assert origins(found, found.runs[0].run_id, shift) == (named, 2)
    mix = {"measure": "label_mix", "label": None, "value": 0.2, "baseline": 0.1}
    assert [one[1:] for one in origins(found, found.runs[0].run_id, mix)[0]] == [
        (60, None),
        (20, None),
    ]


def test_each_model_is_reported_on_the_rows_that_it_labelled(label, corpus, output, tiny_model):
    scored = dataclasses.replace(random_checkpoint("135"), scored=True)
    scored.save(stars := corpus.parent / "stars")
    write_jsonl(corpus / "a.jsonl", records(7))
    label()
    write_jsonl(corpus / "b.jsonl", records(5, prefix="b"))
    label(model={"tone": tiny_model, "stars": stars}, relabel="none")
    _, *parts = make_report(output, by="tone_label").split('<div class="model" ')
    found = {part.split('"')[1]: (part.count("<article"), part.count(">score ")) for part in parts}
    assert found == {"-model": (7, 0), "tone-model": (5, 0), "stars-model": (5, 5)}


def test_long_documents_do_not_swell_the_page(label, corpus, output, monkeypatch):
    write_jsonl(corpus / "a.jsonl", [{"id": "i" * 50_000, "text": "<dull> film. " * 5000}] * 12)
    label(keep=("text",))
    assert len(whole := make_report(output)) < 150_000
    monkeypatch.setattr(page, "_DOCUMENT_BYTES", 20_000)
    assert 0 < make_report(output).count("<article") < whole.count("<article") == 12


@pytest.mark.parametrize(
    "options",
    [{"attention": "none"}, {"attention": "full"}, {"min_confidence": 1}],
)
def test_any_settings_give_a_report(han, label, corpus, output, tmp_path, options):
    random_checkpoint("abcd", multi_label="min_confidence" in options).save(tmp_path / "model")
    write_jsonl(corpus / "a.jsonl", records(20))
    label(model=tmp_path / "model", **options)
    assert han("report", output)[:2] == (0, f"Wrote {output}/report.html\n")
    assert (output / "report.html").read_text("utf-8").count("<article") == 20


def test_a_run_with_only_rejects_shows_them(label, corpus, output):
    write_jsonl(corpus / "a.jsonl", [{"text": ""}])
    label()
    assert re.search("no record was labelled.*empty_text", make_report(output), re.S)


def test_a_reject_in_a_workbook_is_placed_by_sheet_and_row(label, corpus, output):
    book = openpyxl.Workbook()
    for sheet, second in (book.active, "Superb."), (book.create_sheet(), None):
        for row in ("id", "text"), ("a", "Dull film."), ("b", second):
            sheet.append(row)
    corpus.mkdir()
    book.save(corpus / "a.xlsx")
    label()
    assert "at row 3 of sheet 2, id <bdi>b<" in make_report(output)


def test_an_unfinished_or_damaged_folder_says_so(han, two_nights, output):
    assert "not finished" not in make_report(output)
    (output / "_SUCCESS").unlink()
    first, *others = sorted(output.glob("runs/*"))
    first.write_text("{")
    for record in others:
        record.unlink()
    assert re.search("not finished.*>240<.*record is damaged", make_report(output), re.S)

    assert "(kept: input_label)" in han("report", output, "--by", "stars")[2]
    assert han("report", output, "--by", "scores")[0] == 2
    assert han("report", output / "absent")[0] == han("report", output / "_han/ledger")[0] == 2
    (broken := next(output.glob("labels/*"))).write_bytes(b"PAR1")
    status, _, error = han("report", output)
    assert (status, broken.name in error) == (1, True)
