"""Training batches. An epoch depends only on its number and the seed."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from han_model.evaluation.targets import Targets
from han_model.summary.labels import probabilities
from han_model.text.batch import Batch, offsets_of, spans
from han_model.text.segmenter import UNKNOWN_ID
from han_model.training.recipe import Recipe
from han_model.training.teachers import Teacher

BATCH_DOCUMENTS, SMALL_BATCH_DOCUMENTS = 64, 32  # a small corpus needs more steps from its text
# An epoch is one pass over the documents, within these limits.
_FEWEST_STEPS, _MOST_STEPS = 100, 4000
# A longer document gives another window of this many sentences each time, which bounds a step.
_MAX_SENTENCES = 40
# A synthetic document: the longest extract, the share of it replaced, and a replacement's length.
_EXTRACT_SENTENCES, _SPLICED_SHARE, _SPLICED_WORDS = 12, 0.3, 5
_TEMPERATURE = 2.0  # softens the teacher's output, so that the unlikely classes count too
# The more text, the more the teacher knows of single words, so the longer a distillation epoch.
_CORPUS_WORDS_PER_STEP, _MOST_DISTILLATION_STEPS = 2000, 250
_STEPS_PER_TEACHER_CALL = 10  # spreads a call's fixed cost


class TrainingBatch(NamedTuple):
    inputs: Batch
    targets: np.ndarray  # [documents, classes]
    temperature: float = 1.0


class Batches(Protocol):
    @property
    def recipe(self) -> Recipe: ...

    @property
    def steps(self) -> int:
        """In an epoch."""

    def epoch(self, number: int) -> Iterator[TrainingBatch]: ...


@dataclass(frozen=True)
class LabelledBatches:
    """Documents with their labels."""

    corpus: Batch
    targets: Targets
    documents: np.ndarray
    recipe: Recipe
    size: int = BATCH_DOCUMENTS

    @property
    def steps(self) -> int:
        one_pass = math.ceil(len(self.documents) / self.size)
        # However large the corpus, the epochs have room to see it twice.
        most = max(_MOST_STEPS, 2 * one_pass // self.recipe.max_rounds)
        return int(np.clip(one_pass, _FEWEST_STEPS, most))

    def epoch(self, number: int) -> Iterator[TrainingBatch]:
        seed, total = self.recipe.seed, self.steps * self.size
        random = np.random.default_rng([seed, 1, number])
        turns = np.arange(number * total, (number + 1) * total)
        passes, place = np.divmod(turns, len(self.documents))
        order = np.concatenate(
            [
                np.random.default_rng([seed, 2, n]).permutation(self.documents)[place[passes == n]]
                for n in np.unique(passes)
            ]
        )
        for chosen in np.split(order, self.steps):
            inputs = self._thin(self._crop(chosen, random), random)
            yield TrainingBatch(inputs, self.targets[chosen])

    def _crop(self, documents: np.ndarray, random: np.random.Generator) -> Batch:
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
class DistillationBatches:
    """Synthetic documents with a teacher's soft targets. None repeats, so none is memorised."""

    corpus: Batch
    teacher: Teacher
    multi_label: bool
    documents: np.ndarray
    recipe: Recipe

    @property
    def steps(self) -> int:
        words = np.diff(self.corpus.word_offsets())[self.documents].sum()
        steps = words // _CORPUS_WORDS_PER_STEP
        return int(np.clip(steps, _FEWEST_STEPS, _MOST_DISTILLATION_STEPS))

    def epoch(self, number: int) -> Iterator[TrainingBatch]:
        random = np.random.default_rng([self.recipe.seed, 3, number])
        total = self.steps
        for done in range(0, total, _STEPS_PER_TEACHER_CALL):
            steps = min(_STEPS_PER_TEACHER_CALL, total - done)
            batch = self._extracts(steps * BATCH_DOCUMENTS, random)
            _splice(batch.ids, random)
            soft_targets = probabilities(self.teacher(batch) / _TEMPERATURE, self.multi_label)
            for chosen in np.split(np.arange(batch.documents), steps):
                yield TrainingBatch(batch.take(chosen), soft_targets[chosen], _TEMPERATURE)

    def _extracts(self, count: int, random: np.random.Generator) -> Batch:
        """A few sentences of one document, half of the time followed by a few of another."""
        documents = random.choice(self.documents, 2 * count)
        limits = random.integers(1, _EXTRACT_SENTENCES, len(documents), endpoint=True)
        starts, lengths = _windows(self.corpus, documents, limits, random)
        lengths[1::2] *= random.random(count) < 0.5
        sentences, offsets = spans(starts, lengths)
        return self.corpus.take_sentences(sentences, offsets[::2])


def _splice(ids: np.ndarray, random: np.random.Generator) -> None:
    """Put runs of words from elsewhere in place of some, so that words appear in new contexts."""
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
