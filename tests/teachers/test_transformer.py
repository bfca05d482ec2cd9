import shutil

import numpy as np
import pytest
import safetensors.torch

from han_model.training.teachers import transformer
from han_model.training.teachers.transformer import Transformer


def read(teacher, texts):
    captions = []
    outputs = teacher.infer(texts, "texts", lambda done, caption: captions.append(caption))
    return outputs, captions[0]


def test_a_long_text_is_the_mean_of_its_pieces(encoder):
    first, second = "superb " * 60, "dull " * 60  # the model takes 64 tokens
    (whole, *halves, _), _ = read(
        Transformer(str(encoder), "cpu"), [first + second, first, second, ""]
    )
    assert whole == pytest.approx(np.mean(halves, 0), abs=0.02)
    assert np.abs(halves[0] - halves[1]).max() > 1


def test_an_interrupted_reading_goes_on_where_it_stopped(encoder, monkeypatch):
    monkeypatch.setattr(transformer, "_TEXTS_AT_ONCE", 4)
    texts = ["film " * length for length in range(1, 11)]

    def interrupt(done, caption):
        if 0 < done < 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Transformer(str(encoder), "cpu").infer(texts, "texts", interrupt)
    assert "6 texts to read, and 4 in" in read(Transformer(str(encoder), "cpu"), texts)[1]


def test_the_cache_follows_the_weights_and_not_the_name(encoder, tmp_path):
    read(Transformer(str(encoder), "cpu"), ["dull"])
    copy = shutil.copytree(encoder, tmp_path / "copy")
    assert " 0 texts to read" in read(Transformer(str(copy), "cpu"), ["dull"])[1]
    weights = safetensors.torch.load((copy / "model.safetensors").read_bytes())
    weights["embeddings.word_embeddings.weight"] *= -1
    safetensors.torch.save_file(weights, copy / "model.safetensors", {"format": "pt"})
    assert " 1 texts to read" in read(Transformer(str(copy), "cpu"), ["dull"])[1]
