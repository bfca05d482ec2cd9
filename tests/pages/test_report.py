import dataclasses
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect

from han_model.checkpoint import Calibration, load_checkpoint
from pipeline import label_corpus
from pipeline.report import make_report
from tests.pages.markup import ELEMENT, MARKUP, fits_the_width, least_contrast
from tests.support import document, random_checkpoint, read_rows, records, run_records, write_jsonl

STORED = Path(__file__).parents[1] / "stored" / "format_1"


def saved(folder, *arguments):
    (path := folder / "report.html").write_text(make_report(folder, *arguments), "utf-8")
    return path


def labelled(corpus, model, **options):
    label_corpus(corpus, model, output := corpus.parent / "out", workers=1, **options)
    return output


@pytest.fixture(scope="module")
def model():
    """Trained on the tests' own words, and never trained again."""
    return STORED / "model"


@pytest.fixture(scope="module")
def nights(model, tmp_path_factory):
    """Two plain nights, and one with a file in a language that the model lacks."""
    root = tmp_path_factory.mktemp("nights")
    for night in range(3):
        rows = records(50, prefix=f"night{night}-")
        for number, row in enumerate(rows):
            row["stars"] = (2, 10)[row["label"] == "good"]
            row["text"] += " Zxqv wqkj vzzq xkcq." * (night == 2 and number >= 10)
            row["text"] += " Zeppelin." * (number == 7)
        write_jsonl(root / f"{night}/plain.jsonl", rows[:10])
        write_jsonl(root / f"{night}/{'odd' if night == 2 else 'more'}.jsonl", rows[10:])
        labelled(root / str(night), model, keep=("text", "stars"))
    return root / "out"


def shown(page, prefix=""):
    while page.locator(f"#{prefix}more").is_visible():
        page.click(f"#{prefix}more")
    return page.locator(f"#{prefix}cards .name").all_inner_texts()


def test_search_and_filters_choose_the_right_documents(nights, visit):
    page, rows = visit(saved(nights)), read_rows(nights)
    assert page.locator("#cards .name").count() < len(rows)
    assert sorted(shown(page)) == [row["id"] for row in rows]

    page.fill("#search", "ZEPPELIN")
    assert sorted(shown(page)) == ["night0-7", "night1-7", "night2-7"]
    page.select_option("#run", index=1)
    assert shown(page) == ["night2-7"]
    page.fill("#search", "zeppelin absent")
    assert (shown(page), page.inner_text("#matches")) == ([], "0 of 150 match")

    page.fill("#search", "")
    page.select_option("#run", "")
    page.select_option("#label", label="bad")
    assert sorted(shown(page)) == [row["id"] for row in rows if row["label"] == "bad"]
    page.select_option("#label", "")
    confidence = {row["id"]: row["confidence"] for row in rows}
    page.select_option("#kind", "doubtful")
    assert [confidence[name] for name in shown(page)] == sorted(confidence.values())[:15]


def test_a_words_attention_is_drawn_for_each_value_of_a_field(nights, visit):
    page, rows = visit(saved(nights, ["Superb", "nowhere"], "stars")), read_rows(nights)
    good = [row for row in rows if row["stars"] == 10]
    count = sum("superb" in [word["text"].lower() for word in row["top_words"]] for row in good)
    assert page.input_value("#word") == "superb"
    assert page.locator("#spread h3 bdi").all_inner_texts() == ["2", "10"]
    assert page.locator("#spread h3 span").all_inner_texts() == ["in 0.0%", f"in {count / 75:.1%}"]
    assert max(column.bounding_box()["height"] for column in page.locator("#spread i").all()) > 50

    page.select_option("#word", "nowhere")
    assert "No document" in page.inner_text("#spread")
    page.locator(".chips button").first.click()
    assert page.input_value("#word") == page.locator(".chips bdi").first.inner_text()
    assert page.locator("#spread figure").count() == 2


@pytest.mark.parametrize("width", [360, 1100])
def test_drift_is_named_and_ringed(nights, visit, width):
    page = visit(saved(nights), width)
    assert "unknown words" in page.inner_text("#drift")
    assert page.locator(".trend", has_text="Unknown words").locator('circle[r="6"]').count() >= 1
    assert fits_the_width(page)


def test_the_page_can_be_read_without_scripts(nights, visit):
    assert visit(saved(nights), java_script_enabled=False).locator(".document").count() == 150


