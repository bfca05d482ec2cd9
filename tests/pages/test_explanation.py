from pathlib import Path

import pytest

from han_model import Classifier
from han_model.display.words import decisive_words
from tests.pages.markup import ELEMENT, MARKUP, fits_the_width, least_contrast
from tests.support import example_texts, random_checkpoint, write_jsonl

MIXED = "A superb, moving film. The ending was dull and clumsy. Quite strange music."


def test_bars_point_the_way_of_each_contribution_and_top_words_are_darkest(han, visit, tmp_path):
    model = Path(__file__).parents[1] / "stored" / "format_1" / "model"
    text = "The actor is superb and the music is moving. " * 3 + "The story was dull, very tedious."
    assert han("explain", "--model", model, text, "--html", tmp_path / "page.html")[0] == 0
    page = visit(tmp_path / "page.html")
    (found,) = Classifier.load(model, "cpu").predict([text], attention="full")
    assert page.locator(".label").inner_text() == found.label
    widest = max(abs(sentence.contribution) for sentence in found.sentences)
    for line, sentence in zip(page.locator(".line").all(), found.sentences, strict=True):
        assert line.locator("p").inner_text().startswith(text[sentence.start : sentence.end])
        track, bar = line.locator(".bar").bounding_box(), line.locator(".bar i").bounding_box()
        reach = 2 * (bar["x"] - track["x"]) + bar["width"] - track["width"]
        assert reach == pytest.approx(sentence.contribution / widest * track["width"] / 2, abs=1.5)
    assert found.top_words[0].text in page.locator("mark.s5").all_inner_texts()
    first = page.locator(".line").nth(found.top_sentences[0].index)
    assert first.locator(".rank").inner_text() == "1"


@pytest.mark.parametrize("multi_label", [False, True])
def test_markup_stays_text_and_fits_a_phone(han, visit, tmp_path, multi_label):
    labels = [MARKUP, MARKUP + "x" * 60]
    random_checkpoint(labels, multi_label=multi_label).save(tmp_path / "model")
    rows = [{"id": MARKUP, "text": f"Superb {ELEMENT} {MARKUP} film " + "w" * 300}]
    corpus, html = write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "page.html"
    han("explain", "--model", tmp_path / "model", "--input", corpus, "--html", html)
    page = visit(html, width=360)
    assert page.locator("u, script").count() == 0
    for part in (".name", ".sides .for"):
        assert MARKUP in page.locator(part).first.inner_text()
    assert ELEMENT in page.locator(".line p").first.inner_text()
    assert fits_the_width(page)


def test_a_notebook_shows_the_figure_and_keeps_its_own_styles(visit, tmp_path):
    (found,) = Classifier(random_checkpoint(), "cpu").predict([example_texts()[0]], top_sentences=1)
    host = (
        '<meta charset="utf-8"><p class="card label line for key"><mark class="s1">mine</mark></p>'
    )
    styles = "nodes => nodes.slice(0, 3).map(node => [...getComputedStyle(node)].map(name => \
        /height|block-size|origin/.test(name) || getComputedStyle(node).getPropertyValue(name)))"
    seen = []
    for name, content in ("bare", host), ("notebook", host + found._repr_html_()):
        (path := tmp_path / f"{name}.html").write_text(content, "utf-8")
        page = visit(path)
        seen.append(page.locator("body, p, mark").evaluate_all(styles))
    assert seen[0] == seen[1]
    assert page.locator(".han .bar").count() == 1
    assert page.locator(".han .plain").count() >= 1


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_key_and_the_decisive_words_come_first_and_all_is_legible(visit, tmp_path, scheme):
    (found,) = Classifier(random_checkpoint(), "cpu").predict([MIXED], attention="full")
    (tmp_path / "page.html").write_text(found.to_html(), "utf-8")
    page = visit(tmp_path / "page.html", color_scheme=scheme)
    parts = ".key", ".verdict", ".words", ".line"
    tops = [page.locator(part).first.bounding_box()["y"] for part in parts]
    assert tops == sorted(tops)

    decisive = decisive_words(found.to_dict()["top_words"])
    assert decisive[0]["contribution"] == max(word.contribution for word in found.top_words)
    assert page.locator(".word bdi").all_inner_texts() == [word["text"] for word in decisive]
    for side, sign in ("for", 1), ("against", -1):
        expected = sorted(word["text"] for word in decisive if sign * word["contribution"] > 0)
        assert sorted(page.locator(f".line mark.{side}").all_inner_texts()) == expected != []
    assert page.locator("mark.s5").count()
    assert least_contrast(page) >= 4.5
