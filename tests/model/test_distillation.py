import dataclasses

import numpy as np
import pyarrow as pa
import pytest
import torch

from han_model.checkpoint import Shape
from han_model.evaluation.calibration import Validation
from han_model.evaluation.targets import make_targets
from han_model.network import Han
from han_model.summary.labels import probabilities
from han_model.text.batch import Batch, offsets_of
from han_model.training import trainer
from han_model.training.data import folds
from han_model.training.data.batches import DistillationBatches, LabelledBatches
from han_model.training.data.corpus import read_corpus
from han_model.training.loop import Epoch, Loop
from han_model.training.recipe import Recipe
from han_model.training.snapshots import Snapshots
from han_model.training.stages import Stages
from han_model.training.state import logits_of
from han_model.training.teachers import linear
from han_model.training.teachers.blend import Blend
from tests.support import records

RECIPE = Recipe(hidden=8, embedding=16, max_rounds=6)
TRAINING, VALIDATION = np.flatnonzero(np.arange(200) % 4), np.arange(0, 200, 4)


def numbered(documents, sentences, words):
    """Every word has an id of its own, from 1."""
    ids = np.arange(1, 1 + documents * sentences * words, dtype=np.int32)
    lengths = np.full(documents * sentences, words), np.full(documents, sentences)
    return Batch(ids, *map(offsets_of, lengths))


def quiet(done, caption):
    pass


def examples():
    rows = records(200)
    return [(pa.array([row["text"] for row in rows]), [row["label"] for row in rows])]


@pytest.fixture(scope="module")
def corpus():
    return read_corpus(examples, 1000)


@pytest.fixture(scope="module")
def loop(corpus):
    held_out = corpus.documents.take(VALIDATION), make_targets(corpus.labels)[VALIDATION]
    return Loop(Validation(*held_out, False), RECIPE, quiet, Snapshots(None, ""))


@pytest.fixture(scope="module")
def untrained(corpus):
    torch.manual_seed(0)
    return Han(Shape(corpus.words, 2, RECIPE.embedding, RECIPE.hidden))


@pytest.fixture(scope="module")
def teacher(corpus, loop, untrained):
    targets = make_targets(corpus.labels)[TRAINING]
    members = linear.fit_members(corpus.documents.take(TRAINING), targets, corpus.words, False)
    return Blend.fit(members, untrained, loop.validation)


@pytest.mark.parametrize("sentences, words, share", [(1, 1, 1.0), (10, 20, 0.75 * 0.85)])
def test_thinned_documents_keep_their_order_their_label_and_some_words(sentences, words, share):
    corpus, targets = numbered(50, sentences, words), make_targets(["even", "odd"] * 25)
    before, recipe = corpus.ids.copy(), dataclasses.replace(RECIPE, word_masking=0)
    lengths = []
    for batch, given, _ in LabelledBatches(corpus, targets, np.arange(50), recipe).epoch(0):
        assert np.diff(batch.sentence_offsets).min() > 0
        for ids, target in zip(np.split(batch.ids, batch.word_offsets()[1:-1]), given, strict=True):
            (source,) = set((ids - 1) // (sentences * words))
            assert (target.argmax(), list(ids)) == (source % 2, sorted(ids))
            lengths.append(len(ids))
    assert np.mean(lengths) == pytest.approx(share * sentences * words, rel=0.02)
    assert (corpus.ids == before).all()


def test_a_synthetic_document_has_the_teachers_soft_targets_for_those_very_words(corpus, teacher):
    before = corpus.documents.ids.copy()
    batches = DistillationBatches(corpus.documents, teacher, False, TRAINING, RECIPE)
    for inputs, soft_targets, temperature in batches.epoch(0):
        expected = probabilities(teacher(inputs) / temperature, False)
        assert soft_targets == pytest.approx(expected, abs=1e-4)
    assert (corpus.documents.ids == before).all()


def test_synthetic_documents_take_no_words_from_held_out_ones():
    def undecided(batch):
        return np.zeros((batch.documents, 2))

    batches = DistillationBatches(numbered(20, 3, 5), undecided, False, np.arange(10), RECIPE)
    seen = np.unique(np.concatenate([batch.inputs.ids for batch in batches.epoch(0)]))
    assert seen.tolist() == list(range(1, 151))


def test_a_student_starts_as_its_network_and_ends_near_the_teacher(
    corpus, loop, untrained, teacher
):
    held_out, student = loop.validation.documents, teacher.new_student(untrained)
    stages = Stages(corpus, make_targets(corpus.labels), RECIPE, np.empty(0), "cpu", small=True)
    student, batches = stages._distillation(teacher, student, TRAINING, seed=0)
    assert logits_of(student, held_out) == pytest.approx(logits_of(untrained, held_out), abs=1e-4)

    def gap(network):
        ours, theirs = (np.diff(z) for z in (logits_of(network, held_out), teacher(held_out)))
        return np.abs(ours - theirs).mean()

    assert gap(loop.fit("distillation", student, batches, 1).network) < gap(untrained) / 2


def test_three_words_in_a_row_can_decide_for_the_linear_models():
    # Both classes have the same words and the same pairs.
    sentences = [[[1, 2, 3], [4, 2, 5]], [[1, 2, 5], [4, 2, 3]]] * 10
    batch = numbered(20, 2, 3)._replace(ids=np.array(sentences, np.int32).ravel())
    targets = np.eye(2, dtype=np.float32)[[0, 1] * 10]
    for member in linear.fit_members(batch, targets, 6, False):
        assert member(batch).argmax(1).tolist() == [0, 1] * 10


@pytest.mark.parametrize("validation, tie", [(100, True), (10_000, False)])
def test_a_small_validation_set_cannot_tell_near_losses_apart(loop, validation, tie):
    held_out = Validation(numbered(validation, 1, 1), np.zeros((validation, 2)), False)
    sized = dataclasses.replace(loop, validation=held_out)
    assert sized.is_no_worse(Epoch(2, 0.9, 0.21), Epoch(1, 0.9, 0.2)) == tie


def test_a_corpus_that_is_small_without_its_validation_documents_stays_small(monkeypatch):
    sizes = set()
    monkeypatch.setattr(trainer, "SMALL_CORPUS", 190)
    monkeypatch.setattr(folds, "_ENOUGH_VALIDATION", 0)
    monkeypatch.setattr(LabelledBatches, "epoch", lambda self, _: sizes.add(self.size) or ())
    recipe = dataclasses.replace(RECIPE, max_rounds=1, distillation=False)
    trainer.train(examples, recipe, "cpu")
    assert sizes == {32}
