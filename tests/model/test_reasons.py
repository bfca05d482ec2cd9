import dataclasses
import itertools
import json
import random

import numpy as np
import pyarrow as pa
import pytest

from han_model import Classifier
from han_model.checkpoint import Calibration
from han_model.display.figure import SHADES, draw, percent
from han_model.display.words import describe_words
from han_model.evaluation.faithfulness import RANKINGS, measure_faithfulness, rank_sentences, sample
from han_model.evaluation.profile import validation_profile
from han_model.summary import predictor, selection
from han_model.summary.options import SummaryOptions
from han_model.text.batch import Batch, concatenate, offsets_of
from tests.support import CUES, example_texts, random_checkpoint, sentence

WORDS = [cue for cues in CUES.values() for cue in cues]


def long_texts(count):
    rng = random.Random(0)
    # After "a", a full stop would mark an initial.
    made = [sentence(rng, rng.choice(WORDS)).replace(".", " film.") for _ in range(8 * count)]
    return [made[first : first + 8] for first in range(0, len(made), 8)]


def model_of(multi_label=False, **shape):
    return Classifier(random_checkpoint("abc", multi_label=multi_label, **shape), "cpu")


def logits_of(model, texts):
    return model.infer(model.segment(pa.array(texts)).batch).logits


def between_blanks(model, sentences):
    ids, bounds, documents = model.segment(pa.array(sentences)).batch
    return model.infer(Batch(ids, bounds.repeat(3)[1:-1], 3 * documents)).logits


@pytest.mark.parametrize("multi_label", [False, True])
def test_sentences_rank_by_what_they_say_alone_and_the_root_of_their_attention(multi_label):
    model = model_of(multi_label)
    for parts in long_texts(10):
        (found,) = model.predict([" ".join(parts)], attention="full")
        alone = between_blanks(model, parts) - model.checkpoint.weights["head.bias"].numpy()
        weights = np.sqrt([one.attention for one in found.sentences])
        for label in found.labels or [found.label]:
            rival = 0 if multi_label else alone[:, "abc".index(found.scores[1].label)]
            expected = np.argsort(-weights * (alone[:, "abc".index(label)] - rival))[:3]
            tops = [top for top in found.top_sentences if getattr(top, "label", label) == label]
            assert [top.index for top in tops] == expected.tolist()


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_slice_of_a_batch_gives_valid_columns_and_the_same_spans(multi_label):
    model, texts = model_of(multi_label), ["É " * 50, "", *example_texts()[:4], " ", "Ça va. Dull."]
    segments = model.segment(pa.array(texts)[1:])
    columns = model.summarise(segments, model.infer(segments.batch), SummaryOptions("full"))
    columns.validate(full=True)
    for text, row in zip(texts[1:], columns.to_pylist(), strict=True):
        assert bool(row["top_words"]) == bool(text.strip())
        for span in row["top_sentences"] + row["top_words"]:
            assert text[span["start"] : span["end"]] == span["text"]


@pytest.mark.parametrize("multi_label", [False, True])
def test_leaving_one_out_agrees_with_deleting_each_sentence_by_hand(multi_label):
    model, documents = model_of(multi_label), long_texts(8)
    texts = [" ".join(parts) for parts in documents]
    ranked = list(rank_sentences(model, texts))
    assert len(ranked) >= 4
    for one in ranked:
        parts = documents[one.number]
        logits = logits_of(model, [" ".join(parts[:n] + parts[n + 1 :]) for n in range(8)])
        lead = logits[:, one.label] - (0 if multi_label else np.delete(logits, one.label, 1).max(1))
        found = [texts[one.number][start:end] for start, end in one.spans["leave_one_out"]]
        assert found == [parts[n] for n in sorted(lead.argsort()[:3])]


def test_flips_are_those_of_the_text_without_its_top_sentences(monkeypatch):
    monkeypatch.setattr("han_model.evaluation.faithfulness._BATCH", 12)
    model, documents = model_of(seed=3), long_texts(30)
    texts = [" ".join(parts) for parts in documents]
    before = model.predict(texts)
    after = model.predict(
        " ".join(np.delete(parts, [top.index for top in one.top_sentences]))
        for parts, one in zip(documents, before, strict=True)
    )
    flipped = np.mean([a.label != b.label for a, b in zip(before, after, strict=True)])
    found = measure_faithfulness(model, ["Too short.", "", *texts])
    rows = {row["ranking"]: row for row in found["rankings"]}
    assert (found["sampled"], found["documents"], tuple(rows)) == (32, 30, RANKINGS)
    assert rows["top_sentences"]["labels_flipped"] == pytest.approx(flipped)
    left = [{s.label: s.score for s in one.scores} for one in after]
    lost = np.mean([one.confidence - s[one.label] for one, s in zip(before, left, strict=True)])
    assert rows["top_sentences"]["confidence_lost"] == pytest.approx(lost, abs=1e-5)
    assert lost > rows["chance"]["confidence_lost"]
    assert measure_faithfulness(model, ["Too short."])["rankings"] == []


