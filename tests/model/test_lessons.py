import dataclasses

import numpy as np
import pyarrow as pa
import pytest
import torch

from han_model.network import Han, Shape
from han_model.summary.summariser import probabilities
from han_model.text.batch import Batch, offsets_of
from han_model.training import linear
from han_model.training.course import Course, Round
from han_model.training.data.corpus import read_corpus
from han_model.training.learner import logits_of
from han_model.training.lessons import Labelled, Taught
from han_model.training.recipe import Recipe
from han_model.training.snapshots import Snapshots
from han_model.training.targets import make_targets
from han_model.training.teacher import Teacher
from tests.support import records

RECIPE = Recipe(hidden=8, embedding=16, max_rounds=6)


def numbered(documents, sentences, words):
    """Every word has an id of its own, from 1."""
    ids = np.arange(1, 1 + documents * sentences * words, dtype=np.int32)
    lengths = np.full(documents * sentences, words), np.full(documents, sentences)
    return Batch(ids, *map(offsets_of, lengths))


@pytest.fixture(scope="module")
def course():
    rows = records(200)
    texts, labels = pa.array([row["text"] for row in rows]), [row["label"] for row in rows]
    corpus, everything = read_corpus(lambda: [(texts, labels)], 1000), np.arange(len(rows))
    split = everything[everything % 4 > 0], everything[::4]
    quiet = lambda done, caption: None  # noqa: E731
    targets = make_targets(corpus.labels)
    return Course(corpus.documents, targets, *split, RECIPE, "cpu", quiet, Snapshots(None, ""))


@pytest.fixture(scope="module")
def untrained(course):
    torch.manual_seed(0)
    return Han(Shape(int(course.documents.ids.max()) + 1, 2, RECIPE.embedding, RECIPE.hidden))


@pytest.fixture(scope="module")
def teacher(course, untrained):
    documents, targets, words = course.documents, course.targets, untrained.shape.words
    members = linear.fit_members(
        documents.take(course.training), targets[course.training], words, False
    )
    held_out = documents.take(course.validation)
    return Teacher.fit(members, untrained, held_out, targets[course.validation], False)


@pytest.mark.parametrize("sentences, words, share", [(1, 1, 1.0), (10, 20, 0.75 * 0.85)])
def test_thinned_documents_keep_their_order_their_label_and_some_words(sentences, words, share):
    corpus, targets = numbered(50, sentences, words), make_targets(["even", "odd"] * 25)
    before, recipe = corpus.ids.copy(), dataclasses.replace(RECIPE, word_masking=0)
    lengths = []
    for batch, answers, _ in Labelled(corpus, targets, np.arange(50), recipe).round(0):
        assert np.diff(batch.sentence_offsets).min() > 0
        for ids, answer in zip(
            np.split(batch.ids, batch.word_offsets()[1:-1]), answers, strict=True
        ):
            (source,) = set((ids - 1) // (sentences * words))
            assert (answer.argmax(), list(ids)) == (source % 2, sorted(ids))
            lengths.append(len(ids))
    assert np.mean(lengths) == pytest.approx(share * sentences * words, rel=0.02)
    assert (corpus.ids == before).all()


def test_a_made_up_document_has_the_teachers_opinion_of_those_very_words(course, teacher):
    before = course.documents.ids.copy()
    for batch, opinions, temperature in Taught(course.documents, teacher, course.training, 0).round(
        0
    ):
        expected = probabilities(teacher(batch) / temperature, False)
        assert opinions == pytest.approx(expected, abs=1e-4)
    assert (course.documents.ids == before).all()


def test_made_up_documents_take_no_words_from_held_out_ones():
    def undecided(batch):
        return np.zeros((batch.documents, 2))

    undecided.multi_label = False
    lessons = Taught(numbered(20, 3, 5), undecided, np.arange(10), 0).round(0)
    seen = np.unique(np.concatenate([lesson.batch.ids for lesson in lessons]))
    assert seen.tolist() == list(range(1, 151))


def test_a_student_starts_as_its_network_and_ends_near_the_teacher(course, untrained, teacher):
    held_out, student = course.documents.take(course.validation), teacher.new_student(untrained)
    teacher.give_hints(student)
    assert logits_of(student, held_out) == pytest.approx(logits_of(untrained, held_out), abs=1e-4)

    def gap(network):
        ours, theirs = (np.diff(z) for z in (logits_of(network, held_out), teacher(held_out)))
        return np.abs(ours - theirs).mean()

    assert gap(course.follow(teacher, student).network) < gap(untrained) / 2


def test_three_words_in_a_row_can_decide_for_the_linear_models():
    # Both classes have the same words and the same pairs.
    sentences = [[[1, 2, 3], [4, 2, 5]], [[1, 2, 5], [4, 2, 3]]] * 10
    batch = numbered(20, 2, 3)._replace(ids=np.array(sentences, np.int32).ravel())
    targets = np.eye(2, dtype=np.float32)[[0, 1] * 10]
    for member in linear.fit_members(batch, targets, 6, False):
        assert member(batch).argmax(1).tolist() == [0, 1] * 10


@pytest.mark.parametrize("validation, tie", [(100, True), (10_000, False)])
def test_a_small_validation_set_cannot_tell_near_losses_apart(course, validation, tie):
    sized = dataclasses.replace(course, validation=np.arange(validation))
    assert sized.is_no_worse(Round(2, 0.9, 0.21), Round(1, 0.9, 0.2)) == tie
