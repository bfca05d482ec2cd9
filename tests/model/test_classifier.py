import dataclasses
import json
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import torch

from han_model import Classifier, UsageError
from han_model.checkpoint import FILES, Calibration, load_checkpoint
from han_model.errors import Setting
from han_model.network import Han
from tests.model.oracle import oracle_logits
from tests.support import EXAMPLES, example_texts, random_checkpoint

MIXED = (
    "Ça, c'était 👍 superb!  房间很好。" + "é" * 70 + " The ending was dull.<br />Very dull, DULL."
)


def test_the_shipped_model_labels_the_examples(sentiment):
    rows = [json.loads(line) for line in EXAMPLES.read_text("utf-8").splitlines()]
    found = sentiment.predict(row["text"] for row in rows)
    right = [one.label == row["label"] for one, row in zip(found, rows, strict=True)]
    assert np.mean(right) >= 0.9


def test_the_shipped_model_matches_nn_gru_in_float64(sentiment):
    batch = sentiment.segment(pa.array(example_texts())).batch
    logits = oracle_logits(Han.from_checkpoint(sentiment.checkpoint), batch)
    expected = (logits / sentiment.checkpoint.calibration.temperature).softmax(1).amax(1)
    found = [one.confidence for one in sentiment.predict(example_texts())]
    assert found == pytest.approx(expected.tolist(), abs=2e-3)


def test_spans_count_characters_of_the_original_text(sentiment):
    for one in sentiment.predict([MIXED, *example_texts(), MIXED], attention="full"):
        for span in one.top_sentences + one.top_words:
            assert one.text[span.start : span.end] == span.text
        for top in one.top_sentences:
            whole = one.sentences[top.index]
            assert (whole.start, whole.end, whole.attention) == (top.start, top.end, top.attention)
            assert (whole.words[0].start, whole.words[-1].end) == (top.start, top.end)


def test_top_words_weigh_by_sentence_and_skip_punctuation_and_repeats(sentiment):
    for one in sentiment.predict([MIXED, *example_texts()], attention="full"):
        best = {}
        for sentence in one.sentences:
            for word in sentence.words:
                text = one.text[word.start : word.end].lower()
                if text[0].isalnum() or text == "👍":
                    best[text] = max(best.get(text, 0), word.attention * sentence.attention)
        expected = sorted(best.values(), reverse=True)[:10]
        assert [word.attention for word in one.top_words] == pytest.approx(expected, rel=1e-5)
        assert len({word.text.lower() for word in one.top_words}) == len(expected)


@pytest.mark.parametrize("pooling", ["attention", "featurewise", "mean", "max"])
def test_contributions_and_the_bias_add_up_to_the_margin(pooling):
    checkpoint = random_checkpoint("abcdefg", pooling=pooling)
    model = Classifier(dataclasses.replace(checkpoint, calibration=Calibration(2.0)), "cpu")
    bias = dict(zip("abcdefg", (checkpoint.weights["head.bias"] / 2).tolist(), strict=True))
    for one in model.predict(example_texts(), attention="full"):
        best, second = one.scores[:2]
        total = sum(s.contribution for s in one.sentences) + bias[best.label] - bias[second.label]
        assert total == pytest.approx(math.log(best.score / second.score), abs=1e-4)
        assert (best.label, best.score, len(one.scores)) == (one.label, one.confidence, 5)


def test_a_multi_label_model_explains_each_label():
    checkpoint = random_checkpoint("abcd", multi_label=True)
    bias = dict(zip("abcd", checkpoint.weights["head.bias"].tolist(), strict=True))
    found = Classifier(checkpoint, "cpu").predict(example_texts(), top_sentences=100)
    assert max(len(one.labels) for one in found) > 1
    for one in found:
        chosen = [score for score in one.scores if score.score >= 0.5]
        assert one.labels == [score.label for score in chosen]
        for score in chosen:
            total = sum(s.contribution for s in one.top_sentences if s.label == score.label)
            assert 1 / (1 + math.exp(-total - bias[score.label])) == pytest.approx(
                score.score, 1e-4
            )


def test_counts():
    (one,) = Classifier(random_checkpoint(), "cpu").predict(["The film, zzz! Superb."])
    assert (one.sentence_count, one.word_count, one.unknown_share) == (2, 4, 0.25)


