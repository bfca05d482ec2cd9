"""The batches that the network learns from. A round depends only on its number and the seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from han_model.summary.summariser import probabilities
from han_model.text.batch import Batch, offsets_of, spans
from han_model.text.segmenter import UNKNOWN_ID
from han_model.training.recipe import Recipe
from han_model.training.targets import Targets
from han_model.training.teacher import Teacher

BATCH_DOCUMENTS = 64
# A corpus under this size needs more steps from its documents, and gains from a teacher.
SMALL_CORPUS, _SMALL_BATCH = 20_000, 32
# A round is one pass over the documents, within these limits.
_FEWEST_STEPS, _MOST_STEPS = 100, 4000
# A longer document gives another stretch of this many sentences each time, which bounds a step.
_MAX_SENTENCES = 40
_EXTRACT_SENTENCES, _SPLICED_SHARE, _SPLICED_WORDS = 12, 0.3, 5
_TEMPERATURE = 2.0  # brings out what the teacher thinks of the unlikely labels
_WORDS_A_TAUGHT_STEP, _MOST_TAUGHT_STEPS, _STEPS_TAUGHT_AT_ONCE = 2000, 250, 10


class Lesson(NamedTuple):
    batch: Batch
    targets: np.ndarray  # [documents, classes]
    temperature: float = 1.0


@dataclass(frozen=True)
class Labelled:
    """Documents with their labels."""

    corpus: Batch
    targets: Targets
    documents: np.ndarray
    recipe: Recipe

    @property
    def _batch_documents(self) -> int:
        return _SMALL_BATCH if len(self.documents) < SMALL_CORPUS else BATCH_DOCUMENTS

    @property
    def steps(self) -> int:
        one_pass = math.ceil(len(self.documents) / self._batch_documents)
        # However large the corpus, the rounds have room to see it twice.
        most = max(_MOST_STEPS, 2 * one_pass // self.recipe.max_rounds)
        return int(np.clip(one_pass, _FEWEST_STEPS, most))

    def round(self, number: int) -> Iterator[Lesson]:
        seed, size = self.recipe.seed, self.steps * self._batch_documents
        random = np.random.default_rng([seed, 1, number])
        turns = np.arange(number * size, (number + 1) * size)
        passes, place = np.divmod(turns, len(self.documents))
        order = np.concatenate(
            [
                np.random.default_rng([seed, 2, n]).permutation(self.documents)[place[passes == n]]
                for n in np.unique(passes)
            ]
        )
        for chosen in np.split(order, self.steps):
            yield Lesson(self._thin(self._stretches(chosen, random), random), self.targets[chosen])

    def _stretches(self, documents: np.ndarray, random: np.random.Generator) -> Batch:
        from_the_top = random.random(len(documents)) < 0.5
        starts, lengths = _windows(self.corpus, documents, _MAX_SENTENCES, random)
        starts[from_the_top] = self.corpus.document_offsets[documents[from_the_top]]
        return self.corpus.take_sentences(*spans(starts, lengths))

    def _thin(self, batch: Batch, random: np.random.Generator) -> Batch:
        """With parts missing at random, no one phrase can be relied on, and a step is shorter."""
        recipe = self.recipe
        sentences, document_offsets = _some(batch.document_offsets, recipe.sentence_removal, random)
        batch = batch.take_sentences(sentences, document_offsets)
        words, sentence_offsets = _some(batch.sentence_offsets, recipe.word_removal, random)
        ids = batch.ids[words]
        ids[random.random(len(ids), np.float32) < recipe.word_masking] = UNKNOWN_ID
        return Batch(ids, sentence_offsets, document_offsets)


@dataclass(frozen=True)
class Taught:
    """Made-up documents with a teacher's opinion of them. None repeats, so none is memorised."""

    corpus: Batch
    teacher: Teacher
    documents: np.ndarray
    seed: int

    @property
    def steps(self) -> int:
        """The more text, the more that the teacher knows of single words and phrases."""
        words = np.diff(self.corpus.word_offsets())[self.documents].sum()
        return int(np.clip(words // _WORDS_A_TAUGHT_STEP, _FEWEST_STEPS, _MOST_TAUGHT_STEPS))

    def round(self, number: int) -> Iterator[Lesson]:
        random = np.random.default_rng([self.seed, 3, number])
        total = self.steps
        for done in range(0, total, _STEPS_TAUGHT_AT_ONCE):
            steps = min(_STEPS_TAUGHT_AT_ONCE, total - done)
            batch = self._extracts(steps * BATCH_DOCUMENTS, random)
            _splice(batch.ids, random)
            opinions = probabilities(self.teacher(batch) / _TEMPERATURE, self.teacher.multi_label)
            for chosen in np.split(np.arange(batch.documents), steps):
                yield Lesson(batch.take(chosen), opinions[chosen], _TEMPERATURE)

    def _extracts(self, count: int, random: np.random.Generator) -> Batch:
        """A few sentences of one document, half of the time followed by a few of another."""
        documents = random.choice(self.documents, 2 * count)
        limits = random.integers(1, _EXTRACT_SENTENCES, len(documents), endpoint=True)
        starts, lengths = _windows(self.corpus, documents, limits, random)
        lengths[1::2] *= random.random(count) < 0.5
        sentences, offsets = spans(starts, lengths)
        return self.corpus.take_sentences(sentences, offsets[::2])


def _splice(ids: np.ndarray, random: np.random.Generator) -> None:
    """Put runs of words from elsewhere in place of some, so that words appear in new company."""
    run = np.cumsum(random.random(len(ids)) < 1 / _SPLICED_WORDS)
    shifts = random.integers(len(ids), size=run[-1] + 1)
    shifts *= random.random(len(shifts)) < _SPLICED_SHARE
    ids[:] = ids[(np.arange(len(ids)) + shifts[run]) % len(ids)]


def _windows(
    corpus: Batch, documents: np.ndarray, limit: int | np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    first, end = (corpus.document_offsets[documents + side] for side in (0, 1))
    lengths = np.minimum(end - first, limit)
    return random.integers(first, end - lengths, endpoint=True), lengths


def _some(
    offsets: np.ndarray, removed: float, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The items that stay when a share is removed, and their ranges. No range is left empty."""
    stays = random.random(offsets[-1], np.float32) >= removed
    emptied = np.flatnonzero(~np.logical_or.reduceat(stays, offsets[:-1]))
    stays[random.integers(offsets[emptied], offsets[emptied + 1])] = True
    return np.flatnonzero(stays), offsets_of(stays)[offsets]
