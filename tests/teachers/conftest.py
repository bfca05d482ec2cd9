"""Tiny Hugging Face models, made here so that nothing is downloaded."""

import functools
import random

import pytest
import torch

from han_model.training.data import batches, folds
from tests.support import CUES, FILLER, document
from tests.teachers.words import FOREIGN, SYNONYMS

WORDS = [*FILLER, *(cue for cues in CUES.values() for cue in cues), *CUES, *SYNONYMS.values()]
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", *WORDS, *FOREIGN, "好", "差"]


@pytest.fixture(autouse=True)
def short_and_apart(monkeypatch, tmp_path):
    import huggingface_hub

    own = functools.partial(huggingface_hub.cached_assets_path, assets_dir=tmp_path / "cache")
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", own)
    monkeypatch.setattr(batches, "_FEWEST_STEPS", 40)
    monkeypatch.setattr(folds, "_ENOUGH_VALIDATION", 5)


def new_bert(folder, kind, **settings):
    import transformers

    vocabulary = {token: number for number, token in enumerate(TOKENS)}
    tokenizer = transformers.BertTokenizer(vocab=vocabulary, model_max_length=64)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 64}
    config = transformers.BertConfig(
        vocab_size=len(TOKENS), num_hidden_layers=1, num_attention_heads=1, **sizes, **settings
    )
    torch.manual_seed(0)
    return getattr(transformers, kind)(config), tokenizer


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A class's name, its cues and its synonym mean one thing, and the filler words another."""
    folder = tmp_path_factory.mktemp("encoder")
    model, _ = new_bert(folder, "BertModel")
    vectors = model.embeddings.word_embeddings.weight.detach()
    groups = [[name, SYNONYMS[name], *cues] for name, cues in CUES.items()]
    groups[0].append("好")
    groups[1].append("差")
    for group in (*groups, TOKENS[:6] + FILLER):
        vectors[list(map(TOKENS.index, group))] += torch.randn(32)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    """Gives the folder of a classifier of some kind, which has learnt to tell good from bad."""
    kinds = {
        "single_label_classification": (["NO", "YES"], [0, 1]),
        "multi_label_classification": (["NO", "YES"], [[1.0, 0.0], [0.0, 1.0]]),
        "regression": (["stars"], [1.0, 4.0]),
    }

    @functools.cache
    def trained(kind):
        folder, rng, (names, targets) = tmp_path_factory.mktemp(kind), random.Random(0), kinds[kind]
        settings = {"problem_type": kind, "id2label": dict(enumerate(names))}
        model, tokenizer = new_bert(folder, "BertForSequenceClassification", **settings)
        optimiser = torch.optim.Adam(model.eval().parameters(), 5e-3)
        for _ in range(100):
            texts = [document(rng, label) for label in ["bad", "good"] * 8]
            inputs = tokenizer(texts, padding=True, return_tensors="pt")
            model(**inputs, labels=torch.tensor(targets * 8)).loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        model.save_pretrained(folder)
        return folder

    return trained