def test_min_confidence_abstains_and_keeps_the_scores(sentiment):
    (sure,) = sentiment.predict(["It has actors."])
    (unsure,) = sentiment.predict(["It has actors."], min_confidence=0.999)
    assert sure.label is not None
    assert (unsure.label, unsure.confidence, unsure.scores) == (None, sure.confidence, sure.scores)


def test_texts_without_words_get_no_label(sentiment):
    found = sentiment.predict(["", "A fine film.", " <br /> "])
    assert [one.label for one in found] == [None, "pos", None]
    assert (found[0].confidence, found[0].scores, found[0].top_sentences) == (None, [], [])
    assert sentiment.predict([]) == []


def test_a_lone_surrogate_keeps_the_offsets(sentiment):
    (one,) = sentiment.predict(["\ud83d wonderful"])
    assert [(word.start, word.text) for word in one.top_words] == [(2, "wonderful")]


@pytest.mark.parametrize("texts", ["one string", [7], [b"bytes"]])
def test_wrong_types_are_refused(sentiment, texts):
    with pytest.raises(TypeError, match="text"):
        sentiment.predict(texts)


def test_many_batches_and_threads_give_the_same_results(sentiment, monkeypatch):
    expected = [one.confidence for one in sentiment.predict(example_texts())]
    monkeypatch.setattr("han_model.text.columns.BATCH_CHARACTERS", 900)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(sentiment.predict, [example_texts()] * 16):
            assert [one.confidence for one in found] == pytest.approx(expected, abs=1e-4)


def test_a_prediction_pickles_without_its_batch(sentiment):
    one = sentiment.predict(example_texts() * 20)[3]
    assert len(pickle.dumps(one)) < 5000
    assert pickle.loads(pickle.dumps(one)) == one
    assert json.loads(json.dumps(one.to_dict()))["label"] == one.label


def test_saving_and_loading_keep_the_hash_and_the_results(tiny_model):
    made, loaded = random_checkpoint(), load_checkpoint(tiny_model)
    assert made.hash == loaded.hash != random_checkpoint(seed=1).hash
    assert Classifier(made, "cpu").predict([MIXED]) == Classifier(loaded, "cpu").predict([MIXED])


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("harm", ["truncate", "delete"])
def test_a_damaged_model_is_refused(tmp_path, name, harm):
    random_checkpoint().save(tmp_path)
    file = tmp_path / name
    file.unlink() if harm == "delete" else file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(UsageError, match=r"is damaged|no model at"):
        Classifier.load(tmp_path)


@pytest.mark.parametrize(
    "change", [{"hidden": 17}, {"embedding": 9}, {"cell": "lstm"}, {"pooling": "featurewise"}]
)
def test_a_shape_that_is_not_the_weights_is_refused(tmp_path, change):
    checkpoint = random_checkpoint()
    shape = dataclasses.replace(checkpoint.shape, **change)
    dataclasses.replace(checkpoint, shape=shape).save(tmp_path)
    with pytest.raises(UsageError, match=r"is damaged \(its shape does not match its weights\)"):
        load_checkpoint(tmp_path)


def test_a_model_is_saved_and_loaded_through_any_store():
    made, store = random_checkpoint(), {}
    made.save("memory://models/one/", write=store.__setitem__)
    assert list(store)[-1] == "memory://models/one/config.json"
    assert load_checkpoint("memory://models/one", store.__getitem__).hash == made.hash


def test_an_error_names_the_setting_as_python_spells_it(sentiment):
    with pytest.raises(UsageError, match=r"^top_words must") as caught:
        sentiment.predict(["Fine."], top_words=0)
    assert Setting("top_words") in caught.value.args


def test_a_later_format_is_refused(tmp_path):
    (random_checkpoint()).save(tmp_path)
    (tmp_path / "config.json").write_text('{"format_version": 99}')
    with pytest.raises(UsageError, match="upgrade"):
        Classifier.load(tmp_path)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error(tiny_model):
    with pytest.raises(UsageError, match="no usable GPU"):
        Classifier.load(tiny_model, device="cuda")


def test_the_model_package_stands_alone():
    script = """
import sys
from han_model import Classifier
Classifier.load("sentiment", "cpu").predict(["Fine."])
print(*sorted({"apache_beam", "pipeline", "nltk", "triton"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