@pytest.mark.parametrize("multi_label", [False, True])
def test_word_flips_are_those_of_the_text_without_its_two_decisive_words(multi_label):
    model, rng = model_of(multi_label, seed=3), random.Random(0)
    documents = [rng.sample([*WORDS, "film", "story", "very"], 6) for _ in range(30)]
    before = model.predict(texts := [" ".join(words) + " !" for words in documents])
    flips = {"contribution": [], "leave_one_out": []}
    for words, one in zip(documents, before, strict=True):
        if multi_label and not one.labels:
            continue
        logits = logits_of(model, [" ".join(np.delete(words, n)) + " !" for n in range(6)])
        own = "abc".index(one.label)
        lead = logits[:, own] - (0 if multi_label else np.delete(logits, own, 1).max(1))
        decisive = sorted(one.top_words, key=lambda word: -word.contribution)
        gone = [word.text for word in decisive[:2]], [words[n] for n in lead.argsort()[:2]]
        after = model.predict(" ".join(w for w in words if w not in cut) + " !" for cut in gone)
        for found, left in zip(flips.values(), after, strict=True):
            found.append(one.label not in (left.labels if multi_label else [left.label]))
    found = measure_faithfulness(model, ["Too short.", "", *texts])["words"]
    rows = {row["ranking"]: row["labels_flipped"] for row in found["rankings"]}
    assert found["documents"] == len(flips["contribution"])
    for name, flipped in flips.items():
        assert rows[name] == pytest.approx(np.mean(flipped))
    assert rows["contribution"] > rows["chance"]


def test_the_best_label_has_reasons_even_below_the_threshold():
    checkpoint = random_checkpoint("abc", multi_label=True)
    model = Classifier(dataclasses.replace(checkpoint, calibration=Calibration(1, 1.1)), "cpu")
    (found,) = model.predict(["A dull film. Superb music."])
    assert (found.labels, [top.label for top in found.top_sentences]) == ([], [found.label] * 2)


def test_a_sample_covers_a_sorted_corpus():
    assert np.mean(sample(range(10_000), 500)) == pytest.approx(5000, abs=500)
    assert sample("abc", 5) == ["a", "b", "c"]


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_profile_describes_what_labelling_would_give(multi_label):
    checkpoint = random_checkpoint("abc", multi_label=multi_label)
    checkpoint = dataclasses.replace(checkpoint, calibration=Calibration(2.0, 0.4))
    model, texts = (
        Classifier(checkpoint, "cpu"),
        [" ".join(one) + " Zzz." for one in long_texts(40)],
    )
    batch, found = model.segment(pa.array(texts)).batch, model.predict(texts)
    profile = validation_profile(checkpoint, batch, 2 * logits_of(model, texts))
    profile = json.loads(json.dumps(profile))
    given = [label for one in found for label in (one.labels if multi_label else [one.label])]
    assert profile["label_shares"] == {label: given.count(label) / 40 for label in "abc"}
    for name in ("confidence", "unknown_share"):
        values = [getattr(one, name) for one in found]
        expected = {"mean": np.mean(values), "deviation": np.std(values)}
        assert profile[name] == pytest.approx(expected, abs=1e-5)


def test_a_rare_word_of_one_validation_document_counts_as_unknown():
    model = model_of()
    batch = model.segment(pa.array(["surreal surreal baffling film.", "baffling story"])).batch
    profile = validation_profile(model.checkpoint, batch, np.zeros((2, 3)))
    assert profile["unknown_share"]["mean"] == 0.25


