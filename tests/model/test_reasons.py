import dataclasses
import json
import random

import numpy as np
import pyarrow as pa
import pytest

from han_model import Classifier
from han_model.checkpoint import Calibration
from han_model.display.figure import SHADES, draw, percent
from han_model.evaluation.faithfulness import RANKINGS, measure_faithfulness, rank_sentences, sample
from han_model.evaluation.profile import validation_profile
from han_model.summary.options import SummaryOptions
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


@pytest.mark.parametrize("multi_label", [False, True])
def test_sentences_rank_by_what_they_say_alone_and_the_root_of_their_attention(multi_label):
    model = model_of(multi_label)
    for parts in long_texts(10):
        (found,) = model.predict([" ".join(parts)], attention="full")
        alone = logits_of(model, parts) - model.checkpoint.weights["head.bias"].numpy()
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
    assert (found.top_words[0].text, SHADES) in line.pieces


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
