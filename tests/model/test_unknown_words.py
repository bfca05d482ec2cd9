import dataclasses
import random

import pyarrow as pa
import pytest

from han_model import Classifier
from han_model.checkpoint import load_checkpoint
from han_model.evaluation.scoring import score_model
from han_model.text.punkt import Punkt
from han_model.text.segmenter import Segmenter
from tests.support import random_checkpoint

VOCABULARY = ["card", "cart", "transfer", "Überweisung", "don't", "to", "2024"]


@pytest.mark.parametrize(
    "written, read",
    [
        ("tranfer", "transfer"),
        ("transsfer", "transfer"),
        ("trensfer", "transfer"),
        ("TRANSFRE", "transfer"),
        ("uberweisung", "Überweisung"),
        ("dont", "don't"),
        ("carx", "card"),  # the commoner of two neighbours
        ("cart", "cart"),
        ("trnsfr", None),
        ("ot", None),
        ("2025", None),
        ("x" * 500, None),
    ],
)
def test_an_unknown_word_is_read_as_its_neighbour(written, read):
    segments = Segmenter(Punkt(), VOCABULARY, respelling=True)(pa.array([written]))
    assert [None, *VOCABULARY][segments.batch.ids.item()] == read


def test_random_words_agree_with_a_search_of_the_whole_vocabulary():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdé", k=rng.randrange(1, 8))) for _ in range(3000)]
    vocabulary = list(dict.fromkeys(words[:200]))

    def variants(word):
        return {word, *(word[:i] + word[i + 1 :] for i in range(len(word)) if len(word) >= 3)}

    known = list(enumerate(map(variants, vocabulary), 1))

    def expected(word):
        if word in vocabulary:
            return vocabulary.index(word) + 1
        own = variants(word) if len(word) >= 3 else set()
        return next((number for number, near in known if near & own), 0)

    segments = Segmenter(Punkt(), vocabulary, respelling=True)(pa.array([" ".join(words)]))
    assert segments.batch.ids.tolist() == list(map(expected, words))


def test_a_typo_changes_only_the_unknown_share():
    model = Classifier(random_checkpoint(), "cpu")
    right, typo = model.predict(["The tedious film.", "The tedoius film."])
    assert typo.scores == right.scores
    assert (right.unknown_share, typo.unknown_share) == (0, pytest.approx(1 / 3))


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_text_without_a_known_word_has_no_label(multi_label):
    model = Classifier(random_checkpoint(multi_label=multi_label), "cpu")
    *strange, partly = model.predict(["酒店很好.", "...", "酒店 film."])
    assert {(one.label, one.confidence, bool(one.labels)) for one in strange} == {(None, 0, False)}
    assert partly.label


def test_no_label_counts_as_an_error():
    model = Classifier(random_checkpoint(), "cpu")
    scores = score_model(model, lambda: [(pa.array(["酒店", "酒店"]), ["bad", "good"])])
    assert (scores["documents"], scores["accuracy"], scores["calibration_error"]) == (2, 0, 0)


def test_a_model_of_format_1_neither_respells_nor_abstains(tmp_path):
    dataclasses.replace(random_checkpoint(), format_version=1).save(tmp_path)
    typo, unknown = Classifier(load_checkpoint(tmp_path), "cpu").predict(["tedoius", "qqqqq"])
    assert (typo.scores, bool(unknown.label)) == (unknown.scores, True)