@pytest.mark.parametrize(("attention", "weighed"), [("full", 8), ("summary", 3), ("none", 0)])
def test_a_figure_holds_the_whole_text_once(attention, weighed):
    parts = long_texts(1)[0]
    (found,) = model_of().predict(["\n<br />".join(parts)], attention=attention)
    lines = draw(found.to_dict(), found.text).lines
    drawn = " ".join("".join(piece.text for piece in line.pieces) for line in lines)
    assert drawn.split() == " ".join(parts).split()
    assert sum(line.contribution is not None for line in lines) == weighed
    assert sorted(rank for line in lines for rank in line.ranks) == list("123")[:weighed]


def test_a_figure_without_the_text_quotes_the_top_sentences_and_marks_the_gaps():
    (found,) = model_of().predict([" ".join(long_texts(1)[0])], top_sentences=8)
    first = next(
        top for top in found.top_sentences if top.end > found.top_words[0].start >= top.start
    )
    lines = draw({**found.to_dict(), "top_sentences": [vars(first)]}, None).lines
    (line,) = [line for line in lines if line.pieces]
    assert len(lines) == 1 + (first.index > 0) + (first.index < 7)
    assert "".join(piece.text for piece in line.pieces) == first.text
    assert (found.top_words[0].text, SHADES) in [piece[:2] for piece in line.pieces]


@pytest.mark.parametrize("text", ["", "Dull \ud83d\x00 <u>film</u>."])
def test_a_page_is_valid_utf8_for_any_text(text):
    page = model_of().predict([text])[0].to_html().encode()
    assert b"<u>" not in page and b"\x00" not in page


def test_rounding_claims_no_certainty():
    assert list(map(percent, [0, 1e-5, 0.5, 0.9999, 1])) == [
        "0.0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100.0%",
    ]


KINDS = {
    "two": {"labels": "ab"},
    "many": {"labels": [f"c{n}" for n in range(40)]},  # more than the vector has features
    "multi_label": {"labels": "abcd", "multi_label": True},
    "score": {"labels": "135"},
}


def model_kind(kind, **shape):
    checkpoint = random_checkpoint(**KINDS[kind], **shape)
    checkpoint = dataclasses.replace(checkpoint, scored=kind == "score", calibration=Calibration(2))
    return Classifier(checkpoint, "cpu")


def assert_alike(ours, expected, tolerance):
    if isinstance(expected, dict | list):
        assert len(ours) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_alike(ours[key], expected[key], tolerance)
    elif isinstance(expected, float):
        assert ours == pytest.approx(expected, abs=tolerance)
    else:
        assert ours == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_word_contributes_what_it_says_alone_times_the_root_of_its_attention(kind):
    model, signs = model_kind(kind), set()
    bias = model.checkpoint.weights["head.bias"].numpy() / 2
    for found in model.predict([" ".join(parts[:2]) + " Zxqvw." for parts in long_texts(6)]):
        alone = logits_of(model, [word.text for word in found.top_words]) - bias
        best, *rivals = (model.labels.index(one.label) for one in found.scores)
        says = alone[:, best] - (0 if kind == "multi_label" else alone[:, rivals].mean(1))
        if kind == "score":
            says = alone[:, 2] - alone[:, 0]
        expected = says * np.sqrt([word.attention for word in found.top_words])
        assert [word.contribution for word in found.top_words] == pytest.approx(expected, abs=1e-3)
        signs |= set(np.sign(expected))
    assert signs == {-1, 1}


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_in_parts_gives_the_same_rows(kind, monkeypatch):
    texts = [" ".join(parts[: n % 4]) for n, parts in enumerate(long_texts(13))]
    whole = [one.to_dict() for one in model_kind(kind).predict(texts, attention="full")]
    monkeypatch.setitem(predictor._SENTENCES, "cpu", 5)
    monkeypatch.setattr(predictor, "_LOGITS", 80)
    parts = [one.to_dict() for one in model_kind(kind).predict(texts, attention="full")]
    assert_alike(parts, whole, 5e-3)


@pytest.mark.parametrize(
    ("kind", "pooling"), [("many", "attention"), ("multi_label", "attention"), ("two", "mean")]
)
def test_a_long_document_in_windows_reads_as_it_does_whole(kind, pooling, monkeypatch):
    text = " ".join(" ".join(parts) for parts in long_texts(60))
    model = model_kind(kind, pooling=pooling)
    whole = model.infer(batch := model.segment(pa.array([text])).batch)
    monkeypatch.setitem(predictor._SENTENCES, "cpu", 150)
    monkeypatch.setattr(predictor, "_MARGIN", 100)
    model, sizes = model_kind(kind, pooling=pooling), []
    read = model._infer._read
    model._infer._read = lambda part, *a: sizes.append(part.document_offsets[-1]) or read(part, *a)
    for ours, expected in zip(model.infer(batch), whole, strict=True):
        assert ours == pytest.approx(expected, rel=0.02, abs=0.01 * float(abs(expected).max()))
    assert max(sizes) == 350