@pytest.mark.parametrize("multi_label", [False, True])
def test_markup_stays_text_and_fits_a_phone(visit, tmp_path, multi_label):
    rng, output = random.Random(0), tmp_path / f"out{ELEMENT}"
    random_checkpoint([MARKUP, MARKUP + "x" * 60], multi_label=multi_label).save(tmp_path / "model")
    for night in range(2):
        texts = [f"{MARKUP} {document(rng, 'good')} {'w' * 300}" for _ in range(40)]
        rows = [{"id": MARKUP, "text": text, "kind": MARKUP} for text in [*texts, [MARKUP]]]
        corpus = write_jsonl(tmp_path / f"{night}{ELEMENT}.jsonl", rows)
        label_corpus(corpus, tmp_path / "model", output, keep=("text", "kind"), workers=1)
    page = visit(saved(output, [MARKUP[:30]], "kind"), width=360)
    assert page.locator("u").count() == 0
    assert ELEMENT in page.title()
    for part in ("h1", ".reject .source", ".document .source", ".reject pre"):
        assert ELEMENT in page.locator(part).first.inner_text()
    for part in (".name", ".sides .for", ".document", ".shares", ".trend h3", "#label"):
        assert MARKUP in page.locator(part).first.inner_text()
    page.select_option("#word", MARKUP[:30])
    page.select_option("#word", "superb")
    assert page.inner_text("#spread bdi") == MARKUP
    page.select_option("#label", index=1)
    assert shown(page)
    assert fits_the_width(page)


def test_the_most_confident_are_those_of_every_row(nights, visit, monkeypatch):
    monkeypatch.setattr("pipeline.report.documents._RANDOM", 5)
    page, rows = visit(saved(nights)), read_rows(nights)
    confidence = {row["id"]: row["confidence"] for row in rows}
    page.select_option("#kind", "sure")
    assert [confidence[name] for name in shown(page)] == sorted(confidence.values())[:-16:-1]
    for label in ("good", "bad"):
        page.select_option("#label", label=label)
        own = sorted((row["confidence"] for row in rows if row["label"] == label), reverse=True)
        found = [confidence[name] for name in shown(page)]
        assert found == own[: max(len(found), 1)]


def test_the_results_are_those_of_the_controls_after_back_and_forward(nights, visit):
    page = visit(saved(nights))
    page.fill("#search", "zeppelin")
    page.select_option("#word", "superb")
    page.goto("about:blank")
    for move in (page.go_back, page.go_forward, page.go_back):
        move()
    expect(page.locator("#matches")).to_have_text("3 of 150 match")
    assert page.input_value("#search") == "zeppelin"
    drawn = page.inner_html("#spread")
    page.dispatch_event("#word", "input")
    assert page.inner_html("#spread") == drawn


def test_runs_of_one_minute_can_be_told_apart(nights, visit):
    page, latest_first = visit(saved(nights)), run_records(nights)[::-1]
    for names in (page.locator("td.run"), page.locator("#run option:not([value=''])")):
        for name, record in zip(names.all_inner_texts(), latest_first, strict=True):
            day, _, tag = record["run_id"].partition("-")
            assert f"{day[9:11]}:{day[11:13]}:{day[13:15]}" in name and tag in name


def test_drift_names_the_file_that_it_comes_from(nights, visit):
    page = visit(saved(nights))
    notice = page.locator("#drift li", has_text="unknown words")
    assert [Path(name).name for name in notice.locator(".file").all_inner_texts()] == ["odd.jsonl"]
    odd = [row["unknown_share"] for row in read_rows(nights) if row["source"].endswith("odd.jsonl")]
    assert f"{sum(odd) / 40:.1%} in 40 documents" in notice.inner_text()
    assert f"runs/{run_records(nights)[-1]['run_id']}.json" in page.inner_text("#drift")


def test_a_class_of_one_document_does_not_flatten_the_others(model, visit, tmp_path):
    texts = [("Superb film." if n % 5 == 0 else "Dull film.", "many") for n in range(60)]
    rows = [{"text": text, "kind": kind} for text, kind in [*texts, ("Superb film.", "lone")]]
    output = labelled(write_jsonl(tmp_path / "in.jsonl", rows), model, keep=("kind",))
    lone, many = visit(saved(output, ["superb"], "kind")).locator("#spread figure").all()
    for figure, size in (lone, "1 of 1 document"), (many, "12 of 60 documents"):
        tallest = max(column.bounding_box()["height"] for column in figure.locator("i").all())
        assert tallest == pytest.approx(figure.locator(".columns").bounding_box()["height"], abs=2)
        assert size in figure.inner_text()
    assert (lone.get_attribute("class"), many.get_attribute("class")) == ("few", "")


def test_rejects_show_the_latest_and_say_where_the_rest_are(model, visit, tmp_path):
    blank = [{"id": f"old{n}", "text": ""} for n in range(5)]
    labelled(write_jsonl(tmp_path / "old.jsonl", [*records(60), *blank]), model)
    lines = write_jsonl(tmp_path / "new.jsonl", [*records(30), {"id": "line", "text": ""}])
    labelled(lines, model)
    table = pa.table({"id": ["fine", "cell"], "text": ["Superb film.", ""]})
    pq.write_table(table, tmp_path / "new.parquet")
    page = visit(saved(output := labelled(tmp_path / "new.parquet", model)))
    first, second, third = page.locator(".reject .source").all_inner_texts()
    assert first.endswith("new.parquet, at row index 1, id cell")
    offset = lines.read_bytes().index(b'{"id": "line"')
    assert second.endswith(f"new.jsonl, at byte {offset:,}, id line")
    assert third.endswith("old4")
    said = page.inner_text("#rejects")
    assert "latest 3 of 7" in said and str(output / "rejects") in said
    assert re.search(r"5 in \S*old.jsonl", said)


def test_search_reaches_past_the_cut_and_marks_its_hits(model, visit, tmp_path):
    texts = ["A superb film (İ) with don't-care music.", f"The {'w' * 1200} Zeppelin-like film."]
    rows = [{"id": f"n{n}", "text": text} for n, text in enumerate(texts)]
    page = visit(saved(labelled(write_jsonl(tmp_path / "in.jsonl", rows), model, keep=("text",))))
    assert "zeppelin" not in "".join(page.locator(".line").all_inner_texts()).lower()
    page.fill("#search", "zeppelin-LIKE")
    assert shown(page) == ["n1"]
    assert page.locator(".unseen .hit").all_inner_texts() == ["Zeppelin-like"]

    page.fill("#search", "t-CARE (İ)")
    assert shown(page) == ["n0"]
    assert "".join(page.locator(".line .hit").all_inner_texts()) == "(İ)t-care"
    assert page.inner_text(".line p").startswith(texts[0])
    page.fill("#search", "")
    assert (len(shown(page)), page.locator(".hit, .unseen").count()) == (2, 0)


def test_an_unsure_document_shows_a_sentence_against_its_label(model, visit, tmp_path):
    # Calibrated to be unsure of everything.
    checkpoint = dataclasses.replace(load_checkpoint(model), calibration=Calibration(100))
    checkpoint.save(tmp_path / "unsure")
    rng = random.Random(0)
    mixed = [{"text": document(rng, *["good", "bad"] * 4)} for _ in range(30)]
    output = labelled(write_jsonl(tmp_path / "in.jsonl", mixed), tmp_path / "unsure")
    row = next(
        row
        for row in read_rows(output)
        if row["opposing_sentences"] and min(s["contribution"] for s in row["top_sentences"]) > 0
    )
    page = visit(saved(output))
    shown(page)
    card = page.locator(".document", has=page.get_by_text(row["id"], exact=True))
    against = card.locator(".line", has=page.locator(".bar.against")).locator("p")
    assert against.all_inner_texts() == [row["opposing_sentences"][0]["text"]]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_stands_out_from_its_background(nights, visit, scheme):
    page = visit(saved(nights), color_scheme=scheme)
    page.fill("#search", "film")
    assert page.locator("mark.s5").count() and page.locator(".hit").count()
    assert least_contrast(page) >= 4.5


def test_rows_from_before_words_had_contributions_are_shown_beside_later_ones(visit, tmp_path):
    output = shutil.copytree(STORED / "output", tmp_path / "out")
    headings = ".document .words > :first-child"
    assert visit(saved(output)).locator(headings).all_inner_texts() == ["Top words"] * 6
    corpus = write_jsonl(tmp_path / "in.jsonl", records(4, prefix="b"))
    page = visit(saved(labelled(corpus, STORED / "model", keep=("text",))))
    found = Counter(page.locator(headings).all_inner_texts())
    assert found == {"Top words": 6, "Decisive words": 4}
    assert page.locator(".chips button").count()


def test_each_of_several_models_has_its_part(model, visit, tmp_path):
    random_checkpoint("xyz").save(tmp_path / "other")
    corpus = write_jsonl(tmp_path / "in.jsonl", records(40))
    output = labelled(corpus, {"tone": model, "topic": tmp_path / "other"}, keep=("text",))
    page, rows = visit(saved(output), width=360), read_rows(output)
    assert page.is_visible("#tone-labels") and not page.is_visible("#topic-labels")
    for name in ("topic", "tone"):
        page.locator(".models a:visible", has_text=name).click()
        label = rows[0][f"{name}_label"]
        page.select_option(f"#{name}-label", label=label)
        expected = [row["id"] for row in rows if row[f"{name}_label"] == label]
        assert sorted(shown(page, f"{name}-")) == expected
        assert page.locator(".model:visible").count() == 1
        assert page.locator(f"#{name}-spread figure").count()
        assert fits_the_width(page)
    page.go_back()
    page.wait_for_selector("#topic-labels")