@pytest.mark.parametrize("kind", ["two", "many", "multi_label"])
def test_an_unsure_document_has_the_sentence_that_most_opposes_its_label(kind):
    model, documents, seen = model_kind(kind), [*long_texts(30), []], set()
    bias = model.checkpoint.weights["head.bias"].numpy() / 2
    *found, empty = model.predict(map(" ".join, documents), attention="full", top_sentences=2)
    for parts, one in zip(documents, found, strict=False):
        alone = between_blanks(model, parts) - bias
        best, rival = (model.labels.index(score.label) for score in one.scores[:2])
        says = alone[:, best] - (0 if kind == "multi_label" else alone[:, rival])
        order = np.argsort(says * np.sqrt([sentence.attention for sentence in one.sentences]))
        against = [n for n in order[:-2] if one.sentences[n].contribution < 0]
        expected = [(n, parts[n]) for n in against[: one.confidence < 0.9]]
        assert [(other.index, other.text) for other in one.opposing_sentences] == expected
        seen.add(len(expected))
    assert 1 in seen
    assert empty.opposing_sentences == []


def test_a_sure_document_has_no_opposing_sentence():
    checkpoint = dataclasses.replace(random_checkpoint(), calibration=Calibration(0.05))
    found = Classifier(checkpoint, "cpu").predict(map(" ".join, long_texts(30)), attention="full")
    sure = [one for one in found if one.confidence >= 0.9]
    assert any(min(part.contribution for part in one.sentences) < 0 for one in sure)
    assert not any(one.opposing_sentences for one in sure)


def test_joined_batches_split_again():
    model = model_kind("multi_label")
    texts = [[" ".join(parts[:n]) for n in range(size)] for size, parts in enumerate(long_texts(5))]
    batches = [model.segment(pa.array(some, pa.string())).batch for some in texts]
    together = model.infer(concatenate(batches))
    assert len(together.claims) > len(together.best)
    for ours, batch in zip(together.split(batches), batches, strict=True):
        for field, expected in zip(ours, model.infer(batch), strict=True):
            assert field == pytest.approx(expected, abs=1e-3)


def test_nothing_is_kept_for_each_class_of_each_document():
    model = Classifier(random_checkpoint([f"c{n}" for n in range(1000)]), "cpu")
    inference = model.infer(model.segment(pa.array(["Superb film. Dull."] * 3000)).batch)
    assert sum(field.nbytes for field in inference) < 400 * 3000
    assert (inference.logits.argmax(1) == inference.best[:, 0]).all()


def test_without_reasons_the_scores_are_the_same():
    model, texts = model_of(), [" ".join(parts) for parts in long_texts(3)]
    expected = [one.scores for one in model.predict(texts)]
    assert [one.scores for one in model.predict(texts, attention="none")] == expected


def test_the_top_few_are_those_of_a_stable_sort():
    rng = np.random.default_rng(0)
    offsets = offsets_of(rng.integers(0, 40, 200))
    ranks = rng.choice([-np.inf, -3e38, -2, -1e-40, 0, 0.5, 7, np.inf], offsets[-1]).astype("f4")
    best, chosen = selection.top_of_ranges(ranks, offsets, 5)
    for n, (low, high) in enumerate(itertools.pairwise(offsets)):
        expected = low + np.argsort(-ranks[low:high], kind="stable")[:5]
        assert best[chosen[n] : chosen[n + 1]].tolist() == expected.tolist()


def test_decisive_words_lead_with_those_for_the_label():
    terms = {"the": 0.1, "phone": -3.0, "card": 0.4, "stolen": 2.31}
    words = [{"text": text, "contribution": term} for text, term in terms.items()]
    assert describe_words(words) == "stolen (+2.31), card (+0.40), phone (-3.00)"
    assert describe_words(words, scored=True) == "phone (-3.00), stolen (+2.31), card (+0.40)"
    for older in ({}, {"contribution": None}):
        assert describe_words([{"text": text, **older} for text in terms]) == ", ".join(terms)
    assert describe_words(None) == ""
